//! Compares two transcripts, and sorts their differences into the deliberate and the unexplained.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use wildmatch::WildMatch;

use crate::areas::{AREAS, Reason};
use crate::transcript::{Call, Transcript};

/// What zemock says in an error that a card gives too.
const AS_ON_A_CARD: &str = "a card refuses this too";

#[derive(Default)]
pub struct Tally {
    calls: usize,
    fields: usize,
    deliberate: BTreeMap<Reason, usize>,
    /// By what differs: how often, and the shortest example.
    unexplained: BTreeMap<String, (usize, String)>,
    patterns: Vec<(WildMatch, Reason)>,
}

impl Tally {
    pub fn of(Transcript(card): &Transcript, Transcript(mock): &Transcript) -> Self {
        let all = AREAS.iter().flat_map(|area| area.deliberate);
        let patterns = all.map(|&(reason, pattern)| (WildMatch::new(pattern), reason)).collect();
        let mut tally = Self { patterns, ..Self::default() };
        for (run, calls) in card {
            let mut pairs = calls.iter().zip(&mock[run]);
            pairs.all(|(card, mock)| tally.compare(run, card, mock));
        }
        tally
    }

    /// Says whether both sides are still in the same state.
    fn compare(&mut self, run: &str, card: &Call, mock: &Call) -> bool {
        if card.function != mock.function {
            self.differ(run, mock, format!("the card's run has come to {}", card.function), "");
            return false;
        }
        self.calls += 1;
        let [theirs, ours] = [card, mock].map(|it| it.result.as_deref().unwrap_or("crash"));
        let is_error = |result: &str| result.starts_with("ERROR");
        let blames_the_card = mock.description.contains(AS_ON_A_CARD);
        if theirs == "crash" && is_error(ours) {
            *self.deliberate.entry(Reason::DriverCrashes).or_default() += 1;
        } else if theirs != ours || ours == "crash" {
            let what = format!("card {theirs}, zemock {ours}");
            self.differ(run, mock, what, &format!(": {}", mock.description));
        } else if is_error(ours) && !blames_the_card {
            let what = format!("both {ours}, but zemock does not say that {AS_ON_A_CARD}");
            self.differ(run, mock, what, &format!(": {}", mock.description));
        }
        if theirs == ours {
            self.compare_fields(run, card, mock);
        }
        let is_query = ["Get", "Query", "Suggest"].iter().any(|verb| mock.function.contains(verb));
        // The simulation does what is asked, and then fails to make the memory resident.
        let is_about_residency = theirs == "ERROR_UNINITIALIZED"
            && ours == "SUCCESS"
            && ["Resident", "VirtualMemMap"].iter().any(|it| mock.function.contains(it))
            || mock.function.contains("Evict");
        theirs == ours
            || is_error(theirs) && is_error(ours)
            || (is_query || is_about_residency) && theirs != "crash"
    }

    fn compare_fields(&mut self, run: &str, card: &Call, mock: &Call) {
        let [theirs, ours] = [card, mock]
            .map(|it| BTreeMap::from_iter(it.fields.iter().map(|(name, value)| (name, &**value))));
        let only_ours = ours.keys().filter(|name| !theirs.contains_key(*name));
        for name in theirs.keys().chain(only_ours) {
            self.fields += 1;
            let [theirs, ours] = [&theirs, &ours].map(|it| *it.get(name).unwrap_or(&"absent"));
            if theirs != ours {
                self.differ(
                    run,
                    mock,
                    name.to_string(),
                    &format!(": card {theirs}, zemock {ours}"),
                );
            }
        }
    }

    fn differ(&mut self, run: &str, call: &Call, what: String, detail: &str) {
        let line = format!("{call}: {what}{detail}");
        if let Some(&(_, reason)) = self.patterns.iter().find(|(it, _)| it.matches(&line)) {
            *self.deliberate.entry(reason).or_default() += 1;
            return;
        }
        let (example, kind) = (format!("{line} [{run}]"), format!("{}: {what}", call.function));
        let (count, shortest) = self.unexplained.entry(kind).or_insert((0, example.clone()));
        *count += 1;
        if example.len() < shortest.len() {
            *shortest = example;
        }
    }

    pub fn unexplained(&self) -> Option<String> {
        let mut report = String::new();
        for (count, example) in self.unexplained.values() {
            let _ = writeln!(report, "{count} like {example}");
        }
        Some(report).filter(|report| !report.is_empty())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { calls, fields, deliberate, .. } = self;
        write!(out, "{calls} calls, {fields} fields; deliberate differences: {deliberate:?}")
    }
}
