//! The option `--node`, and opening the running node that it names.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use zemock_config::Variables;
use zemock_node::{Node, NodeFile, NodeName};

use crate::topology_option;

#[derive(clap::Args, Default)]
pub struct NodeOption {
    /// The node's name [default: $ZEMOCK_NODE]
    #[arg(long, value_name = "NAME")]
    pub node: Option<NodeName>,
}

impl NodeOption {
    /// The node that is named, or that this command runs under, or else the only one.
    pub fn open(&self) -> Result<Arc<Node>> {
        let variables = Variables::from_environment();
        let name = match &self.node {
            Some(name) => Some(name.clone()),
            None => variables.node_name()?,
        };
        let inherited = variables.run_node().filter(|_| name.is_none());
        let file = match inherited.and_then(NodeFile::open_inherited) {
            Some(file) => file,
            None => choose(name.as_ref())?,
        };
        let description = file.description()?;
        let topology = Arc::new(topology_option::parse(&description)?);
        Ok(Node::open(&Arc::new(file), &description.name, &topology)?)
    }
}

fn choose(name: Option<&NodeName>) -> Result<NodeFile> {
    let mut nodes = zemock_node::running_nodes();
    let names = nodes.iter().map(|node| node.name.to_string()).collect::<Vec<_>>().join(", ");
    match (name, nodes.len()) {
        (_, 0) => bail!("no node is running; start one with zemock run"),
        (None, 1) => Ok(nodes.remove(0)),
        (None, _) => bail!("several nodes are running; choose with --node among {names}"),
        (Some(name), _) => (nodes.into_iter().find(|node| node.name == *name))
            .ok_or_else(|| anyhow!("no node is named {name}; choose with --node among {names}")),
    }
}
