//! Sums up a journal: the findings of all processes, and what each process did on each engine.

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
        let (mut ended, mut bindings) = (HashSet::new(), HashMap::new());
        let (mut findings, mut indices, mut processes) = (Vec::new(), HashMap::new(), Vec::new());
        for record in records {
            match record {
                Record::Finding { number, finding } => {
                    indices.insert((finding.pids.first().copied(), *number), findings.len());
                    findings.push((**finding).clone());
                }
                Record::FindingRepeated { pid, number, count } => {
                    if let Some(&index) = indices.get(&(Some(*pid), *number)) {
                        findings[index].count = findings[index].count.max(*count);
                    }
                }
                // A slot that was emptied while it was being read has no pid.
                Record::ProcessEnded { joined, usage }
                    if usage.pid != 0 && ended.insert((usage.pid, joined)) =>
                {
                    processes.push((usage, joined))
                }
                Record::ProcessBound { pid, joined, binding } => {
                    bindings.insert((*pid, joined), binding);
                }
                _ => {}
            }
        }
        let with_binding = |(usage, joined): (&Usage, _)| Usage {
            binding: bindings.get(&(usage.pid, joined)).copied().cloned(),
            ..usage.clone()
        };
        let mut processes = Vec::from_iter(processes.into_iter().map(with_binding));
        processes
            .sort_by_key(|usage| (usage.tiles.first().map(|it| (it.card, it.tile)), usage.pid));
        Self { version: 1, findings: merge_across_processes(findings), processes }
    }

    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    pub fn processes(&self) -> &[Usage] {
        &self.processes
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// A line that counts the findings, if there are any.
    pub fn totals(&self) -> Option<String> {
        let (errors, warnings) = (self.count(Severity::Error), self.count(Severity::Warning));
        let repeats: u64 = self.findings.iter().map(|finding| finding.count - 1).sum();
        (errors + warnings > 0)
            .then(|| format!("errors: {errors}, warnings: {warnings}, repeats: {repeats}"))
    }

    /// Adds what `other` has and this lacks. A pid alone does not tell, since each PID namespace
    /// has the same ones.
    pub fn add_missing(&mut self, other: Self) {
        let key = |finding: &Finding| (finding.pids.first().copied(), finding.lines());
        let known: HashSet<_> = self.findings.iter().map(key).collect();
        self.findings.extend(other.findings.into_iter().filter(|it| !known.contains(&key(it))));
        let key = |usage: &Usage| (usage.pid, usage.name.clone());
        let known: HashSet<_> = self.processes.iter().map(key).collect();
        self.processes.extend(other.processes.into_iter().filter(|it| !known.contains(&key(it))));
    }

    /// Which process used which engine.
    pub fn summary(&self) -> String {
        let titles = ["PROCESS", "CARD", "TILE", "ENGINE", "LAUNCHES", "COPIED", "PEAK MEMORY"];
        table(titles, self.processes.iter().flat_map(summary_rows))
    }
}

/// A row for each engine that a process used. A tile with no such engine gets one too, and so does a
/// process with no tile.
fn summary_rows(usage: &Usage) -> Vec<[String; 7]> {
    let row = |tile: Option<&TileUsage>, engine: Option<&EngineUsage>| {
        let or_dash = |text: Option<String>| text.unwrap_or("-".into());
        [
            format!("{} {}", usage.pid, usage.name),
            or_dash(tile.map(|tile| tile.card.to_string())),
            or_dash(tile.map(|tile| tile.tile.to_string())),
            or_dash(engine.map(EngineUsage::name)),
            engine.map_or(0, |engine| engine.launches).to_string(),
            bytes_text(engine.map_or(0, |engine| engine.bytes_copied)),
            bytes_text(tile.map_or(0, |tile| tile.peak_memory)),
        ]
    };
    let mut rows = Vec::new();
    for tile in &usage.tiles {
        rows.extend(tile.engines.iter().map(|engine| row(Some(tile), Some(engine))));
        if tile.engines.is_empty() {
            rows.push(row(Some(tile), None));
        }
    }
    if rows.is_empty() {
        rows.push(row(None, None));
    }
    rows
}

/// Ranks that make the same mistake at the same place give one finding. Findings of one process
/// stay apart, since it has merged its own repeats.
fn merge_across_processes(findings: Vec<Finding>) -> Vec<Finding> {
    let mut merged = Vec::<Finding>::new();
    let mut indices = HashMap::<_, Vec<usize>>::new();
    for finding in findings {
        let Finding { kind, call, kernel, source, stack, allocation, .. } = finding.clone();
        let made_at = allocation.map(|allocation| allocation.made_at);
        let alike = indices.entry((kind, call, kernel, source, stack, made_at)).or_default();
        let is_of_other_processes =
            |index: &usize| !finding.pids.iter().any(|pid| merged[*index].pids.contains(pid));
        match alike.iter().copied().find(is_of_other_processes) {
            Some(index) => {
                merged[index].count += finding.count;
                merged[index].pids.extend(finding.pids);
            }
            None => {
                alike.push(merged.len());
                merged.push(finding);
            }
        }
    }
    merged
}
