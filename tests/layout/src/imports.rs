//! Finds which files of a crate name items of which others.
//!
//! A path counts wherever it stands, in macros too, and is followed through `use` declarations to the
//! file that defines the item. Declaring a module is no import, and `#[cfg(test)]` modules are skipped.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Each file, with the files that it imports from and the name of one item that it takes from each.
pub(crate) type ImportGraph = BTreeMap<PathBuf, BTreeMap<PathBuf, String>>;

type ItemPath = Vec<String>;

const ITEM_KEYWORDS: [&str; 7] = ["const", "enum", "fn", "static", "struct", "trait", "type"];

#[derive(Default)]
struct Module {
    file: PathBuf,
    /// What each name that a `use` brings in stands for.
    aliases: BTreeMap<String, ItemPath>,
    /// The names of the items that it defines.
    items: BTreeSet<String>,
    paths: BTreeSet<ItemPath>,
}

#[derive(Default)]
struct Crate {
    modules: BTreeMap<ItemPath, Module>,
}

/// The imports of the crate whose root file is `root`.
pub(crate) fn import_graph(root: &Path) -> ImportGraph {
    let mut parsed = Crate::default();
    parsed.read_file(&[], root, root.parent().unwrap());
    let mut graph = ImportGraph::new();
    for (name, module) in &parsed.modules {
        let imports = graph.entry(module.file.clone()).or_default();
        for path in &module.paths {
            if let Some((defining, item)) = parsed.resolve(name, path) {
                let file = &parsed.modules[&defining].file;
                if *file != module.file {
                    imports.insert(file.clone(), item);
                }
            }
        }
    }
    graph
}

impl Crate {
    /// `folder` is where the files of this module's children are.
    fn read_file(&mut self, name: &[String], file: &Path, folder: &Path) {
        let tokens = std::fs::read_to_string(file).unwrap().parse().unwrap();
        self.read_module(name, file, folder, tokens);
    }

    fn read_module(&mut self, name: &[String], file: &Path, folder: &Path, tokens: TokenStream) {
        self.modules.entry(name.into()).or_default().file = file.into();
        self.read_tokens(name, folder, tokens);
    }

    fn read_tokens(&mut self, name: &[String], folder: &Path, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut is_skipped = false;
        let mut rest = &tokens[..];
        while let [first, after @ ..] = rest {
            rest = after;
            match (first, after) {
                (TokenTree::Ident(word), [TokenTree::Ident(child), body, after @ ..])
                    if word == "mod" =>
                {
                    if !is_skipped {
                        self.read_child(name, folder, &child.to_string(), body);
                    }
                    is_skipped = false;
                    rest = after;
                }
                (TokenTree::Ident(word), _) if word == "use" => {
                    is_skipped = false;
                    let module = self.modules.get_mut(name).unwrap();
                    for (alias, path) in take_paths(&mut rest, Vec::new()) {
                        module.aliases.insert(alias, path.clone());
                        module.paths.insert(path);
                    }
                }
                (TokenTree::Ident(word), [TokenTree::Ident(item), ..])
                    if ITEM_KEYWORDS.iter().any(|keyword| word == keyword) =>
                {
                    self.modules.get_mut(name).unwrap().items.insert(item.to_string());
                }
                // `$crate::item` is named for whoever calls the macro.
                (TokenTree::Punct(sign), [TokenTree::Ident(_), ..]) if sign.as_char() == '$' => {
                    take_paths(&mut rest, Vec::new());
                }
                (TokenTree::Ident(word), _) if take_separator(&mut rest) => {
                    let paths = take_paths(&mut rest, vec![word.to_string()]);
                    let module = self.modules.get_mut(name).unwrap();
                    module.paths.extend(paths.into_iter().map(|(_, path)| path));
                }
                (TokenTree::Group(group), _) if group.delimiter() == Delimiter::Brace => {
                    is_skipped = false;
                    self.read_tokens(name, folder, group.stream());
                }
                (TokenTree::Group(group), _) => {
                    let text = group.to_string().replace(' ', "");
                    // A file that `#[path]` names belongs to another crate.
                    is_skipped |= text == "[cfg(test)]" || text.starts_with("[path=");
                    self.read_tokens(name, folder, group.stream());
                }
                _ => {}
            }
        }
    }

    fn read_child(&mut self, parent: &[String], folder: &Path, child: &str, body: &TokenTree) {
        let name = [parent, &[child.into()]].concat();
        let folder = folder.join(child);
        if let TokenTree::Group(inline) = body {
            let file = self.modules[parent].file.clone();
            self.read_module(&name, &file, &folder, inline.stream());
        } else if folder.join("mod.rs").exists() {
            self.read_file(&name, &folder.join("mod.rs"), &folder);
        } else {
            self.read_file(&name, &folder.with_extension("rs"), &folder);
        }
    }

    fn has_child(&self, module: &[String], name: &str) -> bool {
        self.modules.contains_key(&[module, &[name.into()]].concat())
    }

    /// The module that defines what `path` names in the module `from`, and the item's name. There is
    /// none for an item of another crate, or for a path that ends at a module.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<(ItemPath, String)> {
        let mut module = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => module.clear(),
                "self" => {}
                "super" => drop(module.pop()),
                _ if self.has_child(&module, segment) => module.push(segment.clone()),
                "*" => return Some((module, segment.clone())),
                _ => return self.resolve_name(module, &path[index..], index > 0),
            }
        }
        None
    }

    /// Goes on with a `path` whose first name is no child of `module`. A name that no `use` explains is
    /// defined in the module, if the path led there, and is otherwise another crate or a local item.
    fn resolve_name(
        &self,
        module: ItemPath,
        path: &[String],
        is_qualified: bool,
    ) -> Option<(ItemPath, String)> {
        let scope = &self.modules[&module];
        if let Some(target) = scope.aliases.get(&path[0]) {
            let is_other_crate = target[0] == path[0];
            return if is_other_crate {
                None
            } else {
                self.resolve(&module, &[target, &path[1..]].concat())
            };
        }
        if scope.items.contains(&path[0]) {
            return is_qualified.then(|| (module, path[0].clone()));
        }
        let globs = scope.paths.iter().filter(|glob| glob.last().is_some_and(|last| last == "*"));
        let is_own = |first: &String| {
            ["crate", "self", "super"].contains(&first.as_str()) || self.has_child(&module, first)
        };
        let globs = globs.filter(|glob| is_own(&glob[0]));
        for (source, _) in globs.filter_map(|glob| self.resolve(&module, glob)) {
            if self.has_child(&source, &path[0])
                || self.modules[&source].aliases.contains_key(&path[0])
            {
                return self.resolve(&source, path);
            }
        }
        is_qualified.then(|| (module, path[0].clone()))
    }
}

/// Takes a leading `::` from `tokens`, if there is one.
fn take_separator(tokens: &mut &[TokenTree]) -> bool {
    match tokens {
        [TokenTree::Punct(a), TokenTree::Punct(b), rest @ ..]
            if [a.as_char(), b.as_char()] == [':'; 2] =>
        {
            *tokens = rest;
            true
        }
        _ => false,
    }
}

/// Takes a path or a tree of paths from `tokens`. It gives each whole path, with the name that a `use`
/// would give it.
fn take_paths(tokens: &mut &[TokenTree], mut path: ItemPath) -> Vec<(String, ItemPath)> {
    match tokens.split_off_first() {
        Some(TokenTree::Group(group)) => {
            let branches: Vec<_> = group.stream().into_iter().collect();
            let branches = branches.split(|token| token.to_string() == ",");
            let branches = branches.filter(|branch| !branch.is_empty());
            return branches.flat_map(|mut branch| take_paths(&mut branch, path.clone())).collect();
        }
        Some(segment) if segment.to_string() != "self" || path.is_empty() => {
            path.push(segment.to_string())
        }
        _ => {}
    }
    if take_separator(tokens) {
        return take_paths(tokens, path);
    }
    let name = match tokens {
        [TokenTree::Ident(word), alias, ..] if word == "as" => alias.to_string(),
        _ => path.last().cloned().unwrap_or_default(),
    };
    vec![(name, path)]
}
