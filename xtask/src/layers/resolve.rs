//! Finds the module that a path depends on.
//!
//! An ancestor of the path's user, and any module named `prelude`, only passes names on. So their
//! re-exports and globs are followed. Any other module answers for all that it exports.

use super::parse::{Declaration, DeclarationKind, ModuleId, ModuleTree, Reference};

/// Where a path, or its start, leads.
#[derive(Clone, Copy)]
enum Target {
    Module(ModuleId),
    ItemOf(ModuleId),
}

pub struct Resolver<'a> {
    tree: &'a ModuleTree,
    /// The module whose paths are resolved.
    user: ModuleId,
    /// The lookups that are under way, since globs may import each other.
    pending: Vec<(ModuleId, &'a str)>,
}

pub fn is_prelude(tree: &ModuleTree, module: ModuleId) -> bool {
    tree[module].name == "prelude"
}

impl<'a> Resolver<'a> {
    pub fn new(tree: &'a ModuleTree, user: ModuleId) -> Self {
        Self { tree, user, pending: Vec::new() }
    }

    /// None for a local name, or one from another crate.
    pub fn dependency(&mut self, reference: &'a Reference) -> Option<ModuleId> {
        match &reference.path[..] {
            [name] if reference.is_macro_call => self.macro_definition(name),
            // `use` has its own reference, so a lone name matters only if a glob brings it in.
            [name] if self.tree[self.user].locals.contains(name) => None,
            path => {
                let (Target::Module(module) | Target::ItemOf(module)) =
                    self.resolve(self.user, path)?;
                Some(module).filter(|&module| !is_prelude(self.tree, module))
            }
        }
    }

    /// `macro_rules!` needs no import, so the whole crate is searched, the user's ancestors first.
    fn macro_definition(&self, name: &str) -> Option<ModuleId> {
        let is_it = |it: &Declaration| it.name == name && matches!(it.kind, DeclarationKind::Macro);
        let mut modules = self.tree.ancestors(self.user).chain(self.tree.ids());
        modules.find(|&module| self.tree[module].declarations.iter().any(is_it))
    }

    fn resolve(&mut self, start: ModuleId, path: &'a [String]) -> Option<Target> {
        let mut target = Target::Module(start);
        for (index, segment) in path.iter().enumerate() {
            let Target::Module(module) = target else { break };
            target = match segment.as_str() {
                "crate" => Target::Module(ModuleTree::ROOT),
                "super" => Target::Module(self.tree[module].parent?),
                "self" => target,
                name => match self.look_up(module, name, true) {
                    Some(target) => target,
                    // A macro may have declared it.
                    None if index > 0 && !self.passes_names_on(module) => Target::ItemOf(module),
                    None => return None,
                },
            };
        }
        Some(target)
    }

    fn passes_names_on(&self, module: ModuleId) -> bool {
        is_prelude(self.tree, module) || self.tree.ancestors(self.user).any(|it| it == module)
    }

    fn look_up(&mut self, module: ModuleId, name: &'a str, sees_private: bool) -> Option<Target> {
        if self.pending.contains(&(module, name)) {
            return None;
        }
        self.pending.push((module, name));
        let target = self.search_declarations(module, name, sees_private);
        self.pending.pop();
        match target? {
            Target::ItemOf(_) if !self.passes_names_on(module) => Some(Target::ItemOf(module)),
            target => Some(target),
        }
    }

    fn search_declarations(
        &mut self,
        module: ModuleId,
        name: &'a str,
        sees_private: bool,
    ) -> Option<Target> {
        let tree = self.tree;
        let visible = || tree[module].declarations.iter().filter(|it| sees_private || it.is_public);
        // A function may have the name of its module, and a path's start means the module.
        let is_module = |it: &&Declaration| matches!(it.kind, DeclarationKind::Module(_));
        let named = || visible().filter(|it| it.name == name);
        if let Some(declaration) = named().find(is_module).or(named().next()) {
            return match &declaration.kind {
                DeclarationKind::Module(child) => Some(Target::Module(*child)),
                DeclarationKind::Import(path) => self.resolve(module, path),
                DeclarationKind::Macro | DeclarationKind::Other => Some(Target::ItemOf(module)),
            };
        }
        visible().filter(|it| it.name == "*").find_map(|glob| {
            let DeclarationKind::Import(path) = &glob.kind else { return None };
            let Target::Module(source) = self.resolve(module, path)? else { return None };
            self.look_up(source, name, tree.ancestors(module).any(|it| it == source))
        })
    }
}
