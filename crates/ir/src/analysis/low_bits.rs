//! Known bits: what the low bits of a value are, whatever the launch's arguments.
//!
//! The first id of a chunk is mostly a multiple of the number of its lanes. Counting up from there
//! then carries into no higher bit, so shifts, masks and extensions of an id keep a stride.

use crate::ops::{Definition, Func, Width};

/// The lowest `count` bits of a value. A value that is known in full has all 64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LowBits {
    count: u32,
    bits: u64,
}

fn low_mask(count: u32) -> u64 {
    1u64.checked_shl(count).map_or(u64::MAX, |power| power - 1)
}

impl LowBits {
    pub const UNKNOWN: Self = Self { count: 0, bits: 0 };

    fn new(count: u32, bits: u64, width: Width) -> Self {
        let count = if u64::from(count) >= width.bits() { u64::BITS } else { count };
        Self { count, bits: bits & low_mask(count) & width.mask() }
    }

    pub fn exactly(bits: u64) -> Self {
        Self { count: u64::BITS, bits }
    }

    pub fn multiple_of(power: u32) -> Self {
        Self { count: power.trailing_zeros(), bits: 0 }
    }

    pub fn constant(self) -> Option<u64> {
        self.lowest(u64::BITS)
    }

    /// So many bits, if they are known.
    pub fn lowest(self, count: u32) -> Option<u64> {
        (self.count >= count).then_some(self.bits & low_mask(count))
    }

    fn trailing_zeros(self) -> u32 {
        self.count.min(self.bits.trailing_zeros())
    }

    pub fn plus(self, constant: u64, width: Width) -> Self {
        Self::new(self.count, self.bits.wrapping_add(constant), width)
    }

    /// What holds for a value that is one of the two.
    pub fn meet(self, other: Self) -> Self {
        let count = self.count.min(other.count).min((self.bits ^ other.bits).trailing_zeros());
        Self::new(count, self.bits, Width::W64)
    }

    /// The fewest low bits that take a sum with anything up to `reach`, with no carry out of them.
    /// They do not include the sign.
    pub fn carry_free(self, reach: u64, width: Width) -> Option<u32> {
        let most = self.count.min(width.bits() as u32 - 1);
        (0..=most).find(|&count| reach <= low_mask(count) - (self.bits & low_mask(count)))
    }

    /// The bits of an operation's result. Arguments that it does not take are exactly zero.
    pub fn after(func: Func, definition: &Definition, args: [Self; 3]) -> Self {
        let ([a, b, c], width) = (args, definition.result);
        let count = match func {
            _ if args.iter().all(|arg| arg.constant().is_some()) => u64::BITS,
            Func::Add | Func::Sub | Func::Or | Func::Xor => a.count.min(b.count),
            Func::And => {
                let [known_a, known_b] = [a, b].map(|it| low_mask(it.count));
                (known_a & known_b | known_a & !a.bits | known_b & !b.bits).trailing_ones()
            }
            Func::Mul => (a.count + b.trailing_zeros()).min(b.count + a.trailing_zeros()),
            Func::Resize | Func::SignExtend => a.count,
            Func::LShr | Func::AShr if b.constant().is_some() => {
                a.count.saturating_sub((b.bits % width.bits()) as u32)
            }
            Func::Select => return b.meet(c),
            _ => return Self::UNKNOWN,
        };
        Self::new(count, definition.evaluate(args.map(|arg| arg.bits)), width)
    }

    /// The stride of an operation on lanes that rise by `stride` from `self`, and on a second
    /// argument that is the same in all. None if there is no telling.
    pub fn stride_after(
        self,
        func: Func,
        [stride, lanes]: [u64; 2],
        width: Width,
        other: Self,
    ) -> Option<u64> {
        // The bits that are below the stride's are the same in all lanes.
        let fixed = stride.trailing_zeros();
        let is_below_stride = other.constant().is_some_and(|bits| bits <= low_mask(fixed));
        if matches!(func, Func::Or | Func::Xor) && is_below_stride {
            return Some(stride);
        }
        let count = self.carry_free(stride.checked_mul(lanes - 1)?, width)?;
        let varying = low_mask(count) & !low_mask(fixed);
        match (func, other.lowest(count)?) {
            (Func::Resize | Func::SignExtend, _) => Some(stride),
            (Func::LShr | Func::AShr, _) => match (other.constant()? % width.bits()) as u32 {
                shift if shift >= count => Some(0),
                shift => (shift <= fixed).then_some(stride >> shift),
            },
            (Func::And, mask) if mask & varying == 0 => Some(0),
            (Func::And, mask) if mask & varying == varying => Some(stride),
            (Func::Or | Func::Xor, bits) if bits & varying == 0 => Some(stride),
            (Func::ULt | Func::SLt, 0) => Some(0),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::definition;

    /// In bytes, where all values can be tried.
    #[test]
    fn known_bits_and_strides_hold_for_every_value() {
        use Func::*;
        let known = |bits: u64, count: u32| LowBits::new(count, bits, Width::W8);
        for func in [Add, Sub, Mul, And, Or, Xor, LShr, AShr, ULt, SLt] {
            let definition = definition(func, Width::W8, Width::W8).expect("a definition");
            let pairs = (0..256).flat_map(|a| [0, 1, 2, 3, 7, 12, 16, 96, 252].map(|b| [a, b]));
            for ([a, b], counts) in pairs.flat_map(|it| [[2, 8], [4, 3], [8, 5]].map(|n| (it, n))) {
                let (left, right) = (known(a, counts[0]), known(b, counts[1]));
                let result = definition.evaluate([a, b]);
                let bits = LowBits::after(func, &definition, [left, right, LowBits::exactly(0)]);
                assert_eq!(bits, known(result, bits.count), "{func:?} {a} {b}");
                for step in [1, 2, 3, 4] {
                    let Some(stride) = left.stride_after(func, [step, 4], Width::W8, right) else {
                        continue;
                    };
                    let lanes = [1, 2, 3].map(|i| definition.evaluate([(a + i * step) % 256, b]));
                    assert_eq!(lanes, [1, 2, 3].map(|i| (result + i * stride) % 256), "{func:?}");
                }
            }
        }
    }
}
