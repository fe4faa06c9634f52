//! Starts or joins the node that a program is to run on, and leads the program to it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use zemock_config::{Config, Variable};
use zemock_node::{MAX_PROCESSES, Node, NodeName};
use zemock_os::InheritedFile;
use zemock_report::{Record, RuleHistory};
use zemock_topology::{Description, FaultRule};

use crate::console::say;
use crate::shown_tree::ShownTree;
use crate::topology_option::SharedTopology;
use crate::{environment, library, sycl_runtime};

/// A node that this command keeps running for its program.
pub struct RunNode {
    pub node: Arc<Node>,
    /// Where the program finds the node. This also names the command in the journal.
    pub inherited: Option<InheritedFile>,
    /// Its cards in `/sys` and `/dev`, unless that is turned off.
    pub tree: Option<ShownTree>,
    /// None for a preset.
    pub topology_file: Option<PathBuf>,
    /// The texts of this command's fault rules.
    rules: Vec<String>,
}

/// What a command learns as it leaves its node.
pub struct RunEnd {
    /// Whether no other command is left on the node.
    pub is_last: bool,
    /// A message for each fault rule that never fired.
    pub never_fired: Vec<String>,
}

impl RunNode {
    /// A node of virtual cards. If it has a name and is running, it also provides the default topology.
    pub fn start(config: &Config, command: &mut Command) -> Result<Self> {
        let running = match (&config.node, &config.topology) {
            (Some(name), None) => {
                zemock_node::running_nodes().into_iter().find(|it| it.name == *name)
            }
            _ => None,
        };
        let topology = match running {
            Some(node) => SharedTopology::parse(node.description()?)?,
            None => SharedTopology::load(config.topology_or_default())?,
        };
        command.env(Variable::TOPOLOGY, &topology.name).envs(environment::for_mpi());
        command.envs(environment::for_sycl());
        Self::open(config, topology, command)
    }

    /// A run on real cards has a node too, for its journal and its fault rules.
    pub fn start_for_hardware(config: &Config, command: &mut Command) -> Result<Self> {
        Self::open(config, SharedTopology::parse(Description::of_hardware())?, command)
    }

    fn open(config: &Config, shared: SharedTopology, command: &mut Command) -> Result<Self> {
        let (description, topology) = (&shared.description, &Arc::new(shared.topology));
        let given_rules = FaultRule::parse_all(&config.fault, topology)?;
        // Most programs never look at the tree, so the run goes on if there can be none.
        let tree =
            config.sysfs.then(|| ShownTree::start(topology, &shared.name, command)).transpose();
        let tree = tree.unwrap_or_else(|why| {
            say(format_args!("/sys and /dev show no virtual cards: {why:#}"));
            None
        });
        let stub = if tree.is_some() { &library::STUB_WITH_SYSFS } else { &library::STUB };
        command.envs(environment::for_library(stub)?);
        let search_path = sycl_runtime::search_path_for(command);
        command.envs(search_path);

        let node = match &config.node {
            Some(name) => Node::named(name, description, topology)?,
            None => {
                let name = NodeName::for_this_process("run");
                Node::create(name, description, topology, MAX_PROCESSES)?
            }
        };
        node.command_starts()?;
        let inherited = node.file.pass_to(command)?;
        command.envs(inherited.map(|file| (Variable::INTERNAL_NODE, file.to_string())));

        let mut rules = Vec::new();
        for rule in topology.faults.iter().chain(&given_rules) {
            node.journal().append(&Record::RuleAcquired(rule.text.clone()))?;
            rules.push(rule.text.clone());
            if rule.trigger.is_none() {
                node.apply_once(rule)?;
            }
        }
        let topology_file = Some(PathBuf::from(shared.name)).filter(|path| path.is_absolute());
        Ok(Self { node, inherited, tree, topology_file, rules })
    }

    /// Called once the program has ended.
    pub fn leave(&self) -> Result<RunEnd> {
        let journal = self.node.journal();
        for rule in &self.rules {
            journal.append(&Record::RuleReleased(rule.clone()))?;
        }
        let is_last = self.node.command_ends();
        let never_fired = RuleHistory::new(&journal.read()?).never_fired(&self.rules, is_last);
        Ok(RunEnd { is_last, never_fired })
    }
}
