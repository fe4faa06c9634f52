//! Why a process cannot open or join a node.

use std::io;

use crate::name::NodeName;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("node {name} runs {theirs}, whose cards are not those of {ours}")]
    OtherCards { name: NodeName, theirs: String, ours: String },
    #[error("node {0} was started by another version of zemock")]
    OtherVersion(NodeName),
    #[error("node {0} has its limit of {1} processes")]
    Full(NodeName, usize),
    #[error("cannot set up the node's state: {0}")]
    Io(#[from] io::Error),
}
