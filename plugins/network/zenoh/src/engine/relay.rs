//! `madake relay`: a stock Zenoh router, which also says how busy it is.

use super::connection::{self, load_key, strip_source_location};
use crate::locator::RelayLocator;
use cpu_time::ProcessTime;
use madake_module::Result;
use serde_json::json;
use std::time::Instant;
use zenoh::{Session, Wait, qos::Priority};

const MAX_CLIENTS: usize = 16_384;
/// All the participants of a relay that has died come at once.
const MAX_ARRIVING: usize = 1024;
/// The weight of the last second in the load.
const NOVELTY: f64 = 0.3;

/// Carry sessions for participants who only connect outwards. A relay cannot read what it carries
#[derive(clap::Parser)]
#[command(name = "relay", bin_name = "madake relay")]
pub(super) struct RelayArguments {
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
    #[arg(long, value_name = "N", default_value_t = 1.0, value_parser = cores)]
    cores: f64,
    /// Report in JSON, each second
    #[arg(long)]
    json: bool,
}

fn cores(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|it| (0.0001..=1024.0).contains(it))
        .ok_or("give a number from 0.0001 to 1,024")
}

pub(super) struct RelayServer {
    arguments: RelayArguments,
    session: Session,
    last_reading: (Instant, ProcessTime),
    load: f64,
    /// How many other relays it was last connected to.
    relays: usize,
}

impl RelayServer {
    /// Also returns the line that says so.
    pub(super) fn start(arguments: RelayArguments) -> Result<(Self, String)> {
        let [listen, connect] = [&arguments.listen, &arguments.connect]
            .map(|it| Vec::from_iter(it.iter().map(RelayLocator::to_string)));
        let session = connection::open(json!({
            "mode": "router",
            "listen": { "endpoints": listen },
            "connect": { "endpoints": connect, "retry": { "period_init_ms": 250, "period_max_ms": 2000 } },
            "transport": { "unicast": { "max_sessions": MAX_CLIENTS, "accept_pending": MAX_ARRIVING } },
        }));
        let session = session.map_err(|why| {
            format!("cannot listen at {}: {why}; choose another with --listen", listen.join(", "))
        })?;
        let line = if arguments.json {
            json!({ "event": "listening", "listen": listen }).to_string()
        } else {
            format!("relaying at {}", listen.join(", "))
        };
        let last_reading = (Instant::now(), ProcessTime::try_now()?);
        Ok((Self { arguments, session, last_reading, load: 0.0, relays: 0 }, line))
    }

    /// Tells the participants the load. Returns a line for the operator, if there is one.
    pub(super) fn report(&mut self) -> Result<Option<String>> {
        let (now, spent) = (Instant::now(), ProcessTime::try_now()?);
        let (then, before) = std::mem::replace(&mut self.last_reading, (now, spent));
        let busy = spent.duration_since(before).div_duration_f64(now - then) / self.arguments.cores;
        self.load += NOVELTY * (busy - self.load);
        let report = self.session.put(load_key(self.session.zid()), format!("{:.3}", self.load));
        report.priority(Priority::InteractiveHigh).wait().map_err(strip_source_location)?;

        let relays = self.session.info().routers_zid().wait().count();
        let has_changed = std::mem::replace(&mut self.relays, relays) != relays;
        Ok(if self.arguments.json {
            let seconds = spent.as_duration().as_secs_f64();
            Some(json!({ "event": "load", "load": self.load, "processor_seconds": seconds, "relays": relays }).to_string())
        } else {
            has_changed.then(|| format!("other relays connected: {relays}"))
        })
    }
}
