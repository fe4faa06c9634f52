//! A graph in the language of Graphviz.

use std::fmt::Write;

use super::{Graph, Node};

impl Graph {
    /// A box for each call. A solid arrow leads to the next call of a list, and a dashed one to a call
    /// of another list that waits for it.
    pub fn to_dot(&self, shows_arguments: bool) -> String {
        let state = self.state.lock();
        let mut text = String::from("digraph \"L0 Graph\" {\n  node [shape=box];\n");
        let mut last_of_branch = vec![None; state.branches.len()];
        // Writing to a string cannot fail.
        for (index, Node { call, branch, waits }) in state.nodes.iter().enumerate() {
            let mut label = call.name().to_owned();
            for (name, value) in shows_arguments.then(|| call.arguments()).into_iter().flatten() {
                let _ = write!(label, "\n{name}: {value}");
            }
            let _ = writeln!(text, "  call{index} [label={label:?}, group=list{branch}];");
            if let Some(earlier) = last_of_branch[*branch].replace(index) {
                let _ = writeln!(text, "  call{earlier} -> call{index};");
            }
            for awaited in waits {
                let _ = writeln!(text, "  call{awaited} -> call{index} [style=dashed];");
            }
        }
        text + "}\n"
    }
}
