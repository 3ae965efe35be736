//! `pack`, `sign` and `update`: the commands that write a bundle.

use super::delegation::read_grants;
use crate::terminal::Terminal;
use crate::{compile::BuildOptions, project};
use anyhow::{Context, Result, ensure};
use madake_files::FileKind;
use madake_registry::{Bundle, Draft, Link};
use madake_runtime::Home;
use madake_runtime::{is_session, session_manifest::is_saved_session};
use madake_signing::{
    Contents, GrantTerms, Library, Manifest, ModuleName, PublicKey, SignedManifest,
};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// What `pack` may overwrite. A saved session is a bundle too, but cannot be packed again from a folder.
const PACKED_BUNDLE: FileKind = FileKind {
    name: "bundle that `pack` has made",
    matches: |path| {
        Bundle::open(path, None).is_ok_and(|bundle| !is_saved_session(bundle.signed().manifest()))
    },
};

#[derive(clap::Args)]
pub(crate) struct PackOptions {
    /// The folder with its madake.toml
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The bundle to write
    #[arg(short, long, value_name = "FILE.bar")]
    output: PathBuf,
    /// Pack it under another name
    #[arg(long, value_name = "OWNER/NAME")]
    name: Option<ModuleName>,
    /// Take in the libraries of this bundle, packed from the same source for other targets
    #[arg(long, value_name = "FILE.bar")]
    merge: Vec<PathBuf>,
    #[command(flatten)]
    build: BuildOptions,
}

pub(super) fn pack(options: PackOptions, home: &Home, terminal: &Terminal) -> Result<()> {
    let PackOptions { folder, output, name, merge, build } = options;
    PACKED_BUNDLE.check(&output)?;
    let mut draft = project::draft(&folder, &build, home)?;
    draft.manifest.module.name = name.unwrap_or(draft.manifest.module.name);
    for path in merge {
        let merged =
            Bundle::open(&path, None).map_err(Into::into).and_then(|other| draft.merge(&other));
        merged.with_context(|| format!("cannot merge {}", path.display()))?;
    }
    let bundle =
        draft.write(&output, None).with_context(|| format!("cannot pack {}", folder.display()))?;
    terminal.report(
        describe(bundle.signed()),
        format!("packed {} into {}", title(bundle.signed()), output.display()),
    );
    Ok(())
}

pub(super) fn sign(
    path: &Path,
    key: Option<&Path>,
    grants: &[PathBuf],
    home: &Home,
    terminal: &Terminal,
) -> Result<()> {
    let failed = || format!("cannot sign {}", path.display());
    let bundle = Bundle::open(path, None).with_context(failed)?;
    let key = home.signer(key)?;
    let grants = read_grants(grants)?;
    ensure!(
        grants.is_empty() || grants.iter().any(|grant| grant.value.key == key.public()),
        "none of the grants is to the key that is signing, {}; check --key and --grant",
        key.public().fingerprint()
    );
    for GrantTerms { scope, expires, .. } in grants.iter().map(|grant| &grant.value) {
        if expires.has_passed() || !scope.covers(bundle.signed().name()) {
            terminal.warn(format!(
                "a grant is only for {scope} until {expires}, so users will be asked; get a new one"
            ));
        }
    }
    let bundle = bundle.sign(path, &key, &grants).with_context(failed)?;
    terminal.report(
        describe(bundle.signed()),
        format!("signed {} with {}", title(bundle.signed()), key.public().fingerprint()),
    );
    Ok(())
}

pub(super) fn update(
    path: &Path,
    version: Option<semver::Version>,
    home: &Home,
    terminal: &Terminal,
) -> Result<()> {
    let old =
        Bundle::open(path, None).with_context(|| format!("cannot update {}", path.display()))?;
    ensure!(
        is_session(old.signed().manifest()),
        "{} is no session, and has no pins",
        old.signed().name()
    );
    let mut draft = Draft::of(&old)?;
    let base = Link::typed(&path.to_string_lossy())?.url;
    home.resolve(None, &home.trust()?, |resolver| {
        resolver.unpack(&old).and_then(|()| resolver.pin(&mut draft, &base))
    })?;
    draft.manifest.module.version = version.unwrap_or(draft.manifest.module.version);

    let pins = |manifest: &Manifest| {
        manifest
            .all_pins()
            .map(|(name, pin)| (name.clone(), pin.url.clone(), pin.digest))
            .collect::<std::collections::BTreeSet<_>>()
    };
    let (before, after) = (pins(old.signed().manifest()), pins(&draft.manifest));
    let moved: Vec<_> = after.difference(&before).collect();
    let mut lines: Vec<_> =
        moved.iter().map(|(name, url, _)| format!("{name} is now {url}")).collect();
    lines.extend((before == after).then(|| "every pin is the newest that fits".into()));
    if draft.manifest != *old.signed().manifest() {
        // No old signature fits the new manifest, and only the user's own can be made again.
        let own = home.existing_key().filter(|key| old.signed().signers().contains(&key.public()));
        draft.grants = old.signed().grants().to_vec();
        draft.write(path, own.as_ref())?;
        if old.signed().signers().len() > usize::from(own.is_some()) {
            terminal
                .warn("other keys' signatures no longer fit, and are gone; have it signed again");
        }
    }
    let moved: Value = moved
        .iter()
        .map(|(name, url, digest)| json!({ "name": name, "url": url, "digest": digest }))
        .collect();
    terminal.report_lines(json!({ "moved": moved, "digest": draft.digest()? }), lines);
    Ok(())
}

pub(super) fn title(signed: &SignedManifest) -> String {
    let manifest = signed.manifest();
    let is_sandboxed = |library: &Library| library.target == Library::SANDBOX;
    let contents = match manifest.contents() {
        Contents::Native if manifest.libraries.iter().any(is_sandboxed) => {
            "native and sandboxed code".into()
        }
        contents => contents.to_string(),
    };
    format!("{} {} ({contents})", signed.name(), manifest.module.version)
}

pub(super) fn describe(signed: &SignedManifest) -> Value {
    json!({
        "name": signed.name(),
        "version": signed.manifest().module.version,
        "digest": signed.digest(),
        "contents": signed.manifest().contents(),
        "signers": signed.signers().iter().map(PublicKey::fingerprint).collect::<Vec<_>>(),
    })
}
