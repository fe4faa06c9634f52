//! Follows commands for the checks and the trace: what each waited for, and what it touched.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use zemock_engine::{Access, Address, Fault, Handshake, Observer, Touch};
use zemock_node::HostTime;
use zemock_report::{Finding, Kind};

use super::{Order, Signal, Step};
use crate::driver::check;
use crate::driver::memory::{self, Allocation, Trace};
use crate::observe::trace::{self, Spot};
use crate::observe::{Actor, CommandId, History, Past, Race, Use, findings, is_checking, settings};

/// For memory that is the application's own.
static PLAIN: Mutex<History> = Mutex::new(History::new());

pub fn is_wanted() -> bool {
    settings().is_some_and(|settings| settings.watches_commands())
}

/// What raising a signal passes on to those that wait for it.
#[derive(Default)]
pub struct Trail {
    past: Past,
    from: Option<Spot>,
}

/// What is known of one step.
pub struct Note {
    pub id: CommandId,
    past: Past,
    arrows: Vec<Spot>,
    probe: Option<Arc<Probe>>,
}

impl Signal {
    /// Another process may have raised it, knowing anything.
    fn lesson(&self) -> (Past, Option<Spot>) {
        let trail = self.trail.lock();
        (if self.is_shared() { Past::everything() } else { trail.past.clone() }, trail.from)
    }

    fn pass_on(&self, past: &Past, from: Option<Spot>) {
        let mut trail = self.trail.lock();
        trail.past.join(past);
        trail.from = from;
    }

    pub(super) fn seen_by_host(&self) {
        let (past, from) = self.lesson();
        Past::of_host().join(&past);
        if let Some(from) = from {
            Spot::woken().into_iter().for_each(|to| from.arrow_to(to));
        }
    }

    pub fn raised_by_host(&self) {
        if is_wanted() {
            let past = Past::of_host().clone();
            self.pass_on(&past, Spot::here());
        }
    }
}

impl Note {
    pub fn new() -> Box<Self> {
        let (past, arrows) = (Past::of_host().clone(), Vec::from_iter(Spot::here()));
        Box::new(Self { id: CommandId::next(), past, arrows, probe: None })
    }

    pub fn has_waited_for(&mut self, signal: &Signal) {
        let (past, from) = signal.lesson();
        self.past.join(&past);
        self.arrows.extend(from);
    }

    /// For a step that is overtaken. What it has waited for holds for both.
    pub fn trade_with(&mut self, later: &mut Self) {
        later.past.join(&self.past);
        std::mem::swap(self, later);
    }

    /// `inherited` is what all later steps of the stream follow, and `progress` has all earlier ones.
    pub fn start(
        &mut self,
        step: &Step,
        actor: Actor,
        inherited: &mut Past,
        progress: &Signal,
    ) -> Option<Arc<dyn Observer>> {
        if step.order >= Order::After {
            self.past.join(&progress.trail.lock().past);
        }
        inherited.join(&self.past);
        self.past.clone_from(inherited);
        if step.order == Order::Barrier {
            inherited.add(self.id);
        }
        let (touches, listens) = Default::default();
        let probe =
            || Arc::new(Probe { id: self.id, past: self.past.clone(), actor, touches, listens });
        self.probe = (is_checking() && step.operation.is_some()).then(probe);
        Some(self.probe.clone()?)
    }

    pub fn has_listened(&self) -> bool {
        self.probe.as_ref().is_some_and(|probe| probe.listens.load(Relaxed))
    }

    /// Called before the signals are raised.
    pub fn end(
        mut self,
        actor: &Actor,
        times: [HostTime; 2],
        has_failed: bool,
        signals: &[&Arc<Signal>],
    ) {
        let spots = trace::is_on().then(|| trace::command(actor, times[0], times[1], has_failed));
        spots
            .iter()
            .for_each(|[start, _]| self.arrows.iter().for_each(|from| from.arrow_to(*start)));
        if self.has_listened() {
            self.past = Past::everything();
        } else if let Some(probe) = &self.probe {
            probe.find_races();
        }
        self.past.add(self.id);
        for signal in signals {
            signal.pass_on(&self.past, spots.map(|[_, end]| end));
            // Another process may tell the host that it has seen this.
            if signal.is_shared() {
                Past::of_host().join(&self.past);
            }
        }
    }
}

/// One execution of a command.
struct Probe {
    id: CommandId,
    past: Past,
    actor: Actor,
    touches: Mutex<Vec<Touch>>,
    /// It may have waited for anything, so none of its accesses is known to race.
    listens: AtomicBool,
}

impl Observer for Probe {
    fn touched(&self, touches: &mut dyn Iterator<Item = Touch>) {
        self.touches.lock().extend(touches);
    }

    fn synchronised(&self, how: Handshake) {
        match how {
            Handshake::Listens => self.listens.store(true, Relaxed),
            Handshake::Speaks => {
                let mut host = Past::of_host();
                host.join(&self.past);
                host.add(self.id);
            }
        }
    }

    fn noticed(&self, fault: Fault) {
        check::kernel_fault(&self.actor, None, &fault);
    }
}

impl Probe {
    fn find_races(&self) {
        let mut touches = std::mem::take(&mut *self.touches.lock());
        touches.sort_unstable_by_key(|touch| touch.addresses.start);
        let mut rest = &touches[..];
        while let Some(first) = rest.first() {
            let allocation = memory::find(Address(first.addresses.start));
            let is_alike = |touch: &Touch| match &allocation {
                Some(found) => found.maps(Address(touch.addresses.start)),
                None => memory::find(Address(touch.addresses.start)).is_none(),
            };
            let (own, later) =
                rest.split_at(1 + rest[1..].iter().take_while(|it| is_alike(it)).count());
            let new = Use {
                id: self.id,
                past: self.past.clone(),
                actor: self.actor.clone(),
                touches: own.to_vec(),
            };
            let history = allocation.as_ref().map_or(&PLAIN, |found| &found.history);
            history.lock().add(new, |race| report(&race, allocation.as_deref()));
            rest = later;
        }
    }
}

fn report(Race { bytes, sides }: &Race, allocation: Option<&Allocation>) {
    let key = sides.map(|(actor, touch)| (&actor.deed, &touch.source));
    findings::report((Kind::Race, key, allocation.map(|it| &it.made)), || {
        let source =
            |touch: &Touch| touch.source.as_ref().map(|(file, line)| format!("{file}:{line}"));
        let note = |(actor, touch): (&Actor, &Touch)| {
            let verb = if touch.access == Access::Write { "written" } else { "read" };
            format!(
                "{verb} by {actor}{}",
                source(touch).map(|it| format!(", at {it}")).unwrap_or_default()
            )
        };
        let place = match allocation {
            Some(found) => format!("offset {}", bytes.start - found.address.0),
            None => Address(bytes.start).to_string(),
        };
        let size = bytes.end - bytes.start;
        let message =
            format!("two commands use {size} bytes at {place}, and neither waits for the other");
        let (second, touch) = sides[1];
        check::excuse_race(second.blame(Finding {
            source: source(touch),
            allocation: allocation.map(|found| Trace::of(found).facts()),
            notes: sides.map(note).into(),
            ..Finding::new(Kind::Race, message)
        }))
    });
}
