//! How a topology file writes sizes and version numbers.

/// A size as a topology file would give it: exact, in the largest unit that divides it.
pub fn size_text(bytes: u64) -> String {
    let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];
    match units.into_iter().find(|&(_, shift)| bytes != 0 && bytes.trailing_zeros() >= shift) {
        Some((unit, shift)) => format!("{} {unit}", bytes >> shift),
        None => format!("{bytes} B"),
    }
}

/// The numbers of a version such as "12.60.7", each below its limit.
pub(crate) fn dotted<const N: usize>(text: &str, limits: [u32; N]) -> Option<[u32; N]> {
    let parts: Option<Vec<u32>> = text.split('.').map(|part| digits(part, 10)).collect();
    let parts: [u32; N] = parts?.try_into().ok()?;
    parts.iter().zip(limits).all(|(&part, limit)| part < limit).then_some(parts)
}

/// A number without the sign that `from_str_radix` would let through.
pub(crate) fn digits(text: &str, radix: u32) -> Option<u32> {
    u32::from_str_radix(text, radix).ok().filter(|_| !text.starts_with('+'))
}

/// A version such as "1.5", packed as ZE_MAKE_VERSION packs it.
pub(crate) fn packed_version(text: &str) -> Option<u32> {
    dotted(text, [1 << 16; 2]).map(|[major, minor]| major << 16 | minor)
}
