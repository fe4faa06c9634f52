//! Which running node the user means.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use zemock_node::{Name, Node, NodeFile, Variable};

use crate::source;

#[derive(clap::Args, Default)]
pub struct Target {
    /// The node's name [default: $ZEMOCK_NODE]
    #[arg(long, value_name = "NAME")]
    node: Option<Name>,
}

impl Target {
    pub fn is_option(&self) -> bool {
        self.node.is_some()
    }

    pub fn name(&self) -> Result<Option<Name>> {
        Ok(if self.is_option() { self.node.clone() } else { Variable::NODE.parsed()? })
    }

    /// The node that is named, or that this command runs under, or else the only one.
    pub fn open(&self) -> Result<Arc<Node>> {
        let name = self.name()?;
        let file = match NodeFile::inherited().filter(|_| name.is_none()) {
            Some((file, _)) => file,
            None => choose(name.as_ref())?,
        };
        let description = file.description()?;
        let topology = Arc::new(source::parse(&description)?);
        Ok(Node::open(&Arc::new(file), &description.name, &topology)?)
    }
}

fn choose(name: Option<&Name>) -> Result<NodeFile> {
    let mut nodes = zemock_node::running();
    let names = nodes.iter().map(|node| node.name.to_string()).collect::<Vec<_>>().join(", ");
    match (name, nodes.len()) {
        (_, 0) => bail!("no node is running; start one with zemock run"),
        (None, 1) => Ok(nodes.remove(0)),
        (None, _) => bail!("several nodes are running; choose with --node among {names}"),
        (Some(name), _) => (nodes.into_iter().find(|node| node.name == *name))
            .ok_or_else(|| anyhow!("no node is named {name}; choose with --node among {names}")),
    }
}
