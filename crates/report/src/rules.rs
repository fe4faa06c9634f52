//! What has become of each fault rule, by its text.

use std::collections::BTreeMap;

use crate::Record;

pub struct Rules(BTreeMap<String, Fate>);

#[derive(Default)]
struct Fate {
    has_fired: bool,
    /// How many running commands have it, if any ever did.
    holders: Option<usize>,
}

impl Rules {
    pub fn new(records: &[Record]) -> Self {
        use Record::{Armed, Fired, Held, Injected, Released};
        let mut rules = BTreeMap::<_, Fate>::new();
        for record in records {
            let (Armed(text) | Injected(text) | Fired(text) | Held(text) | Released(text)) = record
            else {
                continue;
            };
            let fate = rules.entry(text.clone()).or_default();
            match (record, fate.holders) {
                (Fired(_), _) => fate.has_fired = true,
                // A node may outlast many commands, and each means its rule afresh.
                (Held(_), Some(0)) => *fate = Fate { has_fired: false, holders: Some(1) },
                (Held(_), holders) => fate.holders = Some(holders.unwrap_or(0) + 1),
                (Released(_), holders) => fate.holders = holders.map(|it| it.saturating_sub(1)),
                _ => {}
            }
        }
        Self(rules)
    }

    pub fn has_fired(&self, rule: &str) -> bool {
        self.0.get(rule).is_some_and(|fate| fate.has_fired)
    }

    /// A message for each that did nothing and has had its last chance. The caller answers for
    /// those that it has just `released`, and the last on the node for those that nobody did.
    pub fn idle(&self, released: &[String], is_last: bool) -> Vec<String> {
        let is_over = |text, fate: &Fate| match fate.holders {
            Some(0) => released.contains(text),
            _ => is_last,
        };
        let idle = self.0.iter().filter(|(text, fate)| !fate.has_fired && is_over(*text, fate));
        idle.map(|(text, _)| format!("the fault rule {text:?} never fired")).collect()
    }
}
