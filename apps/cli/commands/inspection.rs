//! `verify` and `inspect`: the commands that read a bundle. Neither runs any of it.

use super::bundles::{describe, title};
use crate::terminal::Terminal;
use anyhow::{Result, anyhow, bail};
use madake_registry::{Fetched, Graph, Link};
use madake_runtime::{Home, explain_question, read_link};
use madake_signing::{Decision, Digest, Pins, PublicKey, SignedManifest, TrustStore};
use serde_json::{Value, json};

pub(super) fn fetch(source: &str, home: &Home) -> Result<Fetched> {
    let link = Link::typed(source)?;
    home.credentials().remember(&link);
    let digest = home.documents().digest_at(&link.url, link.digest)?;
    let fetched = home.cache_for(link.key).peek(&link.url, digest)?;
    home.warn_if_yanked(&fetched);
    Ok(fetched)
}

/// The chain of keys that makes a bundle trusted, or why it is not.
fn judge(signed: &SignedManifest, trust: &TrustStore) -> Result<Vec<String>> {
    match trust.decide(signed).map_err(|why| anyhow!("refused {}: {why}", signed.name()))? {
        Decision::Trusted(approved) => {
            Ok(approved.chain().iter().map(PublicKey::fingerprint).collect())
        }
        Decision::Ask(question) => bail!(
            "{} is intact, but {}; have it signed by a key that you trust, or use `madake trust add`",
            title(signed),
            explain_question(&question)
        ),
    }
}

pub(super) fn verify(source: &str, home: &Home, terminal: &Terminal) -> Result<()> {
    let mut report = json!({});
    let verdict = fetch(&read_link(source), home).and_then(|Fetched { bundle, .. }| {
        report = describe(bundle.signed());
        judge(bundle.signed(), &home.current_trust()?).map(|_| title(bundle.signed()))
    });
    report["ok"] = verdict.is_ok().into();
    report["trusted"] = verdict.is_ok().into();
    if let Err(error) = &verdict {
        report["error"] = format!("{error:#}").into();
    }
    terminal
        .report_lines(report, verdict.iter().map(|title| format!("{title} is intact and trusted")));
    verdict.map(drop)
}

pub(super) fn inspect(source: &str, home: &Home, terminal: &Terminal) -> Result<()> {
    let source = &read_link(source);
    let fetched = fetch(source, home)?;
    let trust = home.current_trust()?;
    let signed = fetched.bundle.signed();
    let mut manifest = signed.manifest().clone();
    if home.credentials().take_all(&mut manifest) {
        terminal.warn("its manifest holds a URL's password, which is not shown; change that password, and pack it again");
    }
    let mut report = describe(signed);
    let mut lines = vec![title(signed)];
    let mut field = |name: &str, text: String| lines.push(format!("{name:12} {text}"));
    field("description", manifest.module.description.clone());
    field("digest", signed.digest().to_string());
    for library in &manifest.libraries {
        let glibc = library.glibc.map(|[major, minor]| format!(", glibc {major}.{minor} or later"));
        field(
            "library",
            format!("{}, interface {}{}", library.target, library.abi, glibc.unwrap_or_default()),
        );
    }
    for service in &manifest.module.offers {
        field("offers", service.clone());
    }
    for path in manifest.files.keys() {
        field("file", path.clone());
    }
    for object in &manifest.objects {
        field("object", format!("{}: {}", object.name, object.module));
        for (name, pin) in &object.pins {
            field("", format!("  {name} at {}", pin.url));
        }
    }
    for key in signed.signers() {
        field("signer", key.fingerprint());
    }
    let mut grants = Vec::new();
    for grant in signed.grants() {
        let terms = &grant.value;
        let from = grant.issuer.fingerprint();
        let to = terms.key.fingerprint();
        field(
            "grant",
            format!(
                "{from} → {to} for {}, depth {}, until {}",
                terms.scope, terms.depth, terms.expires
            ),
        );
        grants.push(json!({ "from": from, "to": to, "scope": terms.scope, "depth": terms.depth, "expires": terms.expires }));
    }
    let chain = judge(signed, &trust);
    field(
        "trust",
        chain
            .as_ref()
            .map_or_else(ToString::to_string, |keys| format!("trusted: {}", keys.join(" → "))),
    );
    report["manifest"] = json!(manifest);
    report["grants"] = grants.into();
    report["trusted"] = chain.is_ok().into();
    report["chain"] = chain.unwrap_or_default().into();

    let graph = home.resolve(Link::typed(source)?.key, &trust, |mut resolver| {
        resolver.add(&fetched, &Pins::new()).and_then(|_| resolver.finish())
    });
    match graph {
        Ok(graph) => {
            report["dependencies"] = tree(&graph, signed.digest(), &mut Vec::new(), 0, &mut lines)
        }
        Err(error) => {
            lines.push(format!("{:12} {error}", "needs"));
            report["dependencies_error"] = error.to_string().into();
        }
    }
    terminal.report_lines(report, lines);
    Ok(())
}

/// Describes the dependencies of `parent`, in JSON and in `lines`. A module that appears twice has its
/// own dependencies shown only the first time.
fn tree(
    graph: &Graph,
    parent: Digest,
    shown: &mut Vec<Digest>,
    depth: usize,
    lines: &mut Vec<String>,
) -> Value {
    if shown.contains(&parent) {
        return json!([]);
    }
    shown.push(parent);
    let children = graph
        .get(parent)
        .into_iter()
        .flat_map(|node| &node.dependencies)
        .filter_map(|digest| graph.get(*digest));
    let describe = |child: &madake_registry::Node| {
        let about = &child.signed.manifest().module;
        let url = child.fetched.as_ref().map(|fetched| fetched.url.as_str());
        lines.push(format!(
            "{:12} {}{} {} ({})",
            "needs",
            "  ".repeat(depth),
            about.name,
            about.version,
            url.unwrap_or("standard")
        ));
        let dependencies = tree(graph, child.signed.digest(), shown, depth + 1, lines);
        json!({ "name": about.name, "version": about.version, "url": url, "dependencies": dependencies })
    };
    children.map(describe).collect()
}
