//! The `madake relay` command: a stock Zenoh router that also publishes its CPU load.
//!
//! This is the only file of the module that parses a command line.

use super::connection::{load_key, open_session, strip_source_location};
use crate::locator::RelayLocator;
use cpu_time::ProcessTime;
use madake_module::{Reply, Result, abi::RString};
use serde_json::json;
use std::time::Instant;
use zenoh::{Session, Wait, qos::Priority};

const MAX_CLIENTS: usize = 16_384;
/// The backlog of connections being accepted. All the clients of a failed relay reconnect at once.
const MAX_PENDING_CONNECTIONS: usize = 1024;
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

fn to_strings(locators: &[RelayLocator]) -> Vec<String> {
    locators.iter().map(RelayLocator::to_string).collect()
}

/// A running router.
pub(super) struct RelayServer {
    arguments: RelayArguments,
    /// Takes the command's exit code when the router stops.
    exit_code: Reply<u8>,
    session: Session,
    last_sampled: Instant,
    /// The CPU time that the process had used at `last_sampled`.
    last_cpu_time: ProcessTime,
    /// The smoothed CPU load, where 1 is all of `--cores`.
    load: f64,
    /// How many other relays were connected at the last report.
    connected_relays: usize,
}

impl RelayServer {
    /// Parses the command line and starts the router. Returns `None` after `--help` or wrong usage,
    /// for which `exit_code` has been answered.
    pub(super) fn start(words: &[RString], exit_code: Reply<u8>) -> Result<Option<Self>> {
        let Some((arguments, exit_code)) =
            madake_command::parse::<RelayArguments>(words, exit_code)
        else {
            return Ok(None);
        };
        let listen = to_strings(&arguments.listen);
        let config = json!({
            "mode": "router",
            "listen": { "endpoints": listen },
            "connect": {
                "endpoints": to_strings(&arguments.connect),
                "retry": { "period_init_ms": 250, "period_max_ms": 2000 },
            },
            "transport": {
                "unicast": { "max_sessions": MAX_CLIENTS, "accept_pending": MAX_PENDING_CONNECTIONS },
            },
        });
        let session = open_session(config).map_err(|why| {
            format!("cannot listen at {}: {why}; choose another with --listen", listen.join(", "))
        })?;
        Ok(Some(Self {
            arguments,
            exit_code,
            session,
            last_sampled: Instant::now(),
            last_cpu_time: ProcessTime::try_now()?,
            load: 0.0,
            connected_relays: 0,
        }))
    }

    /// The line that tells the operator where the router listens.
    pub(super) fn listening_line(&self) -> String {
        let listen = to_strings(&self.arguments.listen);
        if self.arguments.json {
            json!({ "event": "listening", "listen": listen }).to_string()
        } else {
            format!("relaying at {}", listen.join(", "))
        }
    }

    /// Samples the load and publishes it to the clients. Returns a line for the operator, if any.
    pub(super) fn report_load(&mut self) -> Result<Option<String>> {
        let now = Instant::now();
        let cpu_time = ProcessTime::try_now()?;
        let used = cpu_time.duration_since(self.last_cpu_time);
        let sample = used.div_duration_f64(now - self.last_sampled) / self.arguments.cores;
        self.last_sampled = now;
        self.last_cpu_time = cpu_time;
        self.load += LOAD_SMOOTHING * (sample - self.load);
        let report = self.session.put(load_key(self.session.zid()), format!("{:.3}", self.load));
        report.priority(Priority::InteractiveHigh).wait().map_err(strip_source_location)?;

        let relays = self.session.info().routers_zid().wait().count();
        let has_changed = std::mem::replace(&mut self.connected_relays, relays) != relays;
        if self.arguments.json {
            let event = json!({
                "event": "load",
                "load": self.load,
                "processor_seconds": cpu_time.as_duration().as_secs_f64(),
                "relays": relays,
            });
            return Ok(Some(event.to_string()));
        }
        Ok(has_changed.then(|| format!("other relays connected: {relays}")))
    }

    /// Ends the command with the exit code 0, and closes the router.
    pub(super) fn stop(self) {
        self.exit_code.send(Ok(0));
    }
}
