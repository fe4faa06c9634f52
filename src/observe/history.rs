//! The latest commands that used an allocation, and the races among them.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use zemock_engine::{Access, Touch};
use zemock_node::EngineId;
use zemock_report::{Finding, Location, engine_name};

use super::{CommandId, Past, Stack, demangle};

const MAX_USES: usize = 32;
const MAX_TOUCHES: usize = 4096;

/// Whose code a kernel is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Author {
    Application,
    OneMkl,
}

impl Author {
    /// Of a module that this thread is creating. Anyone can give a kernel any name, so this goes by
    /// the library that the call comes from.
    pub fn of_new_module() -> Self {
        let is_mkl = Stack::if_checking().caller().is_some_and(|file| file.starts_with("libmkl_"));
        if is_mkl { Self::OneMkl } else { Self::Application }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Deed {
    Kernel(Arc<str>, Author),
    /// With its article, as in "a copy".
    Other(&'static str),
}

impl fmt::Display for Deed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel(name, _) => write!(out, "kernel {}", demangle(name)),
            Self::Other(what) => out.write_str(what),
        }
    }
}

/// A command, as a finding names it.
#[derive(Clone)]
pub struct Actor {
    pub deed: Deed,
    pub engine: EngineId,
    pub computes: bool,
}

impl Actor {
    pub fn place(&self) -> String {
        let EngineId { tile, ordinal, index } = self.engine;
        format!(
            "card {} tile {} {}",
            tile.card,
            tile.index,
            engine_name(self.computes, ordinal, index)
        )
    }

    pub fn blame(&self, finding: Finding) -> Finding {
        let device = Some(Location { card: self.engine.tile.card, tile: self.engine.tile.index });
        match &self.deed {
            Deed::Kernel(name, _) => Finding { kernel: Some(demangle(name)), device, ..finding },
            Deed::Other(_) => Finding { device, ..finding },
        }
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} on {}", self.deed, self.place())
    }
}

pub struct Use {
    pub id: CommandId,
    pub past: Past,
    pub actor: Actor,
    /// By address.
    pub touches: Vec<Touch>,
}

pub struct Race<'a> {
    pub bytes: Range<u64>,
    /// In the order of submission.
    pub sides: [(&'a Use, &'a Touch); 2],
}

#[derive(Default)]
pub struct History(VecDeque<Use>);

impl History {
    pub const fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn add(&mut self, mut new: Use, mut report: impl FnMut(Race)) {
        new.touches.truncate(MAX_TOUCHES);
        for old in self.0.iter().filter(|old| !new.past.has(old.id) && !old.past.has(new.id)) {
            let (first, second) = if old.id.0 < new.id.0 { (old, &new) } else { (&new, old) };
            if let Some([one, other]) = conflict(&first.touches, &second.touches) {
                let (a, b) = (&one.addresses, &other.addresses);
                let bytes = a.start.max(b.start)..a.end.min(b.end);
                report(Race { bytes, sides: [(first, one), (second, other)] });
            }
        }
        // Whatever races with a command that this one follows and repeats races with this one too,
        // or else has been compared already.
        if let Some(repeated) =
            self.0.iter().rposition(|old| new.past.has(old.id) && old.touches == new.touches)
        {
            self.0.remove(repeated);
        } else if self.0.len() == MAX_USES {
            self.0.pop_front();
        }
        self.0.push_back(new);
    }

    /// A command that the host has not waited for.
    pub fn unawaited(&self) -> Option<Actor> {
        let host = Past::of_host();
        self.0.iter().rfind(|old| !host.has(old.id)).map(|old| old.actor.clone())
    }
}

/// A touch of each that overlap, of which one writes.
fn conflict<'a>(one: &'a [Touch], other: &'a [Touch]) -> Option<[&'a Touch; 2]> {
    // For each side and each kind of access, the touch so far that reaches furthest.
    let mut furthest: [[Option<&Touch>; 2]; 2] = Default::default();
    let mut rest = [one, other];
    loop {
        let starts = rest.map(|touches| touches.first().map_or(u64::MAX, |it| it.addresses.start));
        let side = usize::from(starts[1] < starts[0]);
        let touch = rest[side].split_off_first()?;
        let writes = touch.access == Access::Write;
        let mut rivals = furthest[1 - side][usize::from(!writes)..].iter().flatten();
        if let Some(&rival) = rivals.rfind(|rival| rival.addresses.end > touch.addresses.start) {
            return Some(if side == 0 { [touch, rival] } else { [rival, touch] });
        }
        let best = &mut furthest[side][usize::from(writes)];
        if best.is_none_or(|best| best.addresses.end < touch.addresses.end) {
            *best = Some(touch);
        }
    }
}
