//! `trust`: the store, and moving it between machines.

use super::delegation::{self, GrantOptions, RevokeOptions, describe_revocation};
use super::key::read_key;
use crate::terminal::Terminal;
use anyhow::{Context, Result, ensure};
use madake_files::{FileKind, write_file};
use madake_registry::without_login;
use madake_runtime::{Home, new_key_warning};
use madake_signing::{Contents, FollowedList, Revocable, Scope, Trust, TrustFile};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const TRUST_STORE: FileKind =
    FileKind { name: "trust store", matches: |path| TrustFile::read(path).is_ok() };

#[derive(clap::Subcommand)]
pub(crate) enum TrustCommand {
    /// Trust a key to sign data and native code, or less
    Add {
        /// A file with the line that `madake key show` prints
        #[arg(value_name = "KEY.pub")]
        key: PathBuf,
        /// Only for this owner's names, or for one OWNER/NAME [default: every name but madake/*]
        #[arg(long = "for", value_name = "OWNER")]
        scope: Option<Scope>,
        /// Only for models and sessions, in which nothing runs
        #[arg(long, conflicts_with = "sandboxed")]
        data_only: bool,
        /// Only for data and for objects that run in the sandbox
        #[arg(long)]
        sandboxed: bool,
    },
    /// Show the keys, revocations and followed lists that are in force
    List,
    /// Forget a key, a followed list, or the key of a registry's index
    Remove {
        /// A .pub file, or a fingerprint, digest or URL as `list` shows it
        what: String,
        /// Only where it stands for these names
        #[arg(long = "for", value_name = "OWNER")]
        scope: Option<Scope>,
        /// Take back its revocation instead
        #[arg(long)]
        revocation: bool,
    },
    /// Pass part of your key's trust to another key
    Grant(GrantOptions),
    /// Stop believing a key or a bundle, here and optionally in a signed list for others
    Revoke(RevokeOptions),
    /// Keep a copy of a signed list of revocations, and heed it
    Follow {
        /// Where the list is published
        url: url::Url,
    },
    /// Write your trust store out, for other machines
    Export {
        /// [default: standard output]
        file: Option<PathBuf>,
    },
    /// Add what `export` wrote to your trust store
    Import {
        file: PathBuf,
        /// Make it this machine's policy, in place of any before; users cannot override it
        #[arg(long)]
        machine: bool,
        /// Let only the policy's keys count, and ask nobody
        #[arg(long, requires = "machine")]
        no_questions: bool,
        /// Run no native code from the network, whoever signed it
        #[arg(long, requires = "machine")]
        no_native: bool,
    },
}

pub(super) fn run(command: TrustCommand, home: &Home, terminal: &Terminal) -> Result<()> {
    match command {
        TrustCommand::Add { key, scope, data_only, sandboxed } => {
            let allows = match (data_only, sandboxed) {
                (true, _) => Contents::Data,
                (_, true) => Contents::Sandboxed,
                _ => Contents::Native,
            };
            let scope = scope.unwrap_or(Scope::Everyone);
            add(Trust { key: read_key(&key)?, scope, allows }, home, terminal)
        }
        TrustCommand::List => list(home, terminal),
        TrustCommand::Remove { what, scope, revocation } => {
            remove(&what, scope.as_ref(), revocation, home, terminal)
        }
        TrustCommand::Grant(options) => delegation::grant(options, home, terminal),
        TrustCommand::Revoke(options) => delegation::revoke(options, home, terminal),
        TrustCommand::Follow { url } => delegation::follow(&url, home, terminal),
        TrustCommand::Export { file } => {
            let mut stored = TrustFile::read_if_any(&home.trust_path())?;
            for FollowedList { url, .. } in &mut stored.follow {
                let bare = without_login(url);
                if bare != *url {
                    terminal.warn(format!("the password of {bare} is left out; each user gives it to `madake trust follow`"));
                    *url = bare;
                }
            }
            let text = stored.to_toml();
            if let Some(file) = &file {
                TRUST_STORE.check(file)?;
                write_file(file, text.as_bytes())?;
            }
            if terminal.json {
                terminal.print(describe(&stored));
            } else if file.is_none() {
                terminal.print(text.trim_end());
            }
            Ok(())
        }
        TrustCommand::Import { file, machine, no_questions, no_native } => {
            let imported = TrustFile::read(&file)?;
            let counts = [imported.trust.len(), imported.revoked.len(), imported.follow.len()];
            if machine {
                let mut policy = imported;
                policy.questions &= !no_questions;
                policy.native &= !no_native;
                home.write_policy(&policy).context("a policy takes root's rights")?;
            } else {
                if !home.trust()?.stored().questions {
                    terminal
                        .warn("this machine's policy overrules these keys; the revocations count");
                }
                imported
                    .trust
                    .iter()
                    .try_for_each(|trust| warn_of_new_key(trust, home, terminal))?;
                TrustFile::update(&home.trust_path(), |stored| stored.merge(imported))?;
            }
            let [keys, revoked, lists] = counts;
            let json =
                json!({ "key_count": keys, "revocation_count": revoked, "list_count": lists });
            terminal.report(
                json,
                format!("imported {keys} keys, {revoked} revocations and {lists} lists to follow"),
            );
            Ok(())
        }
    }
}

fn describe(stored: &TrustFile) -> Value {
    let keys = stored.trust.iter().map(|Trust { key, scope, allows }| {
        json!({ "key": key, "fingerprint": key.fingerprint(), "scope": scope, "allows": allows })
    });
    let lists = stored.follow.iter().map(
        |FollowedList { url, key }| json!({ "url": without_login(url), "key": key, "fingerprint": key.fingerprint() }),
    );
    json!({
        "keys": Value::from_iter(keys),
        "revocations": Value::from_iter(stored.revoked.iter().map(describe_revocation)),
        "lists": Value::from_iter(lists),
        "questions": stored.questions,
        "native": stored.native,
    })
}

fn warn_of_new_key(trust: &Trust, home: &Home, terminal: &Terminal) -> Result<()> {
    let store = home.trust()?;
    if let Some((owner, known)) =
        trust.scope.owner().and_then(|owner| Some((owner, store.other_key_of(owner, trust.key)?)))
    {
        terminal.warn(new_key_warning(owner, known));
    }
    Ok(())
}

/// What is left of a key's trust if native code is not allowed.
fn in_force(allows: Contents, native: bool) -> Contents {
    if native { allows } else { allows.min(Contents::Sandboxed) }
}

/// Trusts a key. The entry replaces any earlier one for that key and scope, so it can also lower trust.
fn add(trust: Trust, home: &Home, terminal: &Terminal) -> Result<()> {
    ensure!(
        home.trust()?.stored().questions,
        "this machine's policy decides whom to trust; ask your administrator"
    );
    warn_of_new_key(&trust, home, terminal)?;
    let Trust { key, scope, allows } = trust.clone();
    TrustFile::update(&home.trust_path(), |stored| {
        stored.trust.retain(|old| old.key != key || old.scope != scope);
        stored.add(trust);
    })?;
    let store = home.trust()?;
    let fingerprint = key.fingerprint();
    let native = store.stored().native;
    for other in
        store.stored().trust.iter().filter(|entry| entry.key == key && entry.allows > allows)
    {
        terminal.warn(format!(
            "{fingerprint} is still trusted for {} ({}); see `madake trust list`",
            other.scope, other.allows
        ));
    }
    let (what, remark) = match in_force(allows, native) {
        Contents::Data => ("data", "none of its code runs unasked"),
        Contents::Sandboxed if allows == Contents::Native => {
            ("data and sandboxed code", "no native code from the network is allowed here")
        }
        Contents::Sandboxed => ("data and sandboxed code", "none of its native code runs unasked"),
        Contents::Native => (
            "data and native code",
            "that code can do anything that you can, and --data-only or --sandboxed allows less",
        ),
    };
    let json = json!({ "key": key, "fingerprint": fingerprint, "scope": scope, "allows": allows });
    terminal.report(json, format!("trusted {fingerprint} to sign {what} for {scope}; {remark}"));
    Ok(())
}

fn list(home: &Home, terminal: &Terminal) -> Result<()> {
    let policy = home.policy()?;
    let user = TrustFile::read_if_any(&home.trust_path())?;
    let native = policy.native && user.native;
    let mut lines = Vec::new();
    for (stored, whose) in [
        (&policy, " (policy)"),
        (&user, if policy.questions { "" } else { " (overruled by policy)" }),
    ] {
        lines.extend(stored.trust.iter().map(|entry| {
            let allows = in_force(entry.allows, native);
            format!("trusted  {} for {} ({allows}){whose}", entry.key.fingerprint(), entry.scope)
        }));
    }
    for (stored, whose) in [(&policy, " (policy)"), (&user, "")] {
        lines.extend(
            stored
                .revoked
                .iter()
                .map(|entry| format!("revoked  {} for {}{whose}", entry.what, entry.scope)),
        );
        lines.extend(stored.follow.iter().map(|entry| {
            format!("followed {} by {}{whose}", without_login(&entry.url), entry.key.fingerprint())
        }));
    }
    lines.extend((!policy.questions).then(|| "this machine's policy allows no questions".into()));
    if !native {
        let whose = if policy.native { "your trust store" } else { "this machine's policy" };
        lines.push(format!("{whose} allows no native code from the network"));
    }
    let json = json!({
        "user": describe(&user),
        "policy": describe(&policy),
        "questions": policy.questions,
        "native": native,
    });
    terminal.report_lines(json, lines);
    Ok(())
}

fn remove(
    what: &str,
    scope: Option<&Scope>,
    revocation: bool,
    home: &Home,
    terminal: &Terminal,
) -> Result<()> {
    let name = if Path::new(what).is_file() {
        read_key(what.as_ref())?.fingerprint()
    } else {
        without_login(what)
    };
    // A list's copy is kept under its URL as that was given.
    let mut copies = vec![name.clone()];
    let is_meant = |candidate: Revocable, within: &Scope| {
        let text = match candidate {
            Revocable::Key(key) => key.fingerprint(),
            Revocable::Digest(digest) => digest.to_string(),
        };
        text == name && scope.is_none_or(|scope| scope == within)
    };
    let mut removed = TrustFile::update(&home.trust_path(), |stored| {
        if revocation {
            return stored
                .revoked
                .extract_if(.., |entry| is_meant(entry.what, &entry.scope))
                .count();
        }
        let keys = stored
            .trust
            .extract_if(.., |entry| is_meant(Revocable::Key(entry.key), &entry.scope))
            .count();
        let lists =
            Vec::from_iter(stored.follow.extract_if(.., |entry| without_login(&entry.url) == name));
        copies.extend(lists.iter().map(|entry| entry.url.clone()));
        keys + lists.len()
    })?;
    let urls = copies.iter().filter_map(|url| url.parse().ok());
    removed = removed.max(urls.filter(|url| home.documents().forget(url)).count());
    let what = format!("{}{name}", if revocation { "revocation of " } else { "" });
    ensure!(
        removed > 0,
        "your trust store has no {what}; see `madake trust list`, and --revocation"
    );
    terminal.report(json!({ "removed_count": removed }), format!("removed {what}"));
    Ok(())
}
