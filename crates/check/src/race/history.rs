//! The latest commands that used an allocation, and the races among them.

use std::collections::VecDeque;
use std::ops::Range;

use zemock_exec::{Access, AccessRange};
use zemock_runtime::observer::{CommandId, CommandInfo};

use super::happens_before::HappensBefore;

const MAX_USES: usize = 32;
/// Uses of an allocation are also forgotten while they have more ranges than this and the latest.
const MAX_RANGES: usize = 1 << 14;

/// What one command did to one allocation.
pub struct Use {
    pub id: CommandId,
    pub before: HappensBefore,
    pub command: CommandInfo,
    /// By address.
    pub accesses: Vec<AccessRange>,
}

pub struct Conflict<'a> {
    pub bytes: Range<u64>,
    /// In the order of submission.
    pub sides: [(&'a Use, &'a AccessRange); 2],
}

#[derive(Default)]
pub struct History(VecDeque<Use>);

impl History {
    /// Adds a use, and hands `report` its conflicts with earlier ones that nothing orders it against.
    pub fn add(&mut self, new: Use, mut report: impl FnMut(Conflict)) {
        for old in
            self.0.iter().filter(|old| !new.before.contains(old.id) && !old.before.contains(new.id))
        {
            let (first, second) = if old.id.0 < new.id.0 { (old, &new) } else { (&new, old) };
            if let Some((bytes, [one, other])) = conflict(&first.accesses, &second.accesses) {
                report(Conflict { bytes, sides: [(first, one), (second, other)] });
            }
        }
        // Whatever races with a command that this one follows and repeats races with this one too,
        // or else has been compared already.
        if let Some(repeated) = self
            .0
            .iter()
            .rposition(|old| new.before.contains(old.id) && old.accesses == new.accesses)
        {
            self.0.remove(repeated);
        } else if self.0.len() == MAX_USES {
            self.0.pop_front();
        }
        let mut ranges: usize = self.0.iter().map(|old| old.accesses.len()).sum();
        while ranges > MAX_RANGES + new.accesses.len()
            && let Some(oldest) = self.0.pop_front()
        {
            ranges -= oldest.accesses.len();
        }
        self.0.push_back(new);
    }

    pub fn uses(&self) -> impl Iterator<Item = &Use> {
        self.0.iter()
    }

    /// The last command that is not among `known`.
    pub fn last_outside(&self, known: &HappensBefore) -> Option<&CommandInfo> {
        self.0.iter().rfind(|old| !known.contains(old.id)).map(|old| &old.command)
    }
}

/// Bytes that an access of each has reached, of which one writes, and those two.
fn conflict<'a>(
    one: &'a [AccessRange],
    other: &'a [AccessRange],
) -> Option<(Range<u64>, [&'a AccessRange; 2])> {
    // For each side, the reads and the writes so far that may reach as far as the next.
    let mut open: [[Vec<&AccessRange>; 2]; 2] = Default::default();
    let mut rest = [one, other];
    loop {
        let starts =
            rest.map(|accesses| accesses.first().map_or(u64::MAX, |it| it.addresses.start));
        let side = usize::from(starts[1] < starts[0]);
        let next = rest[side].split_off_first()?;
        let writes = next.access == Access::Write;
        for rivals in open[1 - side][usize::from(!writes)..].iter_mut().rev() {
            rivals.retain(|rival| rival.addresses.end > next.addresses.start);
            if let Some((bytes, rival)) = rivals.iter().find_map(|&it| Some((it.common(next)?, it)))
            {
                return Some((bytes, if side == 0 { [next, rival] } else { [rival, next] }));
            }
        }
        open[side][usize::from(writes)].push(next);
    }
}
