//! `zemock inject`: applies a fault rule to a node that is running.

use anyhow::{Context, Result, ensure};
use zemock_topology::FaultRule;

use crate::node_option::NodeOption;

#[derive(clap::Args)]
pub struct Inject {
    #[command(flatten)]
    node: NodeOption,
    /// The keys of a fault rule, as in: effect=lose card=1
    #[arg(required = true, value_name = "KEY=VALUE")]
    rule: Vec<String>,
}

impl Inject {
    pub fn run(&self) -> Result<()> {
        let node = self.node.open()?;
        let rules = FaultRule::parse_all(&self.rule.join(","), &node.topology)?;
        ensure!(!rules.is_empty(), "the rule is empty");
        rules
            .iter()
            .try_for_each(|rule| node.inject(rule))
            .context("cannot hand the rule to the node")
    }
}
