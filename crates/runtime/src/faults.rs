//! Follows the fault rules of this process: counts calls against them, and makes calls fail.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;
use zemock_abi::ZE_RESULT_ERROR_DEVICE_LOST;
use zemock_node::{Journal, Member};
use zemock_report::Record;
use zemock_topology::{Effect, FaultRule, MAX_FAULT_RULES, Stage, Tile, Trigger};

use crate::card::Tiles;
use crate::device::Device;
use crate::error::{Error, ErrorKind, Result};

pub struct FaultInjector {
    member: Member,
    /// Where the run learns which rules fired.
    journal: Journal,
    rules: RwLock<Vec<Armed>>,
    has_rules: AtomicBool,
    /// How many of the node's injected rules have been taken up.
    adopted: AtomicU32,
}

struct Armed {
    rule: FaultRule,
    calls: AtomicU64,
    has_fired: AtomicBool,
}

impl FaultInjector {
    pub(crate) fn new(member: Member, journal: Journal) -> Self {
        Self {
            member,
            journal,
            rules: RwLock::default(),
            has_rules: false.into(),
            adopted: 0.into(),
        }
    }

    #[inline]
    pub fn are_armed(&self) -> bool {
        self.has_rules.load(Relaxed)
            || self.member.node().injections() != self.adopted.load(Relaxed)
    }

    /// The rules of the topology and the environment. Those without a trigger are for the node as
    /// it starts, and not for each process that comes.
    pub fn arm_at_start(&self, rules: impl Iterator<Item = FaultRule>) -> Result<()> {
        let (triggered, at_once): (Vec<_>, Vec<_>) = rules.partition(|rule| rule.trigger.is_some());
        at_once
            .iter()
            .try_for_each(|rule| self.member.node().apply_once(rule))
            .map_err(unrecorded)?;
        self.arm(triggered)
    }

    pub fn inject(&self, text: &str) -> Result<()> {
        let rules = FaultRule::parse_all(text, &self.member.node().topology);
        let rules = rules.map_err(|why| error!(InvalidArgument, "{why}"))?;
        ensure!(!rules.is_empty(), InvalidArgument, "there is no rule in the text");
        let (triggered, at_once): (Vec<_>, Vec<_>) =
            rules.into_iter().partition(|rule| rule.trigger.is_some());
        self.arm(triggered)?;
        at_once.iter().try_for_each(|rule| self.member.node().inject(rule)).map_err(unrecorded)
    }

    pub fn clear(&self) {
        self.adopt();
        let mut rules = self.rules.write();
        rules.clear();
        self.has_rules.store(false, Relaxed);
    }

    fn arm(&self, new: Vec<FaultRule>) -> Result<()> {
        let mut rules = self.rules.write();
        ensure!(
            rules.len() + new.len() <= MAX_FAULT_RULES,
            InvalidArgument,
            "a process can have at most {MAX_FAULT_RULES} fault rules"
        );
        for rule in new {
            self.journal.append(&Record::RuleArmed(rule.text.clone())).map_err(unrecorded)?;
            self.push(&mut rules, rule);
        }
        Ok(())
    }

    fn push(&self, rules: &mut Vec<Armed>, rule: FaultRule) {
        rules.push(Armed { rule, calls: 0.into(), has_fired: false.into() });
        self.has_rules.store(true, Relaxed);
    }

    /// Takes up the rules that `zemock inject` has added since the last look.
    fn adopt(&self) {
        if self.member.node().injections() == self.adopted.load(Relaxed) {
            return;
        }
        let (mut rules, count) = (self.rules.write(), self.member.node().injections());
        let records = self.member.node().journal().read().unwrap_or_default();
        let injected = records.into_iter().filter_map(|record| match record {
            Record::RuleInjected(text) => Some(text),
            _ => None,
        });
        for text in injected.take(count as usize).skip(self.adopted.swap(count, Relaxed) as usize) {
            let new = FaultRule::parse_all(&text, &self.member.node().topology).unwrap_or_default();
            new.into_iter().for_each(|rule| self.push(&mut rules, rule));
        }
    }

    /// Called before each API call. `tiles` gives those of the call's device, if it has one.
    pub fn at_call(&self, function: &str, tiles: impl FnOnce() -> Option<Tiles>) -> Result<()> {
        let names = |trigger: &Trigger| match trigger {
            Trigger::Calls(calls) => calls.binary_search(&function).is_ok(),
            Trigger::Stage(_) => false,
        };
        self.consult(names, tiles)
    }

    #[inline]
    pub(crate) fn at_stage(&self, stage: Stage, device: &Device) -> Result<()> {
        if !self.are_armed() {
            return Ok(());
        }
        self.consult(|trigger| *trigger == Trigger::Stage(stage), || Some(device.tiles()))
    }

    /// Every rule counts the call and may take effect. The first with a result decides it.
    #[cold]
    fn consult(
        &self,
        is_triggered: impl Fn(&Trigger) -> bool,
        tiles: impl FnOnce() -> Option<Tiles>,
    ) -> Result<()> {
        self.adopt();
        let (rules, of_call) = (self.rules.read(), std::cell::LazyCell::new(tiles));
        let mut result = Ok(());
        for armed in rules.iter().filter(|armed| armed.rule.trigger.iter().any(&is_triggered)) {
            let targets = self.targets(&armed.rule, of_call.as_ref());
            if !targets.is_empty()
                && armed.rule.schedule.includes(armed.calls.fetch_add(1, Relaxed) + 1)
            {
                result = result.and(self.fire(armed, &targets));
            }
        }
        result
    }

    /// The tiles that a rule is about in this call. If there are none, the call is not the rule's.
    fn targets(&self, rule: &FaultRule, of_call: Option<&Tiles>) -> Tiles {
        let is_named = |tile: &Tile| {
            rule.card.is_none_or(|card| card == tile.card)
                && rule.tile.is_none_or(|index| index == tile.index)
        };
        match of_call {
            Some(tiles) => tiles.iter().copied().filter(is_named).collect(),
            None if rule.result.is_some() && (rule.card.is_some() || rule.tile.is_some()) => {
                Tiles::new()
            }
            None => self.member.node().topology.select_tiles(rule.card, rule.tile).collect(),
        }
    }

    fn fire(&self, Armed { rule, has_fired, .. }: &Armed, tiles: &[Tile]) -> Result<()> {
        if !has_fired.swap(true, Relaxed) {
            let _no_room = self.journal.append(&Record::RuleFired(rule.text.clone()));
        }
        let loss = (rule.result == Some(ZE_RESULT_ERROR_DEVICE_LOST)).then_some(Effect::Lose);
        rule.effect
            .into_iter()
            .chain(loss)
            .for_each(|effect| self.member.node().apply_effect(effect, tiles));
        // The user asked for this error, so it is not printed.
        let text = || format!("injected by the fault rule {:?}", rule.text).into();
        let error =
            |code| Error { kind: ErrorKind::Injected(code), text: text(), ..Error::NOT_READY };
        rule.result.map(error).map_or(Ok(()), Err)
    }
}

fn unrecorded(why: std::io::Error) -> Error {
    error!(OutOfHostMemory, "a fault rule cannot be recorded: {why}")
}
