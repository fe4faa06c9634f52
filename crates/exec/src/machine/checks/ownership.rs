//! Proves that each work-item keeps to its own bytes of an allocation, as in `y[i] += x[i]`, in a
//! structure of arrays or in a loop whose step is the size of the group. Such accesses cannot race, and need no shadow.

use std::collections::BTreeMap;
use std::ops::Range;

use zemock_ir::Function;
use zemock_ir::vcode::{CheckTables, ScalarAccess};

use super::linear::{IDS, Linear, VARIABLES, address_of};
use crate::Launch;

/// Whether no two work-items of a launch reach the same byte by these accesses. None stands for an
/// access of any other form.
pub fn are_disjoint(
    f: &Function,
    tables: &CheckTables,
    launch: &Launch,
    accesses: impl Iterator<Item = Option<ScalarAccess>>,
) -> bool {
    let counts = launch.group_size.into_iter().chain(launch.group_count);
    // The factors of the ids, which all must have; the most iterations by their factors; and the bytes
    // that the first work-item reaches in the first iterations.
    let (mut common, mut loops, mut bytes) = (None, BTreeMap::new(), Vec::new());
    for access in accesses {
        let Some(access @ ScalarAccess { size, .. }) = access else { return false };
        let Some((Linear { constant, factors }, counts)) = address_of(f, tables, launch, access)
        else {
            return false;
        };
        if common.get_or_insert(factors)[..IDS] != factors[..IDS] {
            return false;
        }
        for variable in (IDS..VARIABLES).filter(|&it| factors[it] != 0) {
            if factors[variable] < 0 || factors[IDS..variable].contains(&factors[variable]) {
                return false;
            }
            let most = loops.entry(factors[variable]).or_insert(1);
            *most = counts[variable].max(*most);
        }
        bytes.push(i128::from(constant)..i128::from(constant) + i128::from(size));
    }
    let ids = common.iter().flatten().copied().zip(counts).take(IDS);
    let steps = ids.chain(loops).filter(|&(_, count)| count > 1);
    let mut steps =
        Vec::from_iter(steps.map(|(factor, count)| (i128::from(factor).abs(), i128::from(count))));
    steps.sort_unstable();
    bytes.sort_unstable_by_key(|range| range.start);
    let all = steps.into_iter().try_fold(bytes, step_over);
    all.is_some_and(|all| all.iter().all(|range| range.end - all[0].start < 1 << 63))
}

/// Repeats some rising ranges at the distances of one variable, unless two repetitions would overlap.
/// Ranges that would grow into each other are first made one.
fn step_over(ranges: Vec<Range<i128>>, (factor, count): (i128, i128)) -> Option<Vec<Range<i128>>> {
    let (mut grown, growth) = (Vec::<Range<i128>>::new(), factor * (count - 1));
    for Range { start, end } in ranges {
        match grown.last_mut() {
            Some(last) if start < last.end => last.end = last.end.max(end + growth),
            _ => grown.push(start..end + growth),
        }
    }
    grown.iter().all(|range| range.end - growth - range.start <= factor).then_some(grown)
}
