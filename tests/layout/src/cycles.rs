//! Finds cycles in the imports between files.

use crate::imports::{ImportGraph, import_graph};
use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

/// A shortest cycle through each file that is on one, as text: `a.rs -[Item]-> b.rs -[Other]-> a.rs`.
pub(crate) fn describe_cycles(root: &Path) -> Vec<String> {
    let graph = import_graph(root);
    let name =
        |file: &PathBuf| file.strip_prefix(root.parent().unwrap()).unwrap().display().to_string();
    let mut described = Vec::new();
    let mut covered = BTreeSet::new();
    for file in graph.keys() {
        if let Some(cycle) = shortest_cycle(&graph, file).filter(|_| !covered.contains(file)) {
            let steps = cycle.windows(2);
            let steps =
                steps.map(|pair| format!(" -[{}]-> {}", graph[pair[0]][pair[1]], name(pair[1])));
            described.push(name(file) + &steps.collect::<String>());
            covered.extend(cycle);
        }
    }
    described
}

fn shortest_cycle<'a>(graph: &'a ImportGraph, start: &'a PathBuf) -> Option<Vec<&'a PathBuf>> {
    let mut routes = VecDeque::from([vec![start]]);
    let mut seen = BTreeSet::new();
    while let Some(route) = routes.pop_front() {
        for next in graph[*route.last()?].keys().filter(|next| seen.insert(*next)) {
            let longer = [&route[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            routes.push_back(longer);
        }
    }
    None
}

fn cycles_in(files: &[(&str, &str)]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, source) in files {
        std::fs::write(folder.path().join(name), source).unwrap();
    }
    describe_cycles(&folder.path().join("lib.rs"))
}

#[test]
fn a_cycle_is_found_through_re_exports_aliases_and_macros() {
    let cycles = cycles_in(&[
        ("lib.rs", "mod a; mod b; mod c; pub use b::B as Renamed;"),
        ("a.rs", "use crate::{Renamed}; pub struct A;"),
        ("b.rs", "use crate::c::{self}; pub struct B; fn f() { println!(\"{}\", c::C); }"),
        ("c.rs", "pub const C: usize = size_of::<super::a::A>();"),
    ]);
    assert_eq!(cycles, ["a.rs -[B]-> b.rs -[C]-> c.rs -[A]-> a.rs"]);
}

#[test]
fn a_parent_and_its_child_may_not_import_each_other() {
    let parent = ("lib.rs", "mod a; use a::A; struct Root;");
    assert_eq!(cycles_in(&[parent, ("a.rs", "use super::*; pub struct A;")]).len(), 1);
    let only_in_tests = "pub struct A; #[cfg(test)] mod tests { use crate::Root; }";
    assert!(cycles_in(&[parent, ("a.rs", only_in_tests)]).is_empty());
}
