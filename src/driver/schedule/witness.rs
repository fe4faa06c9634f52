//! Follows commands for the checks and the trace: what each waited for, and what it touched.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use zemock_engine::{Access, Address, Fault, Handshake, Observer, Touch};
use zemock_node::HostTime;
use zemock_report::{Finding, Kind, Severity};

use super::{Order, Point, Signal, Step, Stream};
use crate::driver::check::{self, barrier, pending::Needs};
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
    /// The last command that was submitted to raise it.
    raiser: Option<CommandId>,
}

/// What is known of one step.
pub struct Note {
    pub id: CommandId,
    past: Past,
    arrows: Vec<Spot>,
    probe: Option<Arc<Probe>>,
    needs: Option<Needs>,
    ends_broken_barrier: bool,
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
    pub fn new(step: &Step, stream: &Stream) -> Box<Self> {
        let (past, arrows) = (Past::of_host().clone(), Vec::from_iter(Spot::here()));
        let id = CommandId::next();
        let needs =
            is_checking().then(|| Needs::register(id, step, &stream.site.actor(step.deed())));
        step.signal.iter().for_each(|signal| signal.trail.lock().raiser = Some(id));
        let raiser =
            |wait: &Point| wait.signal.trail.lock().raiser.filter(|_| wait.signal.counts());
        let arrivals = (is_checking() && step.operation.is_none())
            .then(|| step.waits.iter().map(raiser).collect::<Option<Vec<_>>>()?.try_into().ok());
        let ends_broken_barrier = arrivals.flatten().is_some_and(|arrivals| {
            barrier::submitting_wait(id, std::ptr::from_ref(stream).addr(), arrivals)
        });
        Box::new(Self { id, past, arrows, probe: None, needs, ends_broken_barrier })
    }

    pub fn has_waited_for(&mut self, signal: &Arc<Signal>) {
        self.needs.iter().for_each(|needs| needs.has_waited_for(signal));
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
        if self.ends_broken_barrier {
            barrier::passed(self.id, &self.past);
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
        check::kernel_mistake(&self.actor, &fault);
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
            history.lock().add(new, |race| report(&race, allocation.as_ref()));
            rest = later;
        }
    }
}

fn report(Race { bytes, sides }: &Race, allocation: Option<&Arc<Allocation>>) {
    let [(first, _), (second, _)] = sides;
    let bytes = bytes.clone();
    let sides = sides.map(|(command, touch)| (command.actor.clone(), touch.clone()));
    let memory = allocation.map(|found| (found.address, Trace::of(found)));
    let verdict = move |is_excused| {
        let places = sides.each_ref().map(|(actor, touch)| (&actor.deed, &touch.source));
        let key = (Kind::Race, places, memory.as_ref().map(|(_, it)| &it.made), is_excused);
        findings::report(key, || {
            let mut finding = describe(bytes, &sides, memory.as_ref());
            if is_excused {
                finding.severity = Severity::Warning;
                finding.notes.push(
                    "the cause is SYCL's second adapter, whose barrier on an out-of-order queue \
                     holds back only one of its lists; SYCL_UR_USE_LEVEL_ZERO_V2=0 avoids that"
                        .into(),
                );
            }
            finding
        });
    };
    barrier::judge(first.id, second.id, &second.past, Box::new(verdict));
}

fn describe(
    bytes: std::ops::Range<u64>,
    sides: &[(Actor, Touch); 2],
    memory: Option<&(Address, Trace)>,
) -> Finding {
    let source = |touch: &Touch| touch.source.as_ref().map(|(file, line)| format!("{file}:{line}"));
    let note = |(actor, touch): &(Actor, Touch)| {
        let verb = if touch.access == Access::Write { "written" } else { "read" };
        let place = source(touch).map(|it| format!(", at {it}")).unwrap_or_default();
        format!("{verb} by {actor}{place}")
    };
    let place = match memory {
        Some((start, _)) => format!("offset {}", bytes.start - start.0),
        None => Address(bytes.start).to_string(),
    };
    let size = bytes.end - bytes.start;
    let message =
        format!("two commands use {size} bytes at {place}, and neither waits for the other");
    let (second, touch) = &sides[1];
    second.blame(Finding {
        source: source(touch),
        allocation: memory.map(|(_, trace)| trace.facts()),
        notes: sides.iter().map(note).collect(),
        ..Finding::new(Kind::Race, message)
    })
}
