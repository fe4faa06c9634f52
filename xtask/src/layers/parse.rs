//! Reads a crate into a tree of modules, each with the names it declares and the paths it mentions.

use std::collections::HashSet;
use std::fs;
use std::ops::Index;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Item, UseTree, Visibility};

/// The keywords before the name of an item that a macro declares.
const ITEM_KEYWORDS: [&str; 7] = ["struct", "enum", "fn", "const", "static", "type", "trait"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModuleId(usize);

pub struct ModuleTree(Vec<Module>);

#[derive(Default)]
pub struct Module {
    pub name: String,
    pub parent: Option<ModuleId>,
    pub file: PathBuf,
    pub declarations: Vec<Declaration>,
    pub references: Vec<Reference>,
    /// Variables and parameters, which hide whatever a glob brings in under the same name.
    pub locals: HashSet<String>,
}

pub struct Declaration {
    /// `*` for a glob.
    pub name: String,
    /// Whether it has any kind of `pub`.
    pub is_public: bool,
    pub kind: DeclarationKind,
}

pub enum DeclarationKind {
    Module(ModuleId),
    Import(Vec<String>),
    Macro,
    Other,
}

/// A path as it is written in a `use` item, in code or in a macro's body.
pub struct Reference {
    pub path: Vec<String>,
    pub line: usize,
    pub is_macro_call: bool,
}

impl ModuleTree {
    pub const ROOT: ModuleId = ModuleId(0);

    /// `crate_root` is a `lib.rs` or `main.rs`, relative to `workspace`.
    pub fn read(workspace: &Path, crate_root: &Path) -> Result<Self> {
        let mut tree = Self(Vec::new());
        let root = Module { name: "crate".into(), file: crate_root.into(), ..Module::default() };
        let folder = crate_root.parent().context("a crate's root has a folder")?;
        tree.add(workspace, root, folder, &parse_file(&workspace.join(crate_root))?)?;
        Ok(tree)
    }

    pub fn ids(&self) -> impl Iterator<Item = ModuleId> + use<> {
        (0..self.0.len()).map(ModuleId)
    }

    /// The module, its parent, and so on up to the root.
    pub fn ancestors(&self, id: ModuleId) -> impl Iterator<Item = ModuleId> {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    /// Adds a module and its descendants, whose files are in `folder`.
    fn add(
        &mut self,
        workspace: &Path,
        mut module: Module,
        folder: &Path,
        items: &[Item],
    ) -> Result<ModuleId> {
        let id = ModuleId(self.0.len());
        for item in items {
            module.declare_item(item);
            module.visit_item(item);
        }
        self.0.push(module);

        for item in items {
            let Item::Mod(item) = item else { continue };
            let name = item.ident.to_string();
            let folder = folder.join(&name);
            let (file, items) = match &item.content {
                Some((_, items)) => (self[id].file.clone(), items.clone()),
                None => {
                    let flat = folder.with_extension("rs");
                    let is_flat = workspace.join(&flat).is_file();
                    let file = match path_attribute(&item.attrs) {
                        Some(path) => self[id].file.with_file_name(path),
                        None if is_flat => flat,
                        None => folder.join("mod.rs"),
                    };
                    let items = parse_file(&workspace.join(&file))?;
                    (file, items)
                }
            };
            let child = Module { name: name.clone(), parent: Some(id), file, ..Module::default() };
            let child = self.add(workspace, child, &folder, &items)?;
            self.0[id.0].declare(name, &item.vis, DeclarationKind::Module(child));
        }
        Ok(id)
    }
}

impl Index<ModuleId> for ModuleTree {
    type Output = Module;

    fn index(&self, id: ModuleId) -> &Module {
        &self.0[id.0]
    }
}

/// The value of `#[path = "..."]`.
fn path_attribute(attributes: &[syn::Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|it| it.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

fn parse_file(path: &Path) -> Result<Vec<Item>> {
    let context = || format!("cannot read {}", path.display());
    let text = fs::read_to_string(path).with_context(context)?;
    Ok(syn::parse_file(&text).with_context(context)?.items)
}

impl Module {
    fn declare(&mut self, name: String, visibility: &Visibility, kind: DeclarationKind) {
        let is_public = !matches!(visibility, Visibility::Inherited);
        self.declarations.push(Declaration { name, is_public, kind });
    }

    fn declare_item(&mut self, item: &Item) {
        let (name, visibility) = match item {
            Item::Const(item) => (&item.ident, &item.vis),
            Item::Enum(item) => (&item.ident, &item.vis),
            Item::Fn(item) => (&item.sig.ident, &item.vis),
            Item::Static(item) => (&item.ident, &item.vis),
            Item::Struct(item) => (&item.ident, &item.vis),
            Item::Trait(item) => (&item.ident, &item.vis),
            Item::Type(item) => (&item.ident, &item.vis),
            Item::Union(item) => (&item.ident, &item.vis),
            Item::Macro(item) => return self.declare_macro_item(item),
            _ => return,
        };
        self.declare(name.to_string(), visibility, DeclarationKind::Other);
    }

    /// A `macro_rules!`, or the items that are spelled out in a macro's arguments.
    fn declare_macro_item(&mut self, item: &syn::ItemMacro) {
        if let Some(name) = &item.ident {
            return self.declare(name.to_string(), &Visibility::Inherited, DeclarationKind::Macro);
        }
        let words: Vec<_> = item.mac.tokens.clone().into_iter().map(|it| it.to_string()).collect();
        for pair in words.windows(2).filter(|pair| ITEM_KEYWORDS.contains(&pair[0].as_str())) {
            let public = Visibility::Public(Default::default());
            self.declare(pair[1].clone(), &public, DeclarationKind::Other);
        }
    }

    fn add_imports(&mut self, mut path: Vec<String>, tree: &UseTree, visibility: &Visibility) {
        let (last, name, span) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_imports(path, &step.tree, visibility);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_imports(path.clone(), tree, visibility);
                }
                return;
            }
            UseTree::Name(leaf) => (Some(&leaf.ident), None, leaf.ident.span()),
            UseTree::Rename(leaf) => {
                (Some(&leaf.ident), Some(leaf.rename.to_string()), leaf.ident.span())
            }
            UseTree::Glob(glob) => (None, Some("*".into()), glob.star_token.span),
        };
        path.extend(last.filter(|&last| last != "self").map(Ident::to_string));
        let name = name.or(path.last().cloned()).unwrap_or_default();
        self.declare(name, visibility, DeclarationKind::Import(path.clone()));
        self.references.push(Reference { path, line: span.start().line, is_macro_call: false });
    }

    fn add_reference(&mut self, path: &[&Ident], is_macro_call: bool) {
        let line = path[0].span().start().line;
        let path = path.iter().map(ToString::to_string).collect();
        self.references.push(Reference { path, line, is_macro_call });
    }

    /// A macro's body has no known syntax, so each run of names joined by `::` counts as a path.
    fn scan_tokens(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let is_mark = |index: usize, mark: char| matches!(tokens.get(index), Some(TokenTree::Punct(it)) if it.as_char() == mark);
        let mut next = 0;
        while let Some(token) = tokens.get(next) {
            let previous = next.wrapping_sub(1);
            next += 1;
            match token {
                TokenTree::Group(group) => self.scan_tokens(group.stream()),
                TokenTree::Ident(first) => {
                    let mut path = vec![first];
                    while is_mark(next, ':')
                        && is_mark(next + 1, ':')
                        && let Some(TokenTree::Ident(name)) = tokens.get(next + 2)
                    {
                        path.push(name);
                        next += 3;
                    }
                    let is_member = path.len() == 1 && is_mark(previous, '.');
                    let is_label = is_mark(next, ':') && !is_mark(next + 1, ':');
                    let is_metavariable = is_mark(previous, '$') && first != "crate";
                    if !is_member && !is_label && !is_metavariable {
                        self.add_reference(&path, is_mark(next, '!') && !is_mark(next + 1, '='));
                    }
                }
                _ => {}
            }
        }
    }
}

fn segments(path: &syn::Path) -> Vec<&Ident> {
    path.segments.iter().map(|segment| &segment.ident).collect()
}

impl Visit<'_> for Module {
    /// [`ModuleTree::add`] makes a module of its own for it.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_attribute(&mut self, _: &syn::Attribute) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_imports(Vec::new(), &item.tree, &item.vis);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.add_reference(&segments(path), false);
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_reference(&segments(&call.path), true);
        self.scan_tokens(call.tokens.clone());
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.locals.insert(pattern.ident.to_string());
        visit::visit_pat_ident(self, pattern);
    }
}
