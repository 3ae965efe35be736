//! The command line.

use crate::{approval::Untrusted, standard};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use madake_signing::Scope;
use madake_world::models::Unit;
use std::{net::Ipv4Addr, path::PathBuf, time::Duration};

/// Shared 3D sessions from a link, built of signed modules.
#[derive(Parser)]
#[command(name = "madake", version)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Report in JSON; in a session, also take commands in JSON on standard input
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Host a built-in session, and join it from a second process
    Demo {
        #[arg(value_enum, value_name = "NAME", default_value = "jaw")]
        demo: Demo,
        #[command(flatten)]
        session: SessionOptions,
    },
    /// Start a session and print its link
    Host {
        /// Model files (STL, OBJ, PLY, glTF), or a session's folder or bundle
        #[arg(required = true, value_name = "MODEL")]
        sources: Vec<PathBuf>,
        #[command(flatten)]
        hosting: HostOptions,
        #[command(flatten)]
        session: SessionOptions,
    },
    /// Join a session
    Open {
        /// A link, in quotes, or a .bar file
        link: String,
        #[command(flatten)]
        session: SessionOptions,
    },
    /// Build a module, if it has code, and bundle it, unsigned
    Pack {
        /// The folder with its madake.toml
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The bundle to write
        #[arg(short, long, value_name = "FILE.bar")]
        output: PathBuf,
        /// Build without optimisation
        #[arg(long)]
        debug: bool,
    },
    /// Add a signature to a bundle, in place
    Sign {
        #[arg(value_name = "FILE.bar")]
        bundle: PathBuf,
        /// An OpenSSH ed25519 private key, in place of your own
        #[arg(long, value_name = "KEYFILE")]
        key: Option<PathBuf>,
    },
    /// Exit with 0 only if a bundle is intact and trusted; runs no code
    Verify {
        /// A .bar file or a URL
        bundle: String,
    },
    /// Your signing key
    #[command(subcommand)]
    Key(KeyCommand),
    /// Whose bundles load without a question
    #[command(subcommand)]
    Trust(TrustCommand),
    #[command(external_subcommand)]
    OfModule(Vec<String>),
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Demo {
    /// A guest turns a mandible and brings a drone
    Jaw,
}

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Make your key and print its public line; an existing key is never replaced
    New,
    /// Print your key's public line, making the key if need be
    Show,
}

#[derive(Subcommand)]
pub(crate) enum TrustCommand {
    /// Trust a key to sign data and native code
    Add {
        /// A file with the line that `madake key show` prints
        #[arg(value_name = "KEY.pub")]
        key: PathBuf,
        /// Only for this owner's names, or for one OWNER/NAME [default: every name but madake/*]
        #[arg(long = "for", value_name = "OWNER")]
        scope: Option<Scope>,
    },
}

#[derive(Args, Default)]
pub(crate) struct HostOptions {
    /// The models' unit: mm, cm, m or in [default: mm, but m for glTF]
    #[arg(long)]
    pub(crate) units: Option<Unit>,
    /// Put no key in the link, so that anyone who has the bundle can read the session
    #[arg(long)]
    pub(crate) public: bool,
}

#[derive(Args)]
pub(crate) struct SessionOptions {
    /// The name that others see [default: your login]
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// Open no window
    #[arg(long)]
    pub(crate) headless: bool,
    /// Leave after this long, such as 10s or 1h
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub(crate) duration: Option<Duration>,
    /// Save the last frame; works headless
    #[arg(long, value_name = "FILE.png")]
    pub(crate) screenshot: Option<String>,
    /// The size of the window or picture [default: 1280x720]
    #[arg(long, value_name = "WIDTHxHEIGHT")]
    pub(crate) size: Option<madake_world::viewer::Size>,
    /// The answer for intact bundles from unknown signers [default: ask]
    #[arg(long, value_enum)]
    pub(crate) untrusted: Option<Untrusted>,
    /// Be reachable from the local network
    #[arg(long, conflicts_with = "interface")]
    pub(crate) lan: bool,
    /// Be reachable at this address of yours
    #[arg(long, value_name = "IP")]
    pub(crate) interface: Option<Ipv4Addr>,
    /// One fixed TCP and UDP port, for firewalls; multicast also needs UDP port 23253
    #[arg(long, value_name = "N")]
    pub(crate) port: Option<u16>,
    /// Load one more module: a URL, a .bar file or a standard name
    #[arg(long = "with", value_name = "MODULE")]
    pub(crate) modules: Vec<String>,
    /// A local setting
    #[arg(long = "set", value_name = "MODULE.KEY=VALUE", value_parser = setting)]
    pub(crate) settings: Vec<(String, String)>,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| key.contains('.'))
        .ok_or("write MODULE.KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

/// Exits with a message if the command line is wrong, or asks for help.
pub(crate) fn parse() -> Arguments {
    let commands = standard::modules().iter().flat_map(|module| &module.manifest().commands);
    let help: String = commands.map(|(name, about)| format!("\n  {name:7} {about}")).collect();
    let mut definition = Arguments::command().after_help(format!("Commands from modules:{help}"));
    let arguments = Arguments::from_arg_matches(&definition.get_matches_mut());
    match arguments.unwrap_or_else(|error| error.exit()) {
        Arguments { command: Command::OfModule(words), .. }
            if standard::offering_command(&words[0]).is_none() =>
        {
            let message = format!("there is no command {:?}", words[0]);
            definition.error(clap::error::ErrorKind::InvalidSubcommand, message).exit()
        }
        arguments => arguments,
    }
}
