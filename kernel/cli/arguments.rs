//! The command line.

use crate::commands::{
    bots, bundles::PackOptions, cache::CacheCommand, demo, key::KeyCommand, new::Kind,
};
use crate::commands::{registry::PublishOptions, registry::RegistryCommand, trust::TrustCommand};
use crate::{approval::Untrusted, standard};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use madake_kit::Unit;
use madake_signing::ModuleName;
use madake_world::Axes;
use std::{net::IpAddr, path::PathBuf, time::Duration};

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
    Demo(demo::Options),
    /// Start a session and print its link
    Host {
        /// Model files (STL, OBJ, PLY, glTF, VRML), an object's or a session's folder, or a session's bundle
        #[arg(required = true, value_name = "MODEL")]
        sources: Vec<PathBuf>,
        #[command(flatten)]
        hosting: HostOptions,
        #[command(flatten)]
        session: SessionOptions,
    },
    /// Join a session
    Open {
        /// A link, in quotes, a file that holds one, a .bar file, or a public session's name
        link: String,
        #[command(flatten)]
        session: SessionOptions,
    },
    /// Fill a session with participants who walk about, to try what it can carry
    Bots(bots::Options),
    /// Start a module that builds and works as it is
    New {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The owner is you, or your organisation
        #[arg(long, value_name = "OWNER/NAME")]
        name: ModuleName,
        #[arg(long, value_enum, default_value = "object")]
        kind: Kind,
    },
    /// Build a module, if it has code, and bundle it, unsigned
    Pack(PackOptions),
    /// Add a signature to a bundle, in place
    Sign {
        #[arg(value_name = "FILE.bar")]
        bundle: PathBuf,
        /// An OpenSSH ed25519 key in place of your own; its .pub file if it is in an agent
        #[arg(long, value_name = "KEYFILE")]
        key: Option<PathBuf>,
        /// A grant behind the key; give each link of the chain
        #[arg(long = "grant", value_name = "FILE")]
        grants: Vec<PathBuf>,
    },
    /// Add a signed bundle to a registry, and print its location
    Publish(PublishOptions),
    /// Pin a session's modules afresh to their newest fitting versions
    Update {
        #[arg(value_name = "FILE.bar")]
        bundle: PathBuf,
        /// Give it this version, so that it can be published again
        #[arg(long = "to-version", value_name = "VERSION")]
        version: Option<semver::Version>,
    },
    /// Show a bundle's manifest, signers, chain of trust and dependencies
    Inspect {
        /// A .bar file or a URL
        bundle: String,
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
    /// Serve and look after a registry
    #[command(subcommand)]
    Registry(RegistryCommand),
    /// The bundles that have been downloaded
    #[command(subcommand)]
    Cache(CacheCommand),
    /// Have this desktop open .bar files and madake: links with Madake
    Register,
    /// Check that Madake can work here
    Doctor(LocalOptions),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(external_subcommand)]
    OfModule(Vec<String>),
}

#[derive(Args, Default)]
pub(crate) struct HostOptions {
    /// The models' unit: mm, cm, m or in [default: mm, but m for glTF and VRML]
    #[arg(long)]
    pub(crate) units: Option<Unit>,
    /// Which axis of the files is up: x, y or z. A file from 3D Slicer says so itself [default: y]
    #[arg(long, value_name = "AXIS", value_parser = up_axis)]
    pub(crate) up: Option<Axes>,
    /// Put no key in the link, and let `madake sessions` list it: anyone can then read and join it
    #[arg(long)]
    pub(crate) public: bool,
    /// What carries the session: auto, multicast, mesh, cbt, zenoh, or a module's URL or .bar file [default: auto]
    #[arg(long, value_name = "NAME")]
    pub(crate) transport: Option<String>,
    /// With models: cut the world into cells this wide, so that each participant has only what is near
    #[arg(long, value_name = "METRES")]
    pub(crate) cell: Option<madake_world::cells::Grid>,
    /// With a folder: upgrade its objects for everyone whenever their modules change
    #[arg(long)]
    pub(crate) watch: bool,
}

#[derive(Args, Default)]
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
    /// How to show two eyes: off, side-by-side, top-bottom, anaglyph, or xr for a headset [default: off]
    #[arg(long, value_name = "MODE")]
    pub(crate) stereo: Option<madake_kit::Stereo>,
    /// The distance between your pupils [default: 63mm]
    #[arg(long, value_name = "LENGTH")]
    pub(crate) ipd: Option<madake_kit::Length>,
    /// Appear as an object module of your own, by URL or .bar file, or as `none` [default: a head]
    #[arg(long, value_name = "MODULE")]
    pub(crate) avatar: Option<String>,
    /// The answer for intact bundles from unknown signers [default: ask]
    #[arg(long, value_enum)]
    pub(crate) untrusted: Option<Untrusted>,
    #[command(flatten)]
    pub(crate) local: LocalOptions,
    /// One fixed TCP and UDP port, for firewalls; multicast also needs UDP port 23253
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) port: Option<u16>,
    /// The name or address to put in links, where a router forwards --port to this machine
    #[arg(long, value_name = "HOST", value_parser = host, requires = "port")]
    pub(crate) advertise: Option<url::Host>,
    /// Load one more module: a URL, a .bar file or a standard name
    #[arg(long = "with", value_name = "MODULE")]
    pub(crate) modules: Vec<String>,
    /// Latency compensation: none, event, asa or clock [default: clock]
    #[arg(long, value_name = "METHOD")]
    pub(crate) sync: Option<madake_world::asa::Method>,
    /// Have everyone see your actions at the same instant, this much later: auto, or a time such as 80ms
    #[arg(long, value_name = "TIME")]
    pub(crate) lag: Option<madake_kit::LagChoice>,
    /// Log the poses that you see, with their times
    #[arg(long, value_name = "FILE.csv")]
    pub(crate) record: Option<String>,
    /// Degrade what this process sends: any of delay=50ms,jitter=10ms,loss=2%,duplicate=1%,reorder=1%,rate=10Mbit,seed=7
    #[arg(long, value_name = "FAULTS")]
    pub(crate) impair: Option<madake_kit::Impairment>,
    /// Whether it is joined for a module's command, which has the standard streams.
    #[arg(skip)]
    pub(crate) serves_command: bool,
}

// What a module's command takes besides its own options.
#[derive(Parser)]
#[command(name = "madake")]
pub(crate) struct CommandOptions {
    #[command(flatten)]
    pub(crate) local: LocalOptions,
    /// Load one more module: a URL, a .bar file or a standard name
    #[arg(long = "with", value_name = "MODULE")]
    pub(crate) modules: Vec<String>,
    /// Join this session first
    #[arg(long, value_name = "LINK")]
    pub(crate) session: Option<String>,
    /// The answer for intact bundles from unknown signers [default: ask]
    #[arg(long, value_enum)]
    pub(crate) untrusted: Option<Untrusted>,
}

// What sessions and the modules' commands have in common.
#[derive(Parser, Clone, Default)]
#[command(name = "madake")]
pub(crate) struct LocalOptions {
    /// Be reachable from the local network
    #[arg(long, conflicts_with = "interface")]
    pub(crate) lan: bool,
    /// Be reachable at this address of yours
    #[arg(long, value_name = "IP")]
    pub(crate) interface: Option<IpAddr>,
    /// A local setting
    #[arg(long = "set", value_name = "MODULE.KEY=VALUE", value_parser = setting)]
    pub(crate) settings: Vec<(String, String)>,
}

impl SessionOptions {
    /// Whether somebody looks on, in a window or a headset.
    pub(crate) fn is_watched(&self) -> bool {
        !self.headless || self.is_immersed()
    }

    pub(crate) fn is_immersed(&self) -> bool {
        self.stereo == Some(madake_kit::Stereo::Xr)
    }

    /// Whether the standard streams are the control stream.
    pub(crate) fn is_scripted(&self, json: bool) -> bool {
        json && !self.serves_command
    }

    /// Whoever advertises an address means to be reached from elsewhere.
    pub(crate) fn reach(&self) -> LocalOptions {
        LocalOptions { lan: self.local.lan || self.advertise.is_some(), ..self.local.clone() }
    }
}

impl CommandOptions {
    /// Takes these options out of a module's command line. Exits with a message if they are wrong.
    pub(crate) fn take_from(words: &mut Vec<String>) -> Self {
        let (definition, mut is_value) = (Self::command(), false);
        let ours = words.extract_if(.., |word| {
            let name = word.split('=').next().and_then(|it| it.strip_prefix("--"));
            let option = definition.get_arguments().find(|it| it.get_long() == name);
            let awaits_value =
                option.is_some_and(|it| it.get_action().takes_values()) && !word.contains('=');
            std::mem::replace(&mut is_value, awaits_value) || option.is_some()
        });
        Self::parse_from(["madake".to_owned()].into_iter().chain(ours))
    }
}

impl LocalOptions {
    pub(crate) fn stays_on_this_machine(&self) -> bool {
        self.interface.map_or(!self.lan, |ip| ip.is_loopback())
    }
}

fn host(text: &str) -> Result<url::Host, &'static str> {
    let host = text.parse().map(url::Host::Ipv6).or_else(|_| url::Host::parse(text));
    host.or(Err("give a host's name or IP address alone; --port gives the port"))
}

fn up_axis(text: &str) -> Result<Axes, &'static str> {
    match text {
        "x" | "X" => Ok(Axes::XUp),
        "y" | "Y" => Ok(Axes::YUp),
        "z" | "Z" => Ok(Axes::ZUp),
        _ => Err("give x, y or z"),
    }
}

fn setting(text: &str) -> Result<(String, String), String> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| key.contains('.'))
        .ok_or("write MODULE.KEY=VALUE")?;
    let mut ours = standard::modules().iter().map(|it| it.name().short()).chain(["bundles"]);
    let module = key.split('.').next().unwrap_or_default();
    if !key.contains('/') && !ours.any(|it| it == module) {
        return Err(format!("there is no module {module}; write somebody else's as OWNER/NAME"));
    }
    Ok((key.into(), value.into()))
}

/// Exits with a message if the command line is wrong, or asks for help.
pub(crate) fn parse(words: Vec<std::ffi::OsString>) -> Arguments {
    let commands = standard::modules().iter().flat_map(|module| &module.manifest().commands);
    let help: String = commands.map(|(name, about)| format!("\n  {name:8} {about}")).collect();
    let mut definition = Arguments::command().after_help(format!("Commands from modules:{help}"));
    let matches = definition.try_get_matches_from_mut(words).unwrap_or_else(|error| error.exit());
    let arguments = Arguments::from_arg_matches(&matches);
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

pub(crate) fn completions(shell: clap_complete::Shell) -> String {
    let commands = standard::modules().iter().flat_map(|module| &module.manifest().commands);
    let commands = commands.map(|(name, about)| clap::Command::new(name.as_str()).about(about));
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut Arguments::command().subcommands(commands),
        "madake",
        &mut script,
    );
    String::from_utf8_lossy(&script).into_owned()
}
