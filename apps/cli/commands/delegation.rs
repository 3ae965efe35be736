//! `trust grant`, `trust revoke` and `trust follow`: what one key says about others.

use super::key::read_key;
use crate::terminal::Terminal;
use anyhow::{Context, Result, ensure};
use madake_files::{FileError, FileKind, decode_text, lock, write_file};
use madake_kit::has_extension;
use madake_registry::Bundle;
use madake_runtime::Home;
use madake_signing::{
    Date, Document, FollowedList, Grant, GrantTerms, ListedRevocation, Revocable, Revocation,
    RevocationList, Scope, Statement, TrustFile,
};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const GRANT: FileKind =
    FileKind { name: "grant", matches: |path| read_grants(&[path.into()]).is_ok() };

#[derive(clap::Args)]
pub(crate) struct GrantOptions {
    /// The key to grant to
    #[arg(value_name = "KEY.pub")]
    grantee: PathBuf,
    /// This owner's names, or one OWNER/NAME
    #[arg(long = "for", value_name = "OWNER")]
    scope: Scope,
    /// A day such as 2030-01-31, or a time from now
    #[arg(long, value_name = "WHEN", default_value = "1y")]
    expires: Date,
    /// How many more times it may be passed on
    #[arg(long, default_value_t = 0)]
    depth: u8,
    /// The grant to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Sign with this key, in place of your own
    #[arg(long, value_name = "KEYFILE")]
    key: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct RevokeOptions {
    /// A .pub file, a .bar file or a digest; leave it out to renew a list
    #[arg(required_unless_present = "list")]
    what: Option<String>,
    /// Only for this owner's names, or for one OWNER/NAME
    #[arg(long = "for", value_name = "OWNER")]
    scope: Option<Scope>,
    /// Also add it to this signed list, for machines to follow
    #[arg(long, value_name = "FILE")]
    list: Option<PathBuf>,
    /// When copies of the list go stale
    #[arg(long, value_name = "WHEN", default_value = "30d")]
    expires: Date,
    /// A grant behind the list's key
    #[arg(long = "grant", value_name = "FILE", requires = "list")]
    grants: Vec<PathBuf>,
    /// Sign the list with this key, in place of your own
    #[arg(long, value_name = "KEYFILE", requires = "list")]
    key: Option<PathBuf>,
}

/// Reads a grant or a list, and returns it as UTF-8.
fn read(path: &Path) -> Result<Vec<u8>, FileError> {
    let bytes = std::fs::read(path).map_err(FileError::of("read", path))?;
    Ok(decode_text(&bytes).into_owned().into_bytes())
}

pub(super) fn read_grants(paths: &[PathBuf]) -> Result<Vec<Grant>> {
    let grant = |path: &PathBuf| {
        GrantTerms::read(&read(path)?).with_context(|| format!("{} is no grant", path.display()))
    };
    paths.iter().map(grant).collect()
}

pub(super) fn grant(options: GrantOptions, home: &Home, terminal: &Terminal) -> Result<()> {
    let GrantOptions { grantee, scope, expires, depth, output, key } = options;
    let terms = GrantTerms { key: read_key(&grantee)?, scope: scope.clone(), expires, depth };
    let grantee = terms.key.fingerprint();
    let grant = terms.sign(&home.signer(key.as_deref())?)?;
    let json = json!({ "key": grant.value.key, "fingerprint": grantee, "scope": scope, "expires": expires, "depth": depth, "grant": grant.text });
    match output {
        Some(path) => {
            GRANT.check(&path)?;
            write_file(&path, grant.text.as_bytes())?;
            terminal.report(
                json,
                format!("granted {scope} to {grantee} until {expires}, in {}", path.display()),
            );
        }
        None => terminal.report_lines(json, grant.text.lines()),
    }
    Ok(())
}

pub(super) fn revoke(options: RevokeOptions, home: &Home, terminal: &Terminal) -> Result<()> {
    let scope = options.scope.clone().unwrap_or(Scope::Everyone);
    let revocation =
        options.what.as_deref().map(revocable).transpose()?.map(|what| Revocation { what, scope });
    let mut lines = Vec::from_iter(
        revocation.iter().map(|Revocation { what, scope }| format!("revoked {what} for {scope}")),
    );
    let list = options
        .list
        .as_deref()
        .map(|path| extend_list(path, revocation.clone(), &options, home))
        .transpose()?;
    lines.extend(list.iter().map(|list| {
        format!(
            "issued list {}, good until {}; publish it on any web server",
            list.serial, list.expires
        )
    }));
    let mut addition = TrustFile::default();
    addition.revoked.extend(revocation.clone());
    TrustFile::update(&home.trust_path(), |stored| stored.merge(addition))?;
    let revoked = revocation.as_ref().map(describe_revocation);
    terminal
        .report_lines(json!({ "revoked": revoked, "serial": list.map(|list| list.serial) }), lines);
    Ok(())
}

fn revocable(text: &str) -> Result<Revocable> {
    Ok(match text.parse() {
        Ok(digest) => Revocable::Digest(digest),
        Err(_) if has_extension(text, &[".bar"]) => Revocable::Digest(
            Bundle::open(text.as_ref(), None).with_context(|| text.to_owned())?.signed().digest(),
        ),
        Err(_) => Revocable::Key(read_key(text.as_ref())?),
    })
}

fn extend_list(
    path: &Path,
    revocation: Option<Revocation>,
    options: &RevokeOptions,
    home: &Home,
) -> Result<RevocationList> {
    let key = home.signer(options.key.as_deref())?;
    let _lock = lock(&home.trust_path().with_file_name("lists.lock"))?;
    let mut list = match read(path) {
        Err(error) if error.is_missing() => RevocationList {
            serial: 0,
            expires: options.expires,
            grants: Vec::new(),
            revoked: Vec::new(),
        },
        bytes => {
            let old = RevocationList::read(&bytes?)
                .with_context(|| format!("{} is no list of revocations", path.display()))?;
            ensure!(
                old.issuer == key.public(),
                "{} is signed by {}; give that key with --key",
                path.display(),
                old.issuer.fingerprint()
            );
            old.value
        }
    };
    list.serial += 1;
    list.expires = options.expires;
    let new = revocation.map(ListedRevocation::Known).filter(|entry| !list.revoked.contains(entry));
    list.revoked.extend(new);
    if !options.grants.is_empty() {
        list.grants = read_grants(&options.grants)?.into_iter().map(|grant| grant.text).collect();
    }
    let list = list.sign(&key)?;
    write_file(path, list.text.as_bytes())?;
    Ok(list.value)
}

pub(super) fn follow(url: &url::Url, home: &Home, terminal: &Terminal) -> Result<()> {
    let store = home.trust()?;
    let is_known = |list: &Statement<RevocationList>| store.has_standing(list);
    let list = home.documents().renew_list(url, is_known).context("cannot follow that list")?;
    let followed = FollowedList { url: url.to_string(), key: list.issuer };
    let url = madake_registry::without_login(url.as_str());
    if url != followed.url {
        // The store is about to hold a password, and keeps its permissions when it is replaced.
        TrustFile::update(&home.trust_path(), |_| ())?;
        madake_files::keep_private(&home.trust_path())?;
    }
    TrustFile::update(&home.trust_path(), |stored| {
        stored.follow.retain(|old| madake_registry::without_login(&old.url) != url);
        stored.follow.push(followed);
    })?;
    let issuer = list.issuer.fingerprint();
    let count = list.value.revoked.len();
    let json = json!({
        "url": url,
        "key": list.issuer,
        "fingerprint": issuer,
        "serial": list.value.serial,
        "revocation_count": count,
    });
    terminal.report(json, format!("following {url}: {count} revocations by {issuer}"));
    Ok(())
}

pub(super) fn describe_revocation(Revocation { what, scope }: &Revocation) -> Value {
    match what {
        Revocable::Key(key) => {
            json!({ "key": key, "fingerprint": key.fingerprint(), "scope": scope })
        }
        Revocable::Digest(digest) => json!({ "digest": digest, "scope": scope }),
    }
}
