//! The commands of the command line, and its parsing.

use crate::commands::{
    bots, bundles::PackOptions, cache::CacheCommand, demo, key::KeyCommand, new::Kind, resume,
};
use crate::commands::{registry::PublishOptions, registry::RegistryCommand, trust::TrustCommand};
use crate::installed::{self, InstalledModule};
use crate::session_options::{HostOptions, LocalOptions, SessionOptions};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use madake_runtime::{printable, standard};
use madake_signing::ModuleName;
use std::path::PathBuf;

/// Shared 3D sessions from a link, built of signed modules.
///
/// With no command it shows the start window. `madake FILE…` stands for `host`, and `madake LINK` for `open`.
#[derive(Parser)]
#[command(name = "madake", version)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    /// Report in JSON; in a session, also take commands in JSON on standard input
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Go back to the start window if the command fails
    #[arg(long, hide = true)]
    pub(crate) from_start_window: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Host a built-in session, and join it from a second process
    Demo(demo::Options),
    /// Start a session and print its link
    Host {
        /// Model files (STL, OBJ, PLY, glTF, VRML, VTK, 3MF), scans (DICOM, NIfTI, NRRD), an object's or a session's folder, or a session's bundle. With none, the session begins empty
        #[arg(value_name = "MODEL")]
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
    /// Bring back a session that you hosted, with its work and its link
    Resume(resume::Options),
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
    /// Keep a module, and offer its commands here
    Install {
        /// A .bar file or a URL
        bundle: String,
    },
    /// Remove a module that you have installed
    Uninstall {
        #[arg(value_name = "OWNER/NAME")]
        name: ModuleName,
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
    /// Carry sessions for participants who only connect outwards. A relay cannot read what it carries
    Relay(crate::commands::relay::Options),
    /// The bundles that have been downloaded
    #[command(subcommand)]
    Cache(CacheCommand),
    /// Put Madake in this desktop's menu, and have it open .bar files and madake: links
    Register,
    /// Check that Madake can work here
    Doctor(LocalOptions),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(external_subcommand)]
    FromModule(Vec<String>),
}

/// The commands of the standard and the installed modules, each with its line of help.
fn module_commands() -> impl Iterator<Item = (&'static str, String)> {
    let standard = standard::modules().iter().flat_map(|module| &module.manifest().commands);
    let installed = installed::modules().iter().flat_map(|InstalledModule { manifest, .. }| {
        let describe = |about| format!("{} [{}]", printable(about), manifest.module.name);
        manifest.commands.iter().map(move |(name, about)| (name.as_str(), describe(about)))
    });
    standard.map(|(name, about)| (name.as_str(), about.clone())).chain(installed)
}

/// Parses the command line. Exits with a message if it is wrong, or asks for help.
pub(crate) fn parse(words: Vec<std::ffi::OsString>) -> Arguments {
    let help: String =
        module_commands().map(|(name, about)| format!("\n  {name:8} {about}")).collect();
    let mut definition = Arguments::command().after_help(format!("Commands from modules:{help}"));
    let is_from_module = |word: &str| module_commands().any(|(name, _)| name == word);
    let is_command =
        |word: &str| definition.find_subcommand(word).is_some() || is_from_module(word);
    let words = crate::shorthand::expand(words, is_command);
    let matches = definition.try_get_matches_from_mut(words).unwrap_or_else(|error| error.exit());
    let arguments = Arguments::from_arg_matches(&matches);
    match arguments.unwrap_or_else(|error| error.exit()) {
        Arguments { command: Some(Command::FromModule(words)), .. }
            if !is_from_module(&words[0])
                && !words.iter().any(|word| word.split('=').next() == Some("--with")) =>
        {
            let message = format!("there is no command {:?}", words[0]);
            definition.error(clap::error::ErrorKind::InvalidSubcommand, message).exit()
        }
        Arguments { command: None, .. } if !crate::platform::desktop::has_display() => {
            eprint!("{}", definition.render_help());
            std::process::exit(2)
        }
        arguments => arguments,
    }
}

pub(crate) fn completions(shell: clap_complete::Shell) -> String {
    // A stranger's line of help stays out of a script that the shell runs.
    let commands = module_commands().map(|(name, about)| {
        clap::Command::new(name).about(if standard::offering_command(name).is_some() {
            about
        } else {
            String::new()
        })
    });
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut Arguments::command().subcommands(commands),
        "madake",
        &mut script,
    );
    String::from_utf8_lossy(&script).into_owned()
}
