//! Reads fault rules: from `[[fault]]` tables, and from text of the form `key=value,key=value`.

use zemock_abi::*;

use crate::error::hint;
use crate::reader::{Document, Entry, Result, Table};
use crate::{
    Effect, Error, FaultRule, MAX_FAULT_RULES, Schedule, Stage, Topology, Trigger, glob_matches,
};

const KEYS: &[&str] = &[
    "call", "at", "card", "tile", "nth", "from", "chance", "seed", "result", "effect", "delay",
    "ordinal", "count", "peer",
];

impl FaultRule {
    /// Reads rules of the form `key=value,key=value`, separated by semicolons.
    pub fn parse_all(text: &str, topology: &Topology) -> Result<Vec<Self>> {
        let rules = text.split(';').map(str::trim).filter(|rule| !rule.is_empty());
        if rules.clone().count() > MAX_FAULT_RULES {
            let problem = format!("there are more than {MAX_FAULT_RULES} rules");
            return Err(Error::Rule { rule: "...".into(), problem });
        }
        rules.map(|rule| Self::parse(rule, topology)).collect()
    }

    /// Rewrites the rule as TOML, so that one reader serves both notations.
    fn parse(rule: &str, topology: &Topology) -> Result<Self> {
        let refused = |problem| Error::Rule { rule: rule.chars().take(200).collect(), problem };
        let mut text = String::new();
        for pair in rule.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let (key, value) = pair
                .split_once('=')
                .ok_or_else(|| refused(format!("{pair:?} is not of the form key=value")))?;
            let (key, value) = (key.trim(), value.trim().trim_matches(['"', '\'']));
            text += &match (value.parse::<u64>(), value.parse::<f64>()) {
                (Ok(whole), _) => format!("{key:?} = {whole}\n"),
                (_, Ok(real)) if real.is_finite() => format!("{key:?} = {real:?}\n"),
                _ => format!("{key:?} = {value:?}\n"),
            };
        }
        let read =
            Document::new("", &text).parse(|root| Self::read(root.named("the rule"), topology));
        read.map_err(|error| match error {
            Error::Invalid { problem, .. } => refused(problem),
            other => other,
        })
    }

    pub(crate) fn read(entry: Entry, topology: &Topology) -> Result<Self> {
        let table = entry.table(KEYS)?;
        let needs_the_mock =
            ["at", "card", "tile", "effect"].into_iter().find_map(|key| table.get(key));
        if let Some(entry) = needs_the_mock.filter(|_| topology.is_hardware) {
            return Err(entry.error("cannot work on real hardware, where only calls can fail"));
        }
        let trigger = match exclusive(&table, &["call", "at"])? {
            Some(("call", entry)) => Some(Trigger::Calls(calls(entry)?)),
            Some((_, entry)) => Some(Trigger::Stage(Stage::read(entry)?)),
            None => None,
        };
        let card = table.read("card", |entry| entry.integer(0..=topology.cards.len() - 1))?;
        let cards = card.map_or(&topology.cards[..], |card| &topology.cards[card..=card]);
        let tiles = cards.iter().map(|card| card.tiles).max().unwrap_or(1);
        let tile = table.read("tile", |entry| entry.integer(0..=tiles - 1))?;
        let groups = cards.iter().map(|card| card.queue_groups.len()).max().unwrap_or(1);
        let effect = effect(&table, groups as u32, topology.cards.len())?;
        let result = table.read("result", result)?;

        let needs_trigger = ["nth", "from", "chance", "result"].map(|key| table.get(key));
        if let (None, Some(entry)) = (&trigger, needs_trigger.into_iter().flatten().next()) {
            return Err(entry.error("needs a call, as in call = \"zeMemAllocDevice\""));
        }
        if result.is_none() && effect.is_none() {
            return Err(table.error("needs a result or an effect"));
        }
        if let Some(Effect::LinkDown { peer }) = effect
            && topology.select_ports(card, tile, peer).next().is_none()
        {
            return Err(table.require("effect")?.error("names no Xe Link of this node"));
        }
        let pairs = KEYS.iter().filter_map(|key| Some(format!("{key}={}", table.get(key)?.bare())));
        let text = pairs.collect::<Vec<_>>().join(",");
        Ok(Self { text, trigger, schedule: schedule(&table)?, card, tile, result, effect })
    }
}

/// The one of `keys` that is given, if any.
fn exclusive<'a>(
    table: &Table<'a>,
    keys: &[&'static str],
) -> Result<Option<(&'static str, Entry<'a>)>> {
    let mut given = keys.iter().filter_map(|&key| Some((key, table.get(key)?)));
    match (given.next(), given.next()) {
        (Some((first, _)), Some((_, second))) => {
            Err(second.error(format_args!("cannot go with {first}")))
        }
        (only, _) => Ok(only),
    }
}

fn calls(entry: Entry) -> Result<Vec<&'static str>> {
    let pattern = entry.text()?.trim();
    if pattern.len() > 256 {
        return Err(entry.expected("a pattern of at most 256 bytes"));
    }
    let lower = pattern.to_lowercase();
    let mut calls = FUNCTIONS.to_vec();
    calls.retain(|name| glob_matches(&lower, &name.to_lowercase()));
    calls.sort_unstable();
    if calls.is_empty() {
        let advice = hint(pattern, FUNCTIONS.iter().copied());
        return Err(entry.error(format_args!("{pattern:?} matches no function{advice}")));
    }
    Ok(calls)
}

fn schedule(table: &Table) -> Result<Schedule> {
    const MAX: u64 = i64::MAX as u64;
    match (exclusive(table, &["nth", "from", "chance"])?, table.get("seed")) {
        (Some(("chance", entry)), seed) => Ok(Schedule::Chance {
            probability: entry.real(0.0..=1.0)?,
            seed: seed.map_or(Ok(0), |seed| seed.integer(0..=MAX))?,
        }),
        (_, Some(seed)) => Err(seed.error("applies only to chance")),
        (Some(("nth", entry)), _) => entry.integer(1..=MAX).map(Schedule::Nth),
        (Some((_, entry)), _) => entry.integer(1..=MAX).map(Schedule::From),
        (None, _) => Ok(Schedule::From(1)),
    }
}

fn result(entry: Entry) -> Result<ze_result_t> {
    let failures = ze_result_t::NAMES.iter().copied().filter(|&(_, code)| code != 0);
    let not_ready = [("NOT_READY", ZE_RESULT_NOT_READY.0)];
    entry.choice_after("ZE_RESULT_ERROR_", failures.chain(not_ready)).map(ze_result_t)
}

fn effect(table: &Table, groups: u32, cards: usize) -> Result<Option<Effect>> {
    let ordinal = table.read("ordinal", |entry| entry.integer(0..=groups - 1))?;
    let count = table.read("count", |entry| entry.integer(1..=1 << 32))?.unwrap_or(1);
    let peer = table.read("peer", |entry| entry.integer(0..=cards - 1))?;
    let delay = table.read("delay", Entry::duration)?.unwrap_or_default();
    let choices: [(_, (_, &[_])); _] = [
        ("lose", (Effect::Lose, &[])),
        ("hang", (Effect::Hang { ordinal }, &["ordinal"])),
        ("slow", (Effect::Slow { ordinal, delay }, &["ordinal", "delay"])),
        ("ecc-corrected", (Effect::EccCorrected { count }, &["count"])),
        ("ecc-uncorrected", (Effect::EccUncorrected { count }, &["count"])),
        ("link-down", (Effect::LinkDown { peer }, &["peer"])),
        ("repair", (Effect::Repair, &[])),
    ];
    let (effect, keys) = table.read("effect", |entry| entry.choice(choices))?.unzip();
    for key in ["ordinal", "delay", "count", "peer"] {
        if let Some(entry) = table.get(key).filter(|_| !keys.unwrap_or(&[]).contains(&key)) {
            return Err(entry.error("does not apply to this effect"));
        }
    }
    if let Some(Effect::Slow { .. }) = effect {
        table.require("delay")?;
    }
    Ok(effect)
}
