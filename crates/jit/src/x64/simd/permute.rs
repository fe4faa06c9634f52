//! Moving values between lanes, by patterns that are constant or not.

use zemock_ir::ops::Width::{self, W32, W64};

use super::{Comparison, VECTOR, Vector};
use crate::x64::buffer::CodeBuffer;
use crate::x64::x86::*;

/// For each 32 bits of a result, the word of one source that goes there, if any does.
type Pattern<'a> = &'a [Option<usize>];

/// The immediate that moves runs of `size` words as a pattern says, in each four such runs alike.
fn shuffle_immediate(pattern: Pattern, size: usize) -> Option<i32> {
    let mut sources = [None; 4];
    for (to, from) in pattern.iter().enumerate().filter_map(|(to, from)| Some((to, (*from)?))) {
        let is_near = to / size / 4 == from / size / 4 && to % size == from % size;
        if !is_near || *sources[to / size % 4].get_or_insert(from / size % 4) != from / size % 4 {
            return None;
        }
    }
    Some((0..4).map(|index| (sources[index].unwrap_or(index) as i32) << (2 * index)).sum())
}

impl CodeBuffer {
    fn permute(&mut self, source: Rm, pattern: Pattern) -> Rm {
        const IDENTITY: i32 = 0b11_10_01_00;
        let (op, immediate) = match (shuffle_immediate(pattern, 1), shuffle_immediate(pattern, 2)) {
            (Some(IDENTITY), _) => return source,
            (Some(immediate), _) => (VSHUFFLE, immediate),
            (_, Some(immediate)) if !self.has_avx512() => (avx2::VPERMUTE_PAIRS, immediate),
            _ => {
                let indexes = self.pooled(W32, |word| pattern[word].unwrap_or(0) as u64);
                return self.operate(VECTOR, VPERMUTE, [indexes.into(), source], 0);
            }
        };
        self.make(VECTOR, |to| op.on(to, source).immediate(immediate)).into()
    }

    /// One part, whose lane `i` is lane `source(i)` of some parts that are laid end to end.
    pub fn pick(&mut self, width: Width, parts: &[Rm], source: impl Fn(usize) -> usize) -> Rm {
        let (count, size) = (self.part_lanes(W32), width.max(W32).bytes() as usize / 4);
        let words = Vec::from_iter((0..count).map(|word| source(word / size) * size + word % size));
        let mut used: Vec<usize> = Vec::from_iter(words.iter().map(|word| word / count));
        used.sort_unstable();
        used.dedup();
        let from = |part: usize| -> Vec<Option<usize>> {
            Vec::from_iter(words.iter().map(|word| (word / count == part).then_some(word % count)))
        };
        let first = from(used[0]);
        let is_alone = used.len() == 1 || !self.has_avx512();
        let mut result =
            if is_alone { self.permute(parts[used[0]], &first) } else { parts[used[0]] };
        for (step, &part) in used[1..].iter().enumerate() {
            let pattern = from(part);
            result = if self.has_avx512() {
                let kept = |word: usize| if step == 0 { first[word].unwrap_or(0) } else { word };
                let index = |word: usize| pattern[word].map_or(kept(word), |it| count + it) as u64;
                let indexes = self.pooled(W32, index);
                self.permute_two([result, parts[part]], indexes.into())
            } else {
                let taken = (0..count).map(|word| i32::from(pattern[word].is_some()) << word).sum();
                let moved = self.permute(parts[part], &pattern);
                self.operate(VECTOR, avx2::VBLEND_CONSTANT, [result, moved], taken)
            };
        }
        result
    }

    fn permute_two(&mut self, [first, second]: [Rm; 2], indexes: Rm) -> Rm {
        let (result, indexes) = (self.copy(VECTOR, first), self.in_register(VECTOR, indexes));
        self.push(avx512::VPERMUTE_TWO.on(result, second).and(indexes));
        result.into()
    }

    /// A value of `count` parts, whose lane `i` is lane `source(i)` of some parts.
    pub fn rearrange(
        &mut self,
        width: Width,
        count: usize,
        parts: &[Rm],
        source: impl Fn(usize) -> usize,
    ) -> Vector {
        let (each, mut made) = (self.part_lanes(width), Vec::new());
        for first in (0..count).map(|index| index * each) {
            let repeats =
                first > 0 && (first..first + each).all(|it| source(it) == source(it - each));
            let same = made.last().copied().filter(|_| repeats);
            made.push(same.unwrap_or_else(|| self.pick(width, parts, |lane| source(first + lane))));
        }
        made.into_iter().collect()
    }

    /// Each lane takes that of `values` whose number it has in `sources`, which is in its own run of
    /// `size` lanes.
    pub fn fetch(&mut self, width: Width, size: usize, values: Vector, sources: Vector) -> Vector {
        let (values, each) = (self.in_full(width, values), self.part_lanes(W32));
        if width == W64 {
            let words = [0, 1].map(|word| {
                let words = self.pick_words(values, word);
                let fetched = self.fetch(W32, size, words, sources);
                self.extend(false, fetched)
            });
            let high = self.shift_by(VSHL, W64, words[1], 32);
            return self.binary(VOR, words[0], high);
        }
        let (run, count) = (size.div_ceil(each), self.part_count(W32));
        let part = |index: usize| {
            let (first, sources) = (index / run * run, sources.slice(index..index + 1));
            if run == 2 && self.has_avx512() {
                return self
                    .permute_two([first, first + 1].map(|it| values.part(it)), sources.part(0));
            }
            let mut result = self.binary(VPERMUTE, sources, values.slice(first..first + 1));
            for other in first + 1..first + run {
                let fetched = self.binary(VPERMUTE, sources, values.slice(other..other + 1));
                let args = [self.splat(W32, (other * each - 1) as u64), sources];
                let is_later = self.compare_integers(Comparison::Less, true, W32, args);
                result = self.select(W32, is_later, fetched, result);
            }
            result.part(0)
        };
        (0..count).map(part).collect()
    }

    /// The low or high 32 bits of each 64-bit lane.
    pub fn pick_words(&mut self, value: Vector, word: usize) -> Vector {
        if value.is_splat() {
            return Vector::splat(self.pick(W32, value.parts(), |_| word));
        }
        let part = |pair: &[Rm]| {
            if self.has_avx512() {
                return self.pick(W32, pair, |lane| 2 * lane + word);
            }
            let immediate = [0b10_00_10_00, 0b11_01_11_01][word];
            let mixed = self.operate(VECTOR, VSHUFFLE_TWO, [pair[0], pair[1]], immediate);
            self.unmix(mixed)
        };
        value.parts().chunks(2).map(part).collect()
    }

    /// With AVX2: two vectors of 32-bit lanes that hold 16 bits each, as one.
    pub(super) fn pack_words(&mut self, parts: [Rm; 2]) -> Rm {
        let mixed = self.operate(VECTOR, avx2::VPACK_WORDS, parts, 0);
        self.unmix(mixed)
    }

    /// Puts in order the result of an instruction that works on each 128 bits of two sources apart.
    fn unmix(&mut self, mixed: Rm) -> Rm {
        self.make(VECTOR, |to| avx2::VPERMUTE_PAIRS.on(to, mixed).immediate(0b11_01_10_00)).into()
    }

    pub(super) fn upper_half(&mut self, part: Rm) -> Rm {
        let op = if self.has_avx512() { avx512::VEXTRACT_HALF } else { avx2::VEXTRACT_HALF };
        match part {
            Rm::Mem(place) => place.plus(self.isa.vector_bytes() / 2).into(),
            Rm::Reg(part) => self.make(VECTOR, |to| op.on(part, to).immediate(1)).into(),
        }
    }

    /// Twice the parts, each with half of one at its start.
    pub(super) fn split(&mut self, value: Vector) -> Vector {
        if value.is_splat() {
            return value;
        }
        value.parts().iter().flat_map(|&part| [part, self.upper_half(part)]).collect()
    }

    /// The reverse of [`Self::split`].
    pub(super) fn join(&mut self, halves: Vector) -> Vector {
        let op = if self.has_avx512() { avx512::VINSERT_HALF } else { avx2::VINSERT_HALF };
        if halves.is_splat() {
            return self.unary(vbroadcast(W32), halves);
        }
        halves
            .parts()
            .chunks(2)
            .map(|pair| self.operate(VECTOR, op, [pair[0], pair[1]], 1))
            .collect()
    }
}
