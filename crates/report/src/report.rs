//! All that a run has found and done.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::{EngineUsage, Finding, Record, Severity, TileUsage, Usage, bytes_text, table};

#[derive(Serialize, Deserialize)]
pub struct Report {
    version: u32,
    findings: Vec<Finding>,
    processes: Vec<Usage>,
}

impl Report {
    pub fn new(records: &[Record]) -> Self {
        let mut ended = HashSet::new();
        let (mut each, mut places, mut processes) = (Vec::new(), HashMap::new(), Vec::new());
        for record in records {
            match record {
                Record::Found { number, finding } => {
                    places.insert((finding.pids.first().copied(), *number), each.len());
                    each.push((**finding).clone());
                }
                Record::Repeated { pid, number, count } => {
                    if let Some(&place) = places.get(&(Some(*pid), *number)) {
                        each[place].count = each[place].count.max(*count);
                    }
                }
                // A slot that was emptied while it was being read has no pid.
                Record::Ended { joined, usage }
                    if usage.pid != 0 && ended.insert((usage.pid, joined)) =>
                {
                    processes.push(usage.clone())
                }
                _ => {}
            }
        }
        processes
            .sort_by_key(|usage| (usage.tiles.first().map(|it| (it.card, it.tile)), usage.pid));
        Self { version: 1, findings: fold(each), processes }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// One line, if there is anything to say.
    pub fn verdict(&self) -> Option<String> {
        let (errors, warnings) = (self.count(Severity::Error), self.count(Severity::Warning));
        let repeats: u64 = self.findings.iter().map(|finding| finding.count - 1).sum();
        (errors + warnings > 0)
            .then(|| format!("errors: {errors}, warnings: {warnings}, repeats: {repeats}"))
    }

    /// Adds what `other` has and this lacks. A pid alone does not tell, since each PID namespace
    /// has the same ones.
    pub fn keep_strangers(&mut self, other: Self) {
        let key = |finding: &Finding| (finding.pids.first().copied(), finding.lines());
        let found: HashSet<_> = self.findings.iter().map(key).collect();
        self.findings.extend(other.findings.into_iter().filter(|it| !found.contains(&key(it))));
        let key = |usage: &Usage| (usage.pid, usage.name.clone());
        let known: HashSet<_> = self.processes.iter().map(key).collect();
        self.processes.extend(other.processes.into_iter().filter(|it| !known.contains(&key(it))));
    }

    /// Which process used which engine.
    pub fn summary(&self) -> String {
        let rows = |usage: &Usage| {
            let process = format!("{} {}", usage.pid, usage.name);
            let row = |tile: Option<&TileUsage>, engine: Option<&EngineUsage>| {
                let cell = |text: Option<String>| text.unwrap_or("-".into());
                [
                    process.clone(),
                    cell(tile.map(|it| it.card.to_string())),
                    cell(tile.map(|it| it.tile.to_string())),
                    cell(engine.map(EngineUsage::name)),
                    engine.map_or(0, |it| it.launches).to_string(),
                    bytes_text(engine.map_or(0, |it| it.bytes_copied)),
                    bytes_text(tile.map_or(0, |it| it.peak_memory)),
                ]
            };
            let of_tile = |tile: Option<&TileUsage>| -> Vec<_> {
                or_none(tile.map_or(&[], |it| &it.engines))
                    .map(|engine| row(tile, engine))
                    .collect()
            };
            or_none(&usage.tiles).flat_map(of_tile).collect::<Vec<_>>()
        };
        let titles = ["PROCESS", "CARD", "TILE", "ENGINE", "LAUNCHES", "COPIED", "PEAK MEMORY"];
        table(titles, self.processes.iter().flat_map(rows))
    }
}

/// Each item, or one `None` if there is none.
fn or_none<T>(items: &[T]) -> impl Iterator<Item = Option<&T>> {
    items.iter().map(Some).chain(items.is_empty().then_some(None))
}

/// Ranks that make the same mistake at the same place give one finding.
fn fold(each: Vec<Finding>) -> Vec<Finding> {
    let (mut folded, mut places) = (Vec::<Finding>::new(), HashMap::<_, Vec<usize>>::new());
    for finding in each {
        let Finding { kind, call, kernel, source, stack, allocation, .. } = finding.clone();
        let made_at = allocation.map(|allocation| allocation.made_at);
        let alike = places.entry((kind, call, kernel, source, stack, made_at)).or_default();
        match alike
            .iter()
            .find(|&&place| !finding.pids.iter().any(|pid| folded[place].pids.contains(pid)))
        {
            Some(&place) => {
                folded[place].count += finding.count;
                folded[place].pids.extend(finding.pids);
            }
            None => {
                alike.push(folded.len());
                folded.push(finding);
            }
        }
    }
    folded
}
