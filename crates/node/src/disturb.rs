//! What faults and resets do to a node.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use zemock_abi::*;
use zemock_report::{Record, Rules};
use zemock_topology::{Effect, FaultRule, Port, Tile};

use crate::Node;
use crate::file::Lock;
use crate::layout::{CardState, EngineState};

/// How an engine takes its commands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    Normal,
    Slow(Duration),
    Hung,
}

impl EngineState {
    pub(crate) fn pace(&self) -> Pace {
        match self.delay.load(SeqCst) {
            0 => Pace::Normal,
            u64::MAX => Pace::Hung,
            delay => Pace::Slow(Duration::from_nanos(delay)),
        }
    }
}

impl CardState {
    /// Changes when the card is lost, and when it is reset.
    pub fn incarnation(&self) -> u64 {
        self.health.load(SeqCst)
    }

    pub fn is_lost(&self) -> bool {
        self.incarnation() % 2 == 1
    }

    /// How often each event has happened, by its bit.
    pub fn events(&self) -> [u32; 32] {
        self.events.each_ref().map(|count| count.load(SeqCst))
    }

    fn post(&self, event: zes_event_type_flags_t) {
        self.events[event.trailing_zeros() as usize].fetch_add(1, SeqCst);
    }
}

impl Node {
    /// Applies a rule that has no trigger, unless a process of the node already has.
    pub fn apply_once(&self, rule: &FaultRule) -> io::Result<()> {
        let has_fired = || self.journal().read().map(|all| Rules::new(&all).has_fired(&rule.text));
        if has_fired()? {
            return Ok(());
        }
        self.file.lock_or_go_on(Lock::Rules)?;
        let applied = has_fired().and_then(|has_fired| {
            if has_fired {
                return Ok(());
            }
            self.apply(rule);
            self.journal().append(&Record::Fired(rule.text.clone()))
        });
        self.file.unlock(Lock::Rules);
        applied
    }

    /// Applies a rule now, or if it has a trigger, hands it to every process.
    pub fn inject(&self, rule: &FaultRule) -> io::Result<()> {
        if rule.trigger.is_none() {
            self.apply(rule);
            return Ok(());
        }
        self.journal().append(&Record::Injected(rule.text.clone()))?;
        self.header().injections.fetch_add(1, SeqCst);
        Ok(())
    }

    /// How many rules have been handed out.
    #[inline]
    pub fn injections(&self) -> u32 {
        self.header().injections.load(Relaxed)
    }

    fn apply(&self, rule: &FaultRule) {
        let tiles: Vec<_> = self.topology.tiles_among(rule.card, rule.tile).collect();
        rule.effect.into_iter().for_each(|effect| self.disturb(effect, &tiles));
    }

    /// The tiles are in order.
    pub fn disturb(&self, effect: Effect, tiles: &[Tile]) {
        for of_card in tiles.chunk_by(|one, other| one.card == other.card) {
            of_card.iter().for_each(|&tile| self.disturb_tile(effect, tile));
            let card = of_card[0].card;
            match effect {
                Effect::Lose | Effect::EccUncorrected { .. } => self.lose(card),
                Effect::Repair if self.card(card).is_lost() => self.reset(card),
                _ => {}
            }
        }
        self.announce();
    }

    fn disturb_tile(&self, effect: Effect, tile: Tile) {
        let ports = |peer| self.topology.ports_among(Some(tile.card), Some(tile.index), peer);
        let memory = ZES_RAS_ERROR_CATEGORY_EXP_MEMORY_ERRORS;
        match effect {
            Effect::Lose => {}
            Effect::Hang { ordinal } => self.delay(tile, ordinal, u64::MAX),
            Effect::Slow { ordinal, delay } => self.delay(tile, ordinal, delay.as_nanos() as u64),
            Effect::EccCorrected { count } => self.count_errors(tile, false, memory, count),
            Effect::EccUncorrected { count } => {
                self.count_errors(tile, true, memory, count);
                self.damage_memory(tile, true);
            }
            Effect::LinkDown { peer } => ports(peer).for_each(|port| self.fail_link(port, true)),
            Effect::Repair => {
                self.delay(tile, None, 0);
                self.damage_memory(tile, false);
                ports(None).for_each(|port| self.fail_link(port, false));
            }
        }
    }

    fn lose(&self, card: usize) {
        if self.card(card).health.fetch_or(1, SeqCst).is_multiple_of(2) {
            self.card(card).post(ZES_EVENT_TYPE_FLAG_DEVICE_RESET_REQUIRED);
        }
    }

    /// Ends a loss or a hang. The processes that knew the card before have lost it.
    pub fn reset(&self, card: usize) {
        let state = self.card(card);
        state.post(ZES_EVENT_TYPE_FLAG_DEVICE_DETACH);
        let _always = state.health.fetch_update(SeqCst, SeqCst, |health| Some((health | 1) + 1));
        state.is_ecc_off[0].store(state.is_ecc_off[1].load(Relaxed), Relaxed);
        for tile in self.topology.tiles_among(Some(card), None) {
            self.delay(tile, None, 0);
            self.damage_memory(tile, false);
            self.count_errors(tile, true, ZES_RAS_ERROR_CATEGORY_EXP_RESET, 1);
        }
        state.post(ZES_EVENT_TYPE_FLAG_DEVICE_ATTACH);
        self.announce();
    }

    fn delay(&self, tile: Tile, ordinal: Option<u32>, nanoseconds: u64) {
        let chosen =
            self.engines(tile).filter(|engine| ordinal.is_none_or(|it| it == engine.ordinal));
        chosen.for_each(|engine| self.engine(engine).delay.store(nanoseconds, SeqCst));
    }

    /// That of the tile's worst engine.
    pub fn pace(&self, tile: Tile) -> Pace {
        self.engines(tile).map(|engine| self.engine(engine).pace()).max().unwrap_or(Pace::Normal)
    }

    fn damage_memory(&self, tile: Tile, is_damaged: bool) {
        if self.tile(tile).is_memory_damaged.swap(is_damaged, SeqCst) != is_damaged {
            self.card(tile.card).post(ZES_EVENT_TYPE_FLAG_MEM_HEALTH);
        }
    }

    /// An event follows when a count passes its threshold, and a threshold of 0 is off.
    fn count_errors(
        &self,
        tile: Tile,
        is_uncorrectable: bool,
        category: zes_ras_error_category_exp_t,
        count: u64,
    ) {
        let (ras, index) =
            (&self.tile(tile).ras[usize::from(is_uncorrectable)], category.0 as usize);
        let own = ras.errors[index].fetch_add(count, SeqCst) + count;
        let total = ras.errors.iter().map(|errors| errors.load(SeqCst)).sum();
        let limits = [(&ras.thresholds[index], own), (&ras.total_threshold, total)];
        if limits.iter().any(|(threshold, count)| (1..*count).contains(&threshold.load(SeqCst))) {
            self.card(tile.card).post(match is_uncorrectable {
                true => ZES_EVENT_TYPE_FLAG_RAS_UNCORRECTABLE_ERRORS,
                false => ZES_EVENT_TYPE_FLAG_RAS_CORRECTABLE_ERRORS,
            });
        }
    }

    fn fail_link(&self, port: Port, has_failed: bool) {
        for end in [port, port.opposite()] {
            if self.port(end).has_failed.swap(has_failed, SeqCst) != has_failed {
                self.port(end).failures.fetch_add(has_failed.into(), Relaxed);
                self.card(end.near.card).post(ZES_EVENT_TYPE_FLAG_FABRIC_PORT_HEALTH);
            }
        }
    }

    pub fn enable_port(&self, port: Port, is_enabled: bool) {
        if self.port(port).is_disabled.swap(!is_enabled, SeqCst) == is_enabled {
            for end in [port.near, port.far] {
                self.card(end.card).post(ZES_EVENT_TYPE_FLAG_FABRIC_PORT_HEALTH);
            }
            self.announce();
        }
    }

    pub fn is_up(&self, port: Port) -> bool {
        let ends = [port, port.opposite()].map(|end| self.port(end));
        ends.iter().all(|end| !end.has_failed.load(SeqCst) && !end.is_disabled.load(SeqCst))
    }
}
