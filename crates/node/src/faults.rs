//! Applies the effects of fault rules to a node, such as a lost card, a hung engine or a failed link,
//! and undoes them on a reset. Every process of the node sees the change.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use zemock_abi::*;
use zemock_report::{Record, RuleHistory};
use zemock_topology::{Effect, FaultRule, Port, Tile};

use crate::file::Lock;
use crate::node::Node;
use crate::state::{CardState, EngineState};

/// How an engine takes its commands, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum EngineHealth {
    Normal,
    Slow(Duration),
    Hung,
}

impl EngineState {
    pub(crate) fn health(&self) -> EngineHealth {
        match self.delay.load(SeqCst) {
            0 => EngineHealth::Normal,
            u64::MAX => EngineHealth::Hung,
            delay => EngineHealth::Slow(Duration::from_nanos(delay)),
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

    fn post_event(&self, event: zes_event_type_flags_t) {
        self.events[event.trailing_zeros() as usize].fetch_add(1, SeqCst);
    }
}

impl Node {
    /// Applies a rule that has no trigger, unless a process of the node already has.
    pub fn apply_once(&self, rule: &FaultRule) -> io::Result<()> {
        let has_fired =
            || self.journal().read().map(|all| RuleHistory::new(&all).has_fired(&rule.text));
        if has_fired()? {
            return Ok(());
        }
        self.file.lock_unless_stalled(Lock::Rules)?;
        let applied = has_fired().and_then(|has_fired| {
            if has_fired {
                return Ok(());
            }
            self.apply(rule);
            self.journal().append(&Record::RuleFired(rule.text.clone()))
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
        self.journal().append(&Record::RuleInjected(rule.text.clone()))?;
        self.header().injections.fetch_add(1, SeqCst);
        Ok(())
    }

    /// How many rules have been handed out.
    #[inline]
    pub fn injections(&self) -> u32 {
        self.header().injections.load(Relaxed)
    }

    fn apply(&self, rule: &FaultRule) {
        let tiles: Vec<_> = self.topology.select_tiles(rule.card, rule.tile).collect();
        if let Some(effect) = rule.effect {
            self.apply_effect(effect, &tiles);
        }
    }

    /// `tiles` are sorted by card.
    pub fn apply_effect(&self, effect: Effect, tiles: &[Tile]) {
        for of_card in tiles.chunk_by(|one, other| one.card == other.card) {
            of_card.iter().for_each(|&tile| self.apply_to_tile(effect, tile));
            let card = of_card[0].card;
            match effect {
                Effect::Lose | Effect::EccUncorrected { .. } => self.lose(card),
                Effect::Repair if self.card(card).is_lost() => self.reset(card),
                _ => {}
            }
        }
        self.notify_change();
    }

    fn apply_to_tile(&self, effect: Effect, tile: Tile) {
        let ports = |peer| self.topology.select_ports(Some(tile.card), Some(tile.index), peer);
        let memory = ZES_RAS_ERROR_CATEGORY_EXP_MEMORY_ERRORS;
        match effect {
            Effect::Lose => {}
            Effect::Hang { ordinal } => self.set_delay(tile, ordinal, u64::MAX),
            Effect::Slow { ordinal, delay } => {
                self.set_delay(tile, ordinal, delay.as_nanos() as u64)
            }
            Effect::EccCorrected { count } => self.count_errors(tile, false, memory, count),
            Effect::EccUncorrected { count } => {
                self.count_errors(tile, true, memory, count);
                self.set_memory_damaged(tile, true);
            }
            Effect::LinkDown { peer } => {
                ports(peer).for_each(|port| self.set_link_failed(port, true))
            }
            Effect::Repair => {
                self.set_delay(tile, None, 0);
                self.set_memory_damaged(tile, false);
                ports(None).for_each(|port| self.set_link_failed(port, false));
            }
        }
    }

    fn lose(&self, card: usize) {
        if self.card(card).health.fetch_or(1, SeqCst).is_multiple_of(2) {
            self.card(card).post_event(ZES_EVENT_TYPE_FLAG_DEVICE_RESET_REQUIRED);
        }
    }

    /// Ends a loss or a hang. The processes that knew the card before have lost it.
    pub fn reset(&self, card: usize) {
        let state = self.card(card);
        state.post_event(ZES_EVENT_TYPE_FLAG_DEVICE_DETACH);
        // The closure never refuses.
        let _ = state.health.fetch_update(SeqCst, SeqCst, |health| Some((health | 1) + 1));
        state.is_ecc_off.store(state.is_ecc_off_pending.load(Relaxed), Relaxed);
        for tile in self.topology.select_tiles(Some(card), None) {
            self.set_delay(tile, None, 0);
            self.set_memory_damaged(tile, false);
            self.count_errors(tile, true, ZES_RAS_ERROR_CATEGORY_EXP_RESET, 1);
        }
        state.post_event(ZES_EVENT_TYPE_FLAG_DEVICE_ATTACH);
        self.notify_change();
    }

    fn set_delay(&self, tile: Tile, ordinal: Option<u32>, nanoseconds: u64) {
        for engine in self.engines(tile) {
            if ordinal.is_none_or(|ordinal| ordinal == engine.ordinal) {
                self.engine(engine).delay.store(nanoseconds, SeqCst);
            }
        }
    }

    /// The health of the tile's worst engine.
    pub fn tile_health(&self, tile: Tile) -> EngineHealth {
        self.engines(tile)
            .map(|engine| self.engine(engine).health())
            .max()
            .unwrap_or(EngineHealth::Normal)
    }

    fn set_memory_damaged(&self, tile: Tile, is_damaged: bool) {
        if self.tile(tile).is_memory_damaged.swap(is_damaged, SeqCst) != is_damaged {
            self.card(tile.card).post_event(ZES_EVENT_TYPE_FLAG_MEM_HEALTH);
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
        let ras = &self.tile(tile).ras[usize::from(is_uncorrectable)];
        let index = category.0 as usize;
        let own = ras.errors[index].fetch_add(count, SeqCst) + count;
        let total = ras.errors.iter().map(|errors| errors.load(SeqCst)).sum();
        let limits = [(&ras.thresholds[index], own), (&ras.total_threshold, total)];
        if limits.iter().any(|(threshold, count)| (1..*count).contains(&threshold.load(SeqCst))) {
            self.card(tile.card).post_event(match is_uncorrectable {
                true => ZES_EVENT_TYPE_FLAG_RAS_UNCORRECTABLE_ERRORS,
                false => ZES_EVENT_TYPE_FLAG_RAS_CORRECTABLE_ERRORS,
            });
        }
    }

    fn set_link_failed(&self, port: Port, has_failed: bool) {
        for end in [port, port.opposite()] {
            if self.port(end).has_failed.swap(has_failed, SeqCst) != has_failed {
                self.port(end).failures.fetch_add(has_failed.into(), Relaxed);
                self.card(end.near.card).post_event(ZES_EVENT_TYPE_FLAG_FABRIC_PORT_HEALTH);
            }
        }
    }

    pub fn enable_port(&self, port: Port, is_enabled: bool) {
        if self.port(port).is_disabled.swap(!is_enabled, SeqCst) == is_enabled {
            for end in [port.near, port.far] {
                self.card(end.card).post_event(ZES_EVENT_TYPE_FLAG_FABRIC_PORT_HEALTH);
            }
            self.notify_change();
        }
    }

    pub fn is_up(&self, port: Port) -> bool {
        let ends = [port, port.opposite()].map(|end| self.port(end));
        ends.iter().all(|end| !end.has_failed.load(SeqCst) && !end.is_disabled.load(SeqCst))
    }
}
