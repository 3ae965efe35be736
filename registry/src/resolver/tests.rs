//! Tests of pinning a session's dependencies, against a registry folder and a mock server.

use super::*;
use crate::testing::{draft, key, serve_http};
use crate::{Registry, read_project};
use std::{fs, path::Path, sync::mpsc};

/// Pins a session whose project is in `folder`. `rest` is its `madake.toml` after `[module]`.
fn pin(folder: &Path, rest: &str) -> Result<Manifest, Box<ResolveError>> {
    let resolver = Resolver {
        graph: Graph::default(),
        standard: &[],
        cache: &Cache::new(folder.join("cache/bundles")),
        documents: &DocumentCache::new(folder.join("documents")),
        trust: &TrustStore::default(),
        fallback: &|_| None,
    };
    let project = format!("[module]\nname = 'a/session'\nversion = '1.0.0'\n{rest}");
    let mut session = Draft::new(read_project(&project).unwrap().0);
    resolver.pin(&mut session, &Url::from_directory_path(folder).unwrap())?;
    Ok(session.manifest)
}

/// Publishes version 1.0.0 of each named module to a registry in `folder/registry`.
fn publish(folder: &Path, names: &[&str]) {
    let registry = Registry { folder: folder.join("registry"), key: key(folder, "key") };
    for name in names {
        let bundle = draft(name).write(&folder.join(name), Some(&registry.key)).unwrap();
        registry.publish(&bundle).unwrap();
    }
}

#[test]
fn many_objects_ask_once_for_each_module_and_for_their_index() {
    let folder = tempfile::tempdir().unwrap();
    let (ask, asked) = mpsc::channel();
    publish(folder.path(), &["a/m0", "a/m1"]);
    let registry = folder.path().join("registry");
    let url = serve_http(move |path| {
        ask.send(path.to_owned()).unwrap();
        ("200 OK".into(), fs::read(registry.join(path)).unwrap())
    });
    let object = |nth: u32| {
        format!("[[objects]]\nname = '{nth}'\nmodule = 'a/m{}'\nfrom.registry = '{url}'\n", nth % 2)
    };
    let session = pin(folder.path(), &(0..10).map(object).collect::<String>()).unwrap();
    assert!(session.objects.iter().all(|object| object.pins.keys().eq([&object.module])));
    assert_eq!(Vec::from_iter(asked.try_iter()), ["index.txt", "a/m0/1.0.0.bar", "a/m1/1.0.0.bar"]);
}

#[test]
fn a_pin_has_the_url_that_was_named_and_not_where_that_led() {
    let folder = tempfile::tempdir().unwrap();
    draft("a/b").write(&folder.path().join("b.bar"), None).unwrap();
    let bundle = fs::read(folder.path().join("b.bar")).unwrap();
    let url = serve_http(move |path| match path {
        "b.bar" => ("302 Found\r\nLocation: /blob?expires=soon".into(), Vec::new()),
        _ => ("200 OK".into(), bundle.clone()),
    });
    let session = pin(folder.path(), &format!("[dependencies]\n'a/b'.url = '{url}b.bar'")).unwrap();
    assert_eq!(session.pins.values().next().unwrap().url, format!("{url}b.bar"));
}

#[test]
fn a_module_may_have_a_thousand_dependencies() {
    let folder = tempfile::tempdir().unwrap();
    publish(folder.path(), &["a/other"]);
    let problem = |count: u32| {
        let line = |nth: u32| format!("'a/m{nth}'.registry = 'registry'\n");
        let rest = format!("[dependencies]\n{}", (0..count).map(line).collect::<String>());
        pin(folder.path(), &rest).unwrap_err().problem
    };
    assert!(matches!(problem(1000), ResolveProblem::Unsolvable(_)), "all are looked for");
    assert!(matches!(problem(1001), ResolveProblem::TooMany(1000)));
}
