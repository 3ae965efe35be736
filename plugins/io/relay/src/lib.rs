//! The `relay` module: the command `madake relay`, which runs a router and reports its CPU load.

use cpu_time::ProcessTime;
use madake_kit::{RelayLocator, Router};
use madake_module::abi::{RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result};
use madake_world::console::{Command, CommandProvider, Console};
use serde_json::json;
use std::time::{Duration, Instant};

const LOAD_REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// The weight of the newest one-second sample in the exponential moving average of the load.
const LOAD_SMOOTHING: f64 = 0.3;

/// Carry sessions for participants who only connect outwards. A relay cannot read what it carries
#[derive(clap::Parser)]
#[command(name = "relay", bin_name = "madake relay")]
struct RelayArguments {
    /// Where to be reached; tcp/0.0.0.0:7447 is every interface
    #[arg(
        long,
        value_name = "tcp/HOST:PORT",
        value_delimiter = ',',
        default_value = "tcp/127.0.0.1:7447"
    )]
    listen: Vec<RelayLocator>,
    /// The other relays. It is enough that one of each two names the other
    #[arg(long, value_name = "tcp/HOST:PORT", value_delimiter = ',')]
    connect: Vec<RelayLocator>,
    /// How much processor time counts as full load
    #[arg(long, value_name = "N", default_value_t = 1.0, value_parser = parse_cores)]
    cores: f64,
    /// Report in JSON, each second
    #[arg(long)]
    json: bool,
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

struct RunningRelay {
    arguments: RelayArguments,
    /// Takes the command's exit code when the module stops.
    exit_code: Reply<u8>,
    last_sampled: Instant,
    /// The CPU time that the process had used at `last_sampled`.
    last_cpu_time: ProcessTime,
    /// The smoothed CPU load, where 1 is all of `--cores`.
    load: f64,
    /// How many other relays were connected at the last report.
    connected_relays: usize,
}

impl RunningRelay {
    fn sample_load(&mut self) -> Result<()> {
        let now = Instant::now();
        let cpu_time = ProcessTime::try_now()?;
        let used = cpu_time.duration_since(self.last_cpu_time);
        let sample = used.div_duration_f64(now - self.last_sampled) / self.arguments.cores;
        self.last_sampled = now;
        self.last_cpu_time = cpu_time;
        self.load += LOAD_SMOOTHING * (sample - self.load);
        Ok(())
    }

    /// The line for the operator after a sample, if there is anything to say.
    fn report(&mut self, connected_relays: usize) -> Option<String> {
        let before = std::mem::replace(&mut self.connected_relays, connected_relays);
        if self.arguments.json {
            let event = json!({
                "event": "load",
                "load": self.load,
                "processor_seconds": self.last_cpu_time.as_duration().as_secs_f64(),
                "relays": connected_relays,
            });
            return Some(event.to_string());
        }
        (before != connected_relays).then(|| format!("other relays connected: {connected_relays}"))
    }
}

struct RelayModule {
    host: Host<Self>,
    router: Router,
    console: Console,
    report_callback: NodeId,
    running: Option<RunningRelay>,
}

impl Module for RelayModule {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Command>()?;
        Ok(Self {
            router: host.service()?,
            console: host.service()?,
            report_callback: host.add_callback("report", Place::Root, Self::report_load)?,
            running: None,
            host,
        })
    }
}

impl RelayModule {
    fn schedule_report(&self) {
        self.host.wake_at(self.report_callback, Some(self.host.now() + LOAD_REPORT_INTERVAL));
    }

    fn report_load(&mut self) -> Result<()> {
        self.schedule_report();
        let Some(relay) = &mut self.running else { return Ok(()) };
        relay.sample_load()?;
        self.router.publish_load(relay.load)?;
        match relay.report(self.router.connected_relays()?) {
            Some(line) => self.console.print(line.as_str().into()),
            None => Ok(()),
        }
    }
}

impl CommandProvider for RelayModule {
    fn run(&mut self, words: RVec<RString>, exit_code: Reply<u8>) -> Result<()> {
        let parsed = madake_command::parse::<RelayArguments>(&words, exit_code);
        let Some((arguments, exit_code)) = parsed else { return Ok(()) };
        let listen = Vec::from_iter(arguments.listen.iter().map(RelayLocator::to_string));
        self.router.open(to_strings(&arguments.listen), to_strings(&arguments.connect)).map_err(
            |why| {
                format!(
                    "cannot listen at {}: {why}; choose another with --listen",
                    listen.join(", ")
                )
            },
        )?;
        let line = if arguments.json {
            json!({ "event": "listening", "listen": listen }).to_string()
        } else {
            format!("relaying at {}", listen.join(", "))
        };
        self.running = Some(RunningRelay {
            arguments,
            exit_code,
            last_sampled: Instant::now(),
            last_cpu_time: ProcessTime::try_now()?,
            load: 0.0,
            connected_relays: 0,
        });
        self.schedule_report();
        self.console.print(line.as_str().into())
    }
}

impl Drop for RelayModule {
    fn drop(&mut self) {
        if let Some(relay) = self.running.take() {
            relay.exit_code.send(Ok(0));
        }
    }
}

madake_module::export_module!(RelayModule);
