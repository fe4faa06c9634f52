//! The rules of `--suppress`, which hide findings that the user knows about.

use serde::Deserialize;
use serde::de::IntoDeserializer;
use wildmatch::WildMatch;

use crate::{Finding, Kind};

/// Hides the findings of a kind whose text holds a pattern.
pub struct Suppression {
    kind: Option<Kind>,
    pattern: WildMatch,
}

impl Suppression {
    /// Reads `KIND` or `KIND:PATTERN`, separated by semicolons. `*` is any kind.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, String> {
        text.split(';').filter(|rule| !rule.trim().is_empty()).map(Self::parse).collect()
    }

    fn parse(rule: &str) -> Result<Self, String> {
        let (kind, pattern) = rule.split_once(':').unwrap_or((rule, ""));
        let refusal = |why: serde::de::value::Error| {
            format!("in the suppression {rule:?}: {}", why.to_string().replace("variant", "kind"))
        };
        let kind = match kind.trim().to_lowercase().as_str() {
            "*" => None,
            name => Some(Kind::deserialize(name.into_deserializer()).map_err(refusal)?),
        };
        Ok(Self { kind, pattern: WildMatch::new(&format!("*{}*", pattern.trim())) })
    }

    pub fn hides(&self, finding: &Finding) -> bool {
        self.kind.is_none_or(|kind| kind == finding.kind)
            && self.pattern.matches(&finding.lines().join("\n"))
    }
}
