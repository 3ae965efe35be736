//! `publish` and `registry`: adding bundles to a registry, serving it and keeping its index.

use crate::terminal::Terminal;
use anyhow::{Context, Result, bail, ensure};
use madake_registry::{
    Bundle, Index, Link, Registry, SessionKey, serve_registry, upload, upload_private,
};
use madake_runtime::{Home, explain_question};
use madake_signing::{Date, Decision, ModuleName, SignedManifest};
use serde_json::json;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(crate) struct PublishOptions {
    #[arg(value_name = "FILE.bar")]
    bundle: PathBuf,
    /// A registry's folder, or the URL of a `madake registry serve`
    #[arg(long, value_name = "DIR|URL")]
    to: String,
    /// Seal it, leave it out of the index, and print a link with its key
    #[arg(long)]
    private: bool,
    /// Sign a folder's index, or vouch for a private upload, with this key
    #[arg(long, value_name = "KEYFILE")]
    key: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Folder {
    /// The registry's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Sign the index with this key, in place of your own
    #[arg(long, value_name = "KEYFILE")]
    key: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub(crate) enum RegistryCommand {
    /// Serve a registry, and take uploads that your trust store trusts
    Serve {
        #[command(flatten)]
        registry: Folder,
        /// The address and port
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8642")]
        listen: SocketAddr,
    },
    /// Renew the index before it expires
    Refresh {
        #[command(flatten)]
        registry: Folder,
        /// A day such as 2030-01-31, or a time from now [default: 30d]
        #[arg(long, value_name = "WHEN")]
        expires: Option<Date>,
        /// Replace the key that has signed it so far; users must then trust the new one
        #[arg(long)]
        new_key: bool,
    },
    /// Withdraw a version: it is no longer chosen, and still loads where it is pinned
    Yank {
        #[command(flatten)]
        registry: Folder,
        #[arg(value_name = "OWNER/NAME")]
        name: ModuleName,
        version: semver::Version,
        /// Bring it back
        #[arg(long)]
        undo: bool,
    },
}

fn open(folder: &Path, key: Option<&Path>, home: &Home) -> Result<Registry> {
    Ok(Registry { folder: folder.to_owned(), key: home.signer(key)? })
}

impl Folder {
    fn open_existing(&self, home: &Home) -> Result<Registry> {
        ensure!(
            self.folder.join(Index::FILE).exists(),
            "{} is no registry; `madake publish` makes one",
            self.folder.display()
        );
        open(&self.folder, self.key.as_deref(), home)
    }
}

pub(super) fn publish(options: &PublishOptions, home: &Home, terminal: &Terminal) -> Result<()> {
    let PublishOptions { bundle: file, to, private, key: signer } = options;
    let seal = private.then(SessionKey::generate).transpose()?;
    let publish = || {
        let bundle = Bundle::open(file, None)?;
        let location = if to.contains("://") {
            let server: Link = format!("{}/", to.trim_end_matches('/')).parse()?;
            String::from(match seal {
                Some(seal) => {
                    upload_private(&server, &bundle, seal, &home.signer(signer.as_deref())?)?
                }
                None => upload(&server, file, &bundle)?,
            })
        } else {
            let registry = open(to.as_ref(), signer.as_deref(), home)?;
            let path = seal.map_or_else(
                || registry.publish(&bundle),
                |seal| registry.publish_private(&bundle, seal),
            )?;
            registry.folder.join(path).display().to_string()
        };
        anyhow::Ok((bundle.signed().digest(), location))
    };
    let (digest, location) =
        publish().with_context(|| format!("cannot publish {}", file.display()))?;
    // A public file in a folder is named by its path alone, as other programs want it.
    let is_link = seal.is_some() || to.contains("://");
    let link = format!(
        "{location}{}",
        if is_link { Link::fragment_of(digest, seal) } else { String::new() }
    );
    terminal.report(json!({ "location": link, "digest": digest }), &link);
    if seal.is_some() {
        terminal.say("Keep this link: its key is stored nowhere else.");
    }
    Ok(())
}

pub(super) fn run(command: RegistryCommand, home: &Home, terminal: &Terminal) -> Result<()> {
    let index = match command {
        RegistryCommand::Serve { registry, listen } => {
            return serve(&registry, listen, home, terminal);
        }
        RegistryCommand::Refresh { registry, expires, new_key: true } => {
            registry.open_existing(home)?.take_over(expires)?
        }
        RegistryCommand::Refresh { registry, expires, .. } => {
            registry.open_existing(home)?.refresh(expires)?
        }
        RegistryCommand::Yank { registry, name, version, undo } => {
            registry.open_existing(home)?.yank(&name, &version, !undo)?
        }
    };
    let Index { serial, expires, .. } = index;
    terminal.report(
        json!({ "serial": serial, "expires": expires }),
        format!("issued index {serial}, good until {expires}"),
    );
    Ok(())
}

fn serve(folder: &Folder, address: SocketAddr, home: &Home, terminal: &Terminal) -> Result<()> {
    let registry = open(&folder.folder, folder.key.as_deref(), home)?;
    // A policy or store that cannot be read is the administrator's error, and not an uploader's.
    home.trust()?;
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; try another --listen"))?;
    registry.refresh(None)?;
    let url = format!("http://{}/", listener.local_addr()?);
    terminal.report(json!({ "event": "listening", "url": url }), &url);

    let home = home.clone();
    let judge = move |signed: &SignedManifest| match home
        .current_trust()?
        .of_publishers()
        .decide(signed)?
    {
        Decision::Trusted(_) => Ok(()),
        Decision::Ask(question) => bail!(
            "for {}, {}; ask the registry's administrator to trust your key",
            signed.name(),
            explain_question(&question)
        ),
    };
    Ok(serve_registry(
        registry,
        listener,
        Box::new(move |signed| judge(signed).map_err(|why| format!("{why:#}"))),
    )?)
}
