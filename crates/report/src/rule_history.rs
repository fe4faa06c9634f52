//! Follows each fault rule through a journal, to tell which never fired. A rule that did nothing
//! usually means that a test did not test what it was meant to.

use std::collections::BTreeMap;

use crate::Record;

/// The state of each rule, by its text.
pub struct RuleHistory(BTreeMap<String, RuleState>);

#[derive(Default)]
struct RuleState {
    has_fired: bool,
    /// How many running `zemock run` commands have it. None if none ever did.
    runs: Option<usize>,
}

impl RuleHistory {
    pub fn new(records: &[Record]) -> Self {
        use Record::{RuleAcquired, RuleArmed, RuleFired, RuleInjected, RuleReleased};
        let mut rules = BTreeMap::<_, RuleState>::new();
        for record in records {
            let (RuleArmed(text) | RuleInjected(text) | RuleFired(text) | RuleAcquired(text)
            | RuleReleased(text)) = record
            else {
                continue;
            };
            let rule = rules.entry(text.clone()).or_default();
            match (record, rule.runs) {
                (RuleFired(_), _) => rule.has_fired = true,
                // A node may outlast many commands, and each means its rule afresh.
                (RuleAcquired(_), Some(0)) => *rule = RuleState { has_fired: false, runs: Some(1) },
                (RuleAcquired(_), runs) => rule.runs = Some(runs.unwrap_or(0) + 1),
                (RuleReleased(_), runs) => rule.runs = runs.map(|runs| runs.saturating_sub(1)),
                _ => {}
            }
        }
        Self(rules)
    }

    pub fn has_fired(&self, rule: &str) -> bool {
        self.0.get(rule).is_some_and(|rule| rule.has_fired)
    }

    /// A message for each rule that has not fired and no longer can. So that each is reported once,
    /// a caller gets those that it has just `released`, and the last on the node gets all others.
    pub fn never_fired(&self, released: &[String], is_last: bool) -> Vec<String> {
        let has_expired = |text, rule: &RuleState| match rule.runs {
            Some(0) => released.contains(text),
            _ => is_last,
        };
        self.0
            .iter()
            .filter(|(text, rule)| !rule.has_fired && has_expired(*text, rule))
            .map(|(text, _)| format!("the fault rule {text:?} never fired"))
            .collect()
    }
}
