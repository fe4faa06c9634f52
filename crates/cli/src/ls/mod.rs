//! `zemock ls`.

mod json;
mod tree;

use crate::source::Source;
use anyhow::Result;
use zemock_topology::{Environment, Topology, View};

/// A node, and what this environment sees of it.
struct Listing {
    name: String,
    topology: Topology,
    environment: Environment,
    view: View,
}

pub fn describe(source: &Source, as_json: bool) -> Result<String> {
    let topology = source.load()?;
    let environment = Environment::from(|name| std::env::var_os(name));
    let view = View::new(&topology, &environment);
    let listing =
        Listing { name: source.name().to_string_lossy().into_owned(), topology, environment, view };
    Ok(if as_json { format!("{:#}\n", json::document(&listing)) } else { tree::draw(&listing) })
}
