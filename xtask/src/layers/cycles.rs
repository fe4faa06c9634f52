//! Builds the graph of dependencies between sibling modules, and finds its cycles.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use super::parse::{ModuleId, ModuleTree, Reference};
use super::resolve::{Resolver, is_prelude};

/// A dependency between two siblings, with the first reference that causes it.
#[derive(Clone, Copy)]
pub struct Edge<'a> {
    pub from: ModuleId,
    pub to: ModuleId,
    pub file: &'a Path,
    pub reference: &'a Reference,
}

/// A shortest cycle through each module that is on one, unless an earlier cycle has shown it.
pub fn find(tree: &ModuleTree) -> Vec<Vec<Edge<'_>>> {
    let edges = edges(tree);
    let (mut cycles, mut shown) = (Vec::new(), BTreeSet::new());
    for module in tree.ids() {
        if !shown.contains(&module)
            && let Some(cycle) = shortest_cycle(&edges, module)
        {
            shown.extend(cycle.iter().map(|edge| edge.from));
            cycles.push(cycle);
        }
    }
    cycles
}

fn edges(tree: &ModuleTree) -> Vec<Edge<'_>> {
    let mut edges = BTreeMap::new();
    for user in tree.ids().filter(|&module| !is_prelude(tree, module)) {
        let mut resolver = Resolver::new(tree, user);
        for reference in &tree[user].references {
            if let Some(used) = resolver.dependency(reference)
                && let Some((from, to)) = sibling_ancestors(tree, user, used)
            {
                let file = &tree[user].file;
                edges.entry((from, to)).or_insert(Edge { from, to, file, reference });
            }
        }
    }
    edges.into_values().collect()
}

/// The siblings that hold the two modules. None if one of them holds the other.
fn sibling_ancestors(
    tree: &ModuleTree,
    one: ModuleId,
    other: ModuleId,
) -> Option<(ModuleId, ModuleId)> {
    let from_root = |module| tree.ancestors(module).collect::<Vec<_>>().into_iter().rev();
    from_root(one).zip(from_root(other)).find(|(one, other)| one != other)
}

/// A breadth-first search from `start` back to it.
fn shortest_cycle<'a>(edges: &[Edge<'a>], start: ModuleId) -> Option<Vec<Edge<'a>>> {
    let mut visited = BTreeSet::new();
    let mut queue = VecDeque::from([(start, Vec::new())]);
    while let Some((module, route)) = queue.pop_front() {
        for &edge in edges.iter().filter(|edge| edge.from == module) {
            let route = [&route[..], &[edge]].concat();
            if edge.to == start {
                return Some(route);
            }
            if visited.insert(edge.to) {
                queue.push_back((edge.to, route));
            }
        }
    }
    None
}
