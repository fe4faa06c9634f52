//! Tells a test runner in this process what has happened since it last asked: the findings of the
//! whole run, and whether the devices are fit for another test. The Python package reads the JSON.

use std::io;

use serde_json::{Value, json};
use zemock_config::Variables;
use zemock_node::{EngineHealth, Journal, NodeFile};
use zemock_report::{Record, Severity};
use zemock_runtime::Runtime;

use crate::Session;

/// Remembers how far the run's journal has been read. It needs no session, since a test's
/// children may be the only ones to use a GPU.
pub struct Checkpoints(Option<Journal>);

impl Checkpoints {
    pub fn of_this_process() -> Self {
        let file = Variables::from_environment().run_node().and_then(NodeFile::open_inherited);
        Self(file.and_then(|file| Journal::of(&file.into()).ok()))
    }

    /// Lets the submitted work finish first, so that its findings are in.
    pub fn take(&mut self, session: Option<&Session>) -> String {
        let is_impaired = session.is_some_and(|session| !settles_unharmed(&session.runtime));
        let has_started = session.is_some();
        let answer = match self.new_findings() {
            Ok(findings) => {
                json!({ "has_started": has_started, "is_impaired": is_impaired, "findings": findings })
            }
            Err(why) => json!({ "error": format!("the run's journal cannot be read: {why}") }),
        };
        answer.to_string()
    }

    fn new_findings(&mut self) -> io::Result<Vec<Value>> {
        let records = self.0.as_mut().map(Journal::take_new).transpose()?.unwrap_or_default();
        let describe = |record| {
            let Record::Finding { finding, .. } = record else { return None };
            let is_error = finding.severity == Severity::Error;
            Some(json!({ "is_error": is_error, "text": finding.lines().join("\n") }))
        };
        Ok(records.into_iter().filter_map(describe).collect())
    }
}

fn settles_unharmed(runtime: &Runtime) -> bool {
    let node = runtime.member.node();
    let is_normal = |tile| node.tile_health(tile) == EngineHealth::Normal;
    runtime.scheduler().settle()
        && !runtime.cards().iter().any(|card| card.is_lost())
        && node.topology.select_tiles(None, None).all(is_normal)
        && node.topology.select_ports(None, None, None).all(|port| node.is_up(port))
}
