//! `relay`: runs a web port, a Zenoh router or both, and reports the CPU load.

use crate::{frontend::Verbosity, session_options::LocalOptions, terminal::Terminal};
use anyhow::{Context, Result};
use cpu_time::ProcessTime;
use madake_kit::{RelayLocator, Router};
use madake_module::abi::{RString, RVec};
use madake_relay::{CertificateFiles, Limits, WebPort, WebPortOptions};
use madake_runtime::{Home, Runtime, page_site};
use serde_json::json;
use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, Instant};
use std::{path::PathBuf, sync::Arc};

const DEFAULT_LOCATOR: &str = "tcp/127.0.0.1:7447";
const LOAD_REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// The weight of the newest one-second sample in the exponential moving average of the load.
const LOAD_SMOOTHING: f64 = 0.3;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Serve the web port here; [::]:443 is every interface
    #[arg(long, value_name = "IP:PORT", requires_all = ["cert", "key"])]
    https: Option<SocketAddr>,
    /// The certificate and its chain, in PEM. A renewed file is read without a restart
    #[arg(long, value_name = "FILE", requires = "https")]
    cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "https")]
    key: Option<PathBuf>,
    /// Serve the web port here without TLS, for a proxy in front that does TLS
    #[arg(long, value_name = "IP:PORT")]
    http: Option<SocketAddr>,
    /// The most sessions that one key may keep here
    #[arg(long, value_name = "N", default_value_t = 1000)]
    max_sessions: usize,
    /// The most participants in one session
    #[arg(long, value_name = "N", default_value_t = 1000)]
    max_members: usize,
    /// The most megabytes of bundles for one session
    #[arg(long, value_name = "MB", default_value_t = 1000)]
    max_storage: u32,
    /// The most kilobytes a second that one participant may send to all
    #[arg(long, value_name = "KB", default_value_t = 500, value_parser = clap::value_parser!(u32).range(10..))]
    max_rate: u32,
    /// Delete a session that nobody has used for this long
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = humantime::parse_duration)]
    keep: Duration,
    /// Be a Zenoh router here, for anyone who can reach it [default with no web port: tcp/127.0.0.1:7447]
    #[arg(long, value_name = "tcp/HOST:PORT", value_delimiter = ',')]
    listen: Vec<RelayLocator>,
    /// The other Zenoh routers. It is enough that one of each two names the other
    #[arg(long, value_name = "tcp/HOST:PORT", value_delimiter = ',')]
    connect: Vec<RelayLocator>,
    /// How much processor time counts as full load
    #[arg(long, value_name = "N", default_value_t = 1.0, value_parser = parse_cores)]
    cores: f64,
    #[command(flatten)]
    local: LocalOptions,
}

fn parse_cores(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|cores| (0.0001..=1024.0).contains(cores))
        .ok_or("give a number from 0.0001 to 1,024")
}

fn to_strings(locators: &[RelayLocator]) -> RVec<RString> {
    locators.iter().map(|locator| locator.to_string().into()).collect()
}

/// Runs until the user ends it.
pub(super) fn run(mut options: Options, home: &Home, terminal: &Arc<Terminal>) -> Result<()> {
    let mut runtime = Runtime::start(&options.local.to_options(terminal, Verbosity::Normal)?)?;
    let web_port = start_web_port(&options, home)?;
    if options.listen.is_empty() && (web_port.is_none() || !options.connect.is_empty()) {
        options.listen.push(DEFAULT_LOCATOR.parse().map_err(anyhow::Error::msg)?);
    }
    let router =
        (!options.listen.is_empty()).then(|| start_router(&options, &mut runtime)).transpose()?;
    let listen = Vec::from_iter(options.listen.iter().map(RelayLocator::to_string));
    let urls = web_port.as_ref().map(|(_, urls)| urls.clone()).unwrap_or_default();
    let text = format!("relaying at {}", [&urls[..], &listen].concat().join(", "));
    terminal.report(json!({ "event": "listening", "listen": listen, "urls": urls }), text);
    if web_port.is_some() && !madake_page::IS_BUILT {
        terminal.say(madake_page::HOW_TO_BUILD);
    }

    let mut meter = LoadMeter::new(options.cores)?;
    let mut connected_relays = 0;
    loop {
        let due = runtime.now() + LOAD_REPORT_INTERVAL;
        if runtime.run_until(Some(due), |runtime| (runtime.now() >= due).then_some(())).is_err() {
            return Ok(());
        }
        meter.sample()?;
        let before = connected_relays;
        if let Some(router) = &router {
            router.publish_load(meter.load)?;
            connected_relays = router.connected_relays()?;
        }
        if terminal.json {
            let seconds = meter.last_cpu_time.as_duration().as_secs_f64();
            terminal.print(json!({ "event": "load", "load": meter.load, "processor_seconds": seconds, "relays": connected_relays }));
        } else if before != connected_relays {
            terminal.print(format!("other relays connected: {connected_relays}"));
        }
    }
}

/// Also returns the URLs that it listens at. None unless the options ask for a web port.
fn start_web_port(options: &Options, home: &Home) -> Result<Option<(WebPort, Vec<String>)>> {
    let certificate = options
        .cert
        .clone()
        .zip(options.key.clone())
        .map(|(chain, key)| CertificateFiles { chain, key });
    let mut listeners = Vec::new();
    let mut urls = Vec::new();
    for (scheme, address, certificate) in
        [("https", options.https, certificate), ("http", options.http, None)]
    {
        let Some(address) = address else { continue };
        let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}; try another --{scheme}, and note that ports below 1024 take a privilege"))?;
        urls.push(format!("{scheme}://{}/", listener.local_addr()?));
        listeners.push((listener, certificate));
    }
    if listeners.is_empty() {
        return Ok(None);
    }
    // A policy or store that cannot be read is the administrator's error, and not a host's.
    home.trust()?;
    let trusting = home.clone();
    let port = WebPort::start(WebPortOptions {
        listeners,
        folder: home.relay_folder(),
        limits: Limits {
            sessions_per_host: options.max_sessions,
            members: options.max_members,
            storage_bytes: u64::from(options.max_storage) * 1_000_000,
            broadcast_rate: f64::from(options.max_rate) * 1e3,
            lifetime: options.keep,
        },
        may_host: Box::new(move |key| Ok(trusting.current_trust()?.trusts_key(key))),
        site: page_site(),
    })?;
    Ok(Some((port, urls)))
}

fn start_router(options: &Options, runtime: &mut Runtime) -> Result<Router> {
    runtime
        .load_standard("madake/zenoh")
        .context("cannot run a Zenoh router, which a web port (--https or --http) does not need")?;
    let router: Router = runtime.service()?;
    let listen = to_strings(&options.listen);
    let shown = Vec::from_iter(listen.iter().map(RString::as_str)).join(", ");
    router.open(listen, to_strings(&options.connect)).map_err(|why| {
        anyhow::anyhow!("cannot listen at {shown}: {why}; choose another with --listen")
    })?;
    Ok(router)
}

struct LoadMeter {
    cores: f64,
    last_sampled: Instant,
    /// The CPU time that the process had used at `last_sampled`.
    last_cpu_time: ProcessTime,
    /// The smoothed CPU load, where 1 is all of `cores`.
    load: f64,
}

impl LoadMeter {
    fn new(cores: f64) -> Result<Self> {
        Ok(Self {
            cores,
            last_sampled: Instant::now(),
            last_cpu_time: ProcessTime::try_now()?,
            load: 0.0,
        })
    }

    fn sample(&mut self) -> Result<()> {
        let now = Instant::now();
        let cpu_time = ProcessTime::try_now()?;
        let used = cpu_time.duration_since(self.last_cpu_time);
        let sample = used.div_duration_f64(now - self.last_sampled) / self.cores;
        self.last_sampled = now;
        self.last_cpu_time = cpu_time;
        self.load += LOAD_SMOOTHING * (sample - self.load);
        Ok(())
    }
}
