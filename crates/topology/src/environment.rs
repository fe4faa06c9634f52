//! The variables that Intel's GPU driver reads, understood as that driver understands them.
//!
//! Each function names its counterpart there. Where the driver would abort, these refuse with a reason.

use std::{collections::BTreeSet, ffi::OsString, fmt};

use crate::{Card, Family};

const HIERARCHY: &str = "ZE_FLAT_DEVICE_HIERARCHY";
const MASK: &str = "ZE_AFFINITY_MASK";
const CCS: &str = "ZEX_NUMBER_OF_CCS";
const PCI_ORDER: &str = "ZE_ENABLE_PCI_ID_DEVICE_ORDER";
const FP64_EMULATION: &str = "NEO_FP64_EMULATION";

/// Why no GPU is visible.
pub(crate) type Refusal = String;

/// The variables that decide which devices a process sees.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    variables: Vec<(&'static str, String)>,
}

/// What `zeDeviceGet` makes of a card with several tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hierarchy {
    /// The card, with its tiles as sub-devices.
    Composite,
    /// The tiles, with no card above them.
    Flat,
    /// The tiles, each with the card as its root.
    Combined,
}

impl fmt::Display for Hierarchy {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Composite => "COMPOSITE",
            Self::Flat => "FLAT",
            Self::Combined => "COMBINED",
        })
    }
}

impl Environment {
    pub fn of_this_process() -> Self {
        Self::from_lookup(|name| std::env::var_os(name))
    }

    /// Takes the value of each variable from `lookup`.
    pub fn from_lookup(lookup: impl Fn(&str) -> Option<OsString>) -> Self {
        let values = [HIERARCHY, MASK, CCS, PCI_ORDER, FP64_EMULATION]
            .into_iter()
            .filter_map(|name| Some((name, lookup(name)?)));
        let values = values.map(|(name, value)| (name, value.to_string_lossy().into_owned()));
        Self { variables: values.filter(|(_, value)| !value.is_empty()).collect() }
    }

    /// The names and values of those that are set and not empty.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.variables.iter().map(|(name, value)| (*name, value.as_str()))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.variables().find_map(|(known, value)| (known == name).then_some(value))
    }

    /// `setDeviceHierarchyMode`. The first card decides the default for all.
    pub(crate) fn hierarchy(&self, first: Family, notes: &mut Vec<String>) -> Hierarchy {
        let default = if first == Family::XeHpc { Hierarchy::Flat } else { Hierarchy::Composite };
        let Some(value) = self.get(HIERARCHY) else { return default };
        let modes = [Hierarchy::Composite, Hierarchy::Flat, Hierarchy::Combined];
        modes.into_iter().find(|mode| mode.to_string() == value).unwrap_or_else(|| {
            notes.push(format!("{HIERARCHY}={value:?} is ignored: only COMPOSITE, FLAT and COMBINED count, in capitals"));
            default
        })
    }

    /// `isFP64EmulationEnabled`.
    pub(crate) fn emulates_fp64(&self) -> bool {
        self.get(FP64_EMULATION)
            .is_some_and(|value| value.trim().parse::<i64>().is_ok_and(|on| on != 0))
    }

    /// `comparePciIdBusNumber`: whether an integrated GPU may come before a discrete one.
    pub(crate) fn pci_order(&self, notes: &mut Vec<String>) -> bool {
        let Some(value) = self.get(PCI_ORDER) else { return false };
        let (_, digits) = split_sign(value);
        if !digits.starts_with(|c: char| c.is_ascii_digit()) {
            notes.push(format!("{PCI_ORDER}={value:?} is ignored: it takes a number, such as 1"));
        }
        digits.trim_start_matches('0').starts_with(|c: char| c.is_ascii_digit())
    }

    /// `parseAffinityMask`: for each of `cards`, the tiles that are left.
    pub(crate) fn tiles(
        &self,
        cards: &[&Card],
        hierarchy: Hierarchy,
        notes: &mut Vec<String>,
    ) -> Result<Vec<BTreeSet<u32>>, Refusal> {
        let Some(mask) = self.get(MASK).filter(|&mask| mask != "default") else {
            return Ok(cards.iter().map(|card| (0..card.tiles).collect()).collect());
        };
        let mut left = vec![BTreeSet::new(); cards.len()];
        for entry in mask.split_terminator(',') {
            let selection = match hierarchy {
                Hierarchy::Composite => select_from_cards(entry, cards),
                Hierarchy::Flat | Hierarchy::Combined => select_from_tiles(entry, cards, hierarchy),
            };
            match selection.ok_or_else(|| malformed(MASK, mask, entry))? {
                Selection::Tiles(card, tiles) => left[card].extend(tiles),
                Selection::Nothing(why) => {
                    notes.push(format!("{MASK} entry {entry:?} is ignored: {why}"))
                }
            }
        }
        if left.iter().all(BTreeSet::is_empty) {
            return Err(format!("{MASK}={mask:?} selects nothing"));
        }
        Ok(left)
    }

    /// `parseCcsMode`: how many c-slices each tile of `card` exposes. It is number `index` of the cards left.
    pub(crate) fn cslices(&self, card: &Card, index: usize) -> Result<u32, Refusal> {
        let Some(value) = self.ccs() else { return Ok(1) };
        let mut counts = Vec::new();
        if card.family == Family::XeHpc {
            for entry in value.split_terminator(',') {
                let [target, count, ..] = entry.split_terminator(':').collect::<Vec<_>>()[..]
                else {
                    return Err(format!(
                        "{CCS}={value:?} is refused: {} takes CARD:COUNT pairs, as in 0:4",
                        card.properties.name
                    ));
                };
                let number =
                    |text| parse_c_number(text).ok_or_else(|| malformed(CCS, value, entry));
                if number(target)? as usize == index {
                    counts.push(number(count)?);
                }
            }
        } else if value.bytes().all(|byte| byte.is_ascii_digit()) {
            counts.push(parse_c_number(value).ok_or_else(|| malformed(CCS, value, value))?);
        } else {
            return Err(format!(
                "{CCS}={value:?} is refused: {} takes one number, as in 2",
                card.properties.name
            ));
        }
        match counts.into_iter().min() {
            Some(0) => Err(format!("{CCS}={value:?} is refused: a count cannot be 0")),
            count => Ok(count.unwrap_or(1).min(card.cslices)),
        }
    }

    /// Explains the parts of an accepted `ZEX_NUMBER_OF_CCS` that do less than they say to the cards left.
    pub(crate) fn explain_cslices(&self, cards: &[&Card], notes: &mut Vec<String>) {
        for entry in self.ccs().into_iter().flat_map(|value| value.split_terminator(',')) {
            let (target, count) = match entry.split_once(':') {
                Some((target, count)) => (parse_c_number(target), count),
                None => (None, entry),
            };
            let named = cards
                .iter()
                .zip(0..)
                .filter(|&(_, index)| target.is_none_or(|target| target == index));
            match named.map(|(card, _)| card.cslices).min() {
                None => notes.push(format!(
                    "{CCS} entry {entry:?} is ignored: it counts the cards left after the mask, and {}",
                    valid_range("card", cards.len())
                )),
                Some(most) if parse_c_number(count) > Some(most) => {
                    notes.push(format!("{CCS} entry {entry:?} is cut down to the {most} that a tile has"));
                }
                Some(_) => {}
            }
        }
    }

    fn ccs(&self) -> Option<&str> {
        self.get(CCS).filter(|&value| value != "default")
    }
}

/// What one entry of the mask selects.
enum Selection {
    Tiles(usize, std::ops::Range<u32>),
    Nothing(String),
}

/// An entry under COMPOSITE: `card` or `card.tile`. `None` if the driver aborts on it.
fn select_from_cards(entry: &str, cards: &[&Card]) -> Option<Selection> {
    let mut parts = entry.split_terminator('.');
    let index = parse_c_number(parts.next()?)? as usize;
    let Some(card) = cards.get(index) else {
        return Some(Selection::Nothing(format!(
            "under COMPOSITE a number means a card, and {}",
            valid_range("card", cards.len())
        )));
    };
    let Some(tile) = parts.next() else { return Some(Selection::Tiles(index, 0..card.tiles)) };
    let tile = parse_c_number(tile)?;
    if tile >= card.tiles {
        return Some(Selection::Nothing(format!(
            "on card {index} {}",
            valid_range("tile", card.tiles as usize)
        )));
    }
    match parts.count() {
        0 => Some(Selection::Tiles(index, tile..tile + 1)),
        1 => Some(Selection::Nothing(format!("a mask cannot select a c-slice; see {CCS}"))),
        _ => None,
    }
}

/// An entry under FLAT or COMBINED: a tile, counted across the node. `None` if the driver aborts on it.
fn select_from_tiles(entry: &str, cards: &[&Card], hierarchy: Hierarchy) -> Option<Selection> {
    let mut parts = entry.split_terminator('.');
    let index = parse_c_number(parts.next()?)? as usize;
    let mut tiles = cards
        .iter()
        .enumerate()
        .flat_map(|(index, card)| (0..card.tiles).map(move |tile| (index, tile)));
    let total = tiles.clone().count();
    Some(match (tiles.nth(index), parts.next()) {
        (_, Some(_)) => Selection::Nothing(format!(
            "CARD.TILE needs {HIERARCHY}=COMPOSITE, and the hierarchy is {hierarchy}"
        )),
        (None, None) => Selection::Nothing(format!(
            "under {hierarchy} a number means a tile, and {}",
            valid_range("tile", total)
        )),
        (Some((card, tile)), None) => Selection::Tiles(card, tile..tile + 1),
    })
}

/// The end of a sentence about a number that is too large.
fn valid_range(thing: &str, count: usize) -> String {
    match count {
        1 => format!("there is only {thing} 0"),
        _ => format!("there are only {thing}s 0 to {}", count - 1),
    }
}

fn malformed(name: &str, value: &str, entry: &str) -> Refusal {
    format!(
        "{name}={value:?} has the malformed entry {entry:?}, on which Intel's driver aborts the process"
    )
}

/// Whether a C library would take the number in `text` as negative, and the text after its blanks and sign.
fn split_sign(text: &str) -> (bool, &str) {
    let text = text.trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

/// The low 32 bits of `std::stoul(text, nullptr, 0)`, or `None` where that throws.
fn parse_c_number(text: &str) -> Option<u32> {
    let (negative, text) = split_sign(text);
    let (radix, text) = match text.as_bytes() {
        [b'0', b'x' | b'X', digit, ..] if digit.is_ascii_hexdigit() => (16, &text[2..]),
        [b'0', ..] => (8, text),
        _ => (10, text),
    };
    let number =
        u64::from_str_radix(text.split(|c: char| !c.is_digit(radix)).next()?, radix).ok()?;
    Some(if negative { number.wrapping_neg() } else { number } as u32)
}
