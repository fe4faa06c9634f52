//! Lists the parts of a card, in the order in which Intel's driver does.

use std::sync::Arc;

use zemock_abi::*;
use zemock_topology::{KernelDriver, SysmanFeature, Tile};

use super::{
    EngineGroup, Engines, ErrorSet, FabricPort, FrequencyDomain, Memory, MemoryModule, Part,
    PowerDomain, TemperatureSensor,
};
use crate::card::Card;
use crate::handle_cell::HandleCell;

pub struct Parts {
    pub memory: Vec<Arc<MemoryModule>>,
    pub engines: Vec<Arc<EngineGroup>>,
    pub power: Vec<Arc<PowerDomain>>,
    pub frequency: Vec<Arc<FrequencyDomain>>,
    pub temperature: Vec<Arc<TemperatureSensor>>,
    pub ports: Vec<Arc<FabricPort>>,
    pub errors: Vec<Arc<ErrorSet>>,
}

impl Parts {
    pub(super) fn new(card: &Arc<Card>) -> Self {
        let support = card.sysman();
        let clocks = support
            .media_frequency
            .map(|_| ZES_FREQ_DOMAIN_MEDIA)
            .into_iter()
            .chain([ZES_FREQ_DOMAIN_GPU]);
        let errors = [ZES_RAS_ERROR_TYPE_CORRECTABLE, ZES_RAS_ERROR_TYPE_UNCORRECTABLE];
        let ports =
            |tile: Tile| card.node().topology.select_ports(Some(tile.card), Some(tile.index), None);
        Self {
            memory: on_each_tile(card, |_| [Memory]),
            engines: engines(card),
            power: power_domains(card),
            frequency: on_each_tile(card, |_| clocks.clone()),
            temperature: sensors(card),
            ports: on_each_tile(card, ports),
            errors: on_each_tile(card, |_| {
                errors.into_iter().filter(|_| support.has(SysmanFeature::Ras))
            }),
        }
    }
}

fn part<T>(card: &Arc<Card>, tile: Option<Tile>, kind: T) -> Arc<Part<T>> {
    Arc::new(Part { handle: HandleCell::new(), card: card.clone(), tile, kind })
}

fn on_each_tile<T, K: IntoIterator<Item = T>>(
    card: &Arc<Card>,
    kinds: impl Fn(Tile) -> K,
) -> Vec<Arc<Part<T>>> {
    let parts = |tile| kinds(tile).into_iter().map(move |kind| part(card, Some(tile), kind));
    card.tiles().into_iter().flat_map(parts).collect()
}

/// The whole card, and then its tiles if it has several.
fn whole_and_tiles(card: &Card) -> impl Iterator<Item = Option<Tile>> {
    [None].into_iter().chain(card.sub_devices().map(|index| Some(card.tile(index))))
}

/// By type, then by engine, then by tile.
fn engines(card: &Arc<Card>) -> Vec<Arc<EngineGroup>> {
    let node = card.node();
    let mut engines = on_each_tile(card, |tile| {
        let has = |computes: &Option<bool>| {
            !card.is_under(KernelDriver::I915)
                && node
                    .engines(tile)
                    .any(|it| computes.is_none_or(|wanted| wanted == node.computes(it)))
        };
        let groups = [None, Some(true), Some(false)].into_iter().filter(has);
        let groups: Vec<_> = groups.map(|computes| Engines::Group { computes }).collect();
        groups.into_iter().chain(node.engines(tile).map(Engines::Single))
    });
    engines.sort_by_key(|group| match group.kind {
        Engines::Group { .. } => (group.engine_type(), 0, 0),
        Engines::Single(engine) => (group.engine_type(), engine.ordinal, engine.index),
    });
    engines
}

fn power_domains(card: &Arc<Card>) -> Vec<Arc<PowerDomain>> {
    let kinds: &[_] = match card.sysman().kernel_driver {
        _ if !card.sysman().has(SysmanFeature::Power) => &[],
        None => {
            let kind =
                |tile: Option<_>| tile.map_or(ZES_POWER_DOMAIN_CARD, |_| ZES_POWER_DOMAIN_STACK);
            return whole_and_tiles(card).map(|tile| part(card, tile, kind(tile))).collect();
        }
        Some(KernelDriver::I915 | KernelDriver::I915Prelim) => &[ZES_POWER_DOMAIN_PACKAGE],
        Some(KernelDriver::Xe) => &[
            ZES_POWER_DOMAIN_CARD,
            ZES_POWER_DOMAIN_PACKAGE,
            ZES_POWER_DOMAIN_GPU,
            ZES_POWER_DOMAIN_MEMORY,
        ],
    };
    kinds
        .iter()
        .flat_map(|&kind| whole_and_tiles(card).map(move |tile| part(card, tile, kind)))
        .collect()
}

/// A real card of several tiles has no sensors for the whole.
fn sensors(card: &Arc<Card>) -> Vec<Arc<TemperatureSensor>> {
    let has = |kind: &_| *kind != ZES_TEMP_SENSORS_MEMORY || !card.spec.is_integrated();
    let kinds = || card.sysman().sensors().filter(has);
    if card.sysman().is_real() {
        return on_each_tile(card, |_| kinds());
    }
    whole_and_tiles(card).flat_map(|tile| kinds().map(move |kind| part(card, tile, kind))).collect()
}
