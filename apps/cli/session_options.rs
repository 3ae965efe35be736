//! The command-line options of the commands that run modules, and the runtime's options that they
//! stand for.

use crate::frontend::{TerminalFrontend, Verbosity};
use crate::{home::find_home, terminal::Terminal};
use clap::{Args, CommandFactory, Parser};
use madake_kit::Unit;
use madake_runtime::{Options, Untrusted, View, network::Network, standard};
use madake_world::Axes;
use std::{net::IpAddr, sync::Arc, time::Duration};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum UntrustedChoice {
    /// Ask in the window, or else in the terminal; with nobody to ask, ignore
    Ask,
    /// Load them, for this run
    Once,
    /// Do not load them
    Ignore,
}

impl From<UntrustedChoice> for Untrusted {
    fn from(choice: UntrustedChoice) -> Self {
        match choice {
            UntrustedChoice::Ask => Self::Ask,
            UntrustedChoice::Once => Self::Once,
            UntrustedChoice::Ignore => Self::Ignore,
        }
    }
}

#[derive(Args, Default)]
pub(crate) struct HostOptions {
    /// The models' unit: mm, cm, m or in [default: mm, but m for glTF and VRML]
    #[arg(long)]
    pub(crate) units: Option<Unit>,
    /// Which axis of the files is up: x, y or z. A file from 3D Slicer says so itself [default: y]
    #[arg(long, value_name = "AXIS", value_parser = up_axis)]
    pub(crate) up: Option<Axes>,
    /// Which series of a DICOM folder or zip, from 1 for the largest [default: 1]
    #[arg(long, value_name = "NUMBER")]
    pub(crate) series: Option<u32>,
    /// Whether the window asks which series, as it does for files that were chosen in the start window.
    #[arg(skip)]
    pub(crate) offers_series: bool,
    /// Put no key in the link, and let `madake sessions` list it: anyone can then read and join it
    #[arg(long)]
    pub(crate) public: bool,
    /// Host through a relay, so that anyone who can reach it can join [default: the setting relay.url]
    #[arg(long, value_name = "URL")]
    pub(crate) relay: Option<String>,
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
    /// With --json, leave when standard input has ended and every command is answered
    #[arg(long)]
    pub(crate) until_eof: bool,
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
    pub(crate) untrusted: Option<UntrustedChoice>,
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
    pub(crate) untrusted: Option<UntrustedChoice>,
}

// The options that sessions and the modules' commands have in common.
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
    pub(crate) fn uses_headset(&self) -> bool {
        self.stereo == Some(madake_kit::Stereo::Xr)
    }

    /// The runtime's options for a session with these arguments.
    pub(crate) fn to_options(&self, terminal: &Arc<Terminal>) -> anyhow::Result<Options> {
        anyhow::ensure!(terminal.json || !self.until_eof, "--until-eof goes with --json");
        let verbosity = if terminal.json { Verbosity::ControlStream } else { Verbosity::Normal };
        let mut options = self.local.to_options(terminal, verbosity)?;
        let implied_settings = [
            ("channels.name", self.name.clone()),
            ("viewer.size", self.size.map(|size| size.to_string())),
            ("environment.avatar", self.avatar.clone()),
            ("viewer.stereo", self.stereo.map(|stereo| stereo.to_string())),
            ("viewer.ipd", self.ipd.map(|ipd| ipd.to_string())),
            ("udp.impair", self.impair.map(|faults| faults.to_string())),
            ("asa.method", self.sync.map(|method| method.to_string())),
            ("environment.lag", self.lag.map(|lag| lag.to_string())),
            ("record.file", self.record.clone()),
            ("control.until_eof", self.until_eof.then(|| "true".into())),
        ];
        for (key, value) in implied_settings {
            // An explicit `--set` wins.
            if let Some(value) = value {
                options.settings.entry(key.into()).or_insert(value);
            }
        }
        if terminal.json {
            options.modules.push("madake/control".into());
        }
        if self.record.is_some() {
            options.modules.push("madake/record".into());
        }
        options.modules.extend(self.modules.iter().cloned());
        options.network.port = self.port;
        options.network.advertise = self.advertise.clone();
        options.untrusted = self.untrusted.map(Into::into).unwrap_or_default();
        options.view = self.view();
        // Somebody who has opened a link from a browser sees no standard error. A script must not be
        // kept waiting by a window.
        options.shows_errors_in_window =
            !(terminal.has_screen() || terminal.json || self.headless || self.duration.is_some());
        Ok(options)
    }

    fn view(&self) -> View {
        if !self.headless {
            View::Window
        } else if self.uses_headset() {
            View::Headset
        } else if self.screenshot.is_some() {
            View::Offscreen
        } else {
            View::None
        }
    }
}

impl CommandOptions {
    /// Takes these options out of a module's command line. Exits with a message if they are wrong.
    pub(crate) fn take_from(words: &mut Vec<String>) -> Self {
        let definition = Self::command();
        let mut awaits_value = false;
        let ours = words.extract_if(.., |word| {
            let name = word.split('=').next().and_then(|flag| flag.strip_prefix("--"));
            let option = definition.get_arguments().find(|option| option.get_long() == name);
            let is_value = awaits_value;
            awaits_value = option.is_some_and(|option| option.get_action().takes_values())
                && !word.contains('=');
            is_value || option.is_some()
        });
        Self::parse_from(["madake".to_owned()].into_iter().chain(ours))
    }
}

impl LocalOptions {
    pub(crate) fn network(&self) -> Network {
        Network { lan: self.lan, interface: self.interface, ..Network::default() }
    }

    /// The runtime's options for these arguments. It also gets the terminal ready for running modules.
    pub(crate) fn to_options(
        &self,
        terminal: &Arc<Terminal>,
        verbosity: Verbosity,
    ) -> anyhow::Result<Options> {
        terminal.prepare_for_modules()?;
        let mut options = Options::new(find_home()?);
        options.frontend = TerminalFrontend::new(terminal, verbosity);
        options.interrupt = terminal.signals.interrupt.clone();
        options.settings = self.settings.iter().cloned().collect();
        options.network = self.network();
        Ok(options)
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
    let mut ours = standard::modules()
        .iter()
        .map(|module| module.name().short())
        .chain(["bundles", "hla", "relay", "store"]);
    let module = key.split('.').next().unwrap_or_default();
    if !key.contains('/') && !ours.any(|name| name == module) {
        return Err(format!("there is no module {module}; write somebody else's as OWNER/NAME"));
    }
    Ok((key.into(), value.into()))
}
