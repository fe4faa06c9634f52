//! Formats tables and sizes for a terminal.

/// Rows as aligned columns. A control character in a cell is shown escaped.
pub fn table<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<_> = [titles.map(String::from)].into_iter().chain(rows).collect();
    let widths: [_; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Users' text must not steer their terminal.
pub(crate) fn printable(text: &str) -> String {
    let show = |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(show).collect()
}

/// A size to three or four digits.
pub fn bytes_text(bytes: u64) -> String {
    match bytes.max(1).ilog2() as usize / 10 {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power - 1];
            format!("{:.1} {unit}", bytes as f64 / (1u64 << (10 * power)) as f64)
        }
    }
}

/// Ascending numbers as Linux lists CPUs, as in `0-3,8`.
pub fn ranges_text(numbers: impl IntoIterator<Item = usize>) -> String {
    let numbers = Vec::from_iter(numbers);
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|one, next| one + 1 == *next).map(range).collect::<Vec<_>>().join(",")
}

/// As in `no card`, `card 1` and `cards 0-2`.
pub fn numbered(noun: &str, numbers: impl IntoIterator<Item = usize>) -> String {
    match Vec::from_iter(numbers) {
        none if none.is_empty() => format!("no {noun}"),
        one if one.len() == 1 => format!("{noun} {}", one[0]),
        several => format!("{noun}s {}", ranges_text(several)),
    }
}
