//! The options of `zemock run` that say which node to start or join.

use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use zemock_node::{Descriptor, MAX_PROCESSES, Name, Node, NodeFile, Variable};
use zemock_report::{Record, Rules};
use zemock_topology::{Description, FaultRule, Topology};

use crate::source::{self, Source};
use crate::target::Target;
use crate::variables;

#[derive(clap::Args)]
pub struct NodeOptions {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    target: Target,
    /// A fault rule, as in call=zeMemAllocDevice,nth=3,result=OUT_OF_DEVICE_MEMORY; may be repeated
    #[arg(long, value_name = "RULE")]
    fault: Vec<String>,
}

/// A command's time on a node.
pub struct Stay {
    pub node: Arc<Node>,
    /// The way by which the program reaches the node, and names this command in the journal.
    pub descriptor: Option<Descriptor>,
    rules: Vec<String>,
}

impl From<Source> for NodeOptions {
    fn from(source: Source) -> Self {
        Self { source, target: Target::default(), fault: Vec::new() }
    }
}

impl NodeOptions {
    /// Starts or joins the node, and gives `command` the variables that lead to it.
    pub fn start(&self, command: &mut Command) -> Result<Stay> {
        let name = self.target.name()?;
        let has_the_name = |node: &NodeFile| Some(&node.name) == name.as_ref();
        let may_adopt = name.is_some() && self.source.given().is_none();
        let running = may_adopt.then(zemock_node::running).into_iter().flatten().find(has_the_name);
        let (source, description, topology) = match running {
            Some(node) => {
                let description = node.description()?;
                (description.name.clone().into(), description.clone(), source::parse(&description)?)
            }
            None => self.source.for_children()?,
        };
        command.env(Variable::TOPOLOGY, source);
        self.open(command, name, &description, topology)
    }

    /// The first option that was given and needs virtual cards.
    pub fn virtual_only(&self) -> Option<&'static str> {
        self.source
            .is_option()
            .then_some("--topology")
            .or(self.target.is_option().then_some("--node"))
    }

    /// A run on real cards has a node too, for its fault rules.
    pub fn start_real(&self, command: &mut Command) -> Result<Stay> {
        let description = Description::of_hardware();
        self.open(command, None, &description, source::parse(&description)?)
    }

    fn open(
        &self,
        command: &mut Command,
        name: Option<Name>,
        description: &Description,
        topology: Topology,
    ) -> Result<Stay> {
        let topology = &Arc::new(topology);
        let faults = Some(self.fault.join(";")).filter(|rules| !rules.is_empty());
        let faults = faults.or_else(|| Variable::FAULT.text());
        let rules = FaultRule::parse_all(faults.as_deref().unwrap_or_default(), topology)?;
        command
            .envs(variables::for_library()?)
            .envs(faults.map(|faults| (Variable::FAULT, faults)));

        let node = match &name {
            Some(name) => Node::named(name, description, topology)?,
            None => Node::create(Name::of_this("run"), description, topology, MAX_PROCESSES)?,
        };
        node.command_starts()?;
        let mut stay =
            Stay { node: node.clone(), descriptor: node.file.pass_to(command)?, rules: Vec::new() };
        for rule in topology.faults.iter().chain(&rules) {
            node.journal().append(&Record::Held(rule.text.clone()))?;
            stay.rules.push(rule.text.clone());
            if rule.trigger.is_none() {
                node.apply_once(rule)?;
            }
        }
        command.envs(name.map(|name| (Variable::NODE, name.to_string())));
        Ok(stay)
    }
}

impl Stay {
    /// Says whether this was the last command on the node, and which rules never fired.
    pub fn end(self) -> Result<(bool, Vec<String>)> {
        let journal = self.node.journal();
        self.rules.iter().try_for_each(|rule| journal.append(&Record::Released(rule.clone())))?;
        let is_last = self.node.command_ends();
        Ok((is_last, Rules::new(&journal.read()?).idle(&self.rules, is_last)))
    }
}
