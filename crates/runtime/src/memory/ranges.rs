//! Best-fit allocation of address ranges, in logarithmic time.

use std::collections::{BTreeMap, BTreeSet};

/// Free ranges. Neighbours are always merged.
#[derive(Default)]
pub struct FreeRanges {
    size_by_start: BTreeMap<u64, u64>,
    by_size: BTreeSet<(u64, u64)>,
}

impl FreeRanges {
    pub fn give(&mut self, mut start: u64, mut size: u64) {
        if let Some((&before, &length)) = self.size_by_start.range(..start).next_back()
            && before + length == start
        {
            self.remove(before, length);
            (start, size) = (before, size + length);
        }
        if let Some(&length) = self.size_by_start.get(&(start + size)) {
            self.remove(start + size, length);
            size += length;
        }
        self.insert(start, size);
    }

    pub fn take(&mut self, size: u64, alignment: u64) -> Option<u64> {
        let fits = |&&(length, start): &&(u64, u64)| {
            start.next_multiple_of(alignment) + size <= start + length
        };
        // Only the best fit is tried before one that is sure to fit, so that a heap full of
        // misaligned gaps costs no search.
        let smallest = |at_least| self.by_size.range((at_least, 0)..).next();
        let &(length, start) =
            smallest(size).filter(fits).or_else(|| smallest(size + alignment))?;
        let aligned = start.next_multiple_of(alignment);
        self.remove(start, length);
        self.insert(start, aligned - start);
        self.insert(aligned + size, start + length - aligned - size);
        Some(aligned)
    }

    /// Takes this range if it is free, and its neighbours are not.
    pub fn take_whole(&mut self, start: u64, size: u64) -> bool {
        let is_free = self.size_by_start.get(&start) == Some(&size);
        if is_free {
            self.remove(start, size);
        }
        is_free
    }

    fn insert(&mut self, start: u64, size: u64) {
        if size > 0 {
            self.size_by_start.insert(start, size);
            self.by_size.insert((size, start));
        }
    }

    fn remove(&mut self, start: u64, size: u64) {
        self.size_by_start.remove(&start);
        self.by_size.remove(&(size, start));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const START: u64 = 3;
    const SIZE: u64 = 1 << 20;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn blocks_are_aligned_disjoint_and_all_come_back(
            steps in prop::collection::vec((1..500u64, 0..9u32, any::<Option<prop::sample::Index>>()), 1..200),
        ) {
            let mut free = FreeRanges::default();
            free.give(START, SIZE);
            let mut held: Vec<(u64, u64)> = Vec::new();
            for (size, shift, victim) in steps {
                let start = free.take(size, 1 << shift).unwrap();
                prop_assert_eq!(start % (1 << shift), 0);
                prop_assert!(start >= START && start + size <= START + SIZE);
                prop_assert!(held.iter().all(|&(other, length)| start + size <= other || other + length <= start));
                held.push((start, size));
                if let Some(victim) = victim {
                    let (start, size) = held.swap_remove(victim.index(held.len()));
                    free.give(start, size);
                }
            }
            held.into_iter().for_each(|(start, size)| free.give(start, size));
            prop_assert_eq!(free.take(SIZE, 1), Some(START));
        }
    }
}
