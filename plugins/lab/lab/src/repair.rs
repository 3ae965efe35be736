//! `lab repair`: NACK suppression in reliable multicast. Many receivers miss the same packet, and
//! the experiment measures how soon it is retransmitted and how many repair requests (NACKs) they
//! send.

use crate::simulator::{BROADCAST_CHANNEL, MachineId, MachineSetup, ModuleStack, Simulator};
use crate::statistics::{maximum, mean};
use crate::{ExperimentRunner, Findings};
use madake_kit::Impairment;
use madake_module::Result;
use serde_json::json;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(1);
const PAUSE_BETWEEN_TRIALS: Duration = Duration::from_secs(2);
/// The experiment fails if a receiver still lacks a message after this time.
const REPAIR_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct RepairOptions {
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..=4000))]
    receivers: u16,
    /// The delay from any machine to any other, in milliseconds
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u64).range(..=1000))]
    delay: u64,
    /// How many packets to lose, one after the other
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    trials: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// A simulated session of one sender and many receivers.
struct RepairSession {
    simulator: Simulator,
    /// The impairment of each machine's link, in each direction.
    line: Impairment,
    sender: MachineId,
    receivers: Vec<MachineId>,
}

pub(crate) fn run(options: &RepairOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let mut session = RepairSession::start_all(options, runner)?;
    let (mut seconds, mut requests) = (Vec::new(), Vec::new());
    for trial in 1..=options.trials {
        runner.check_cancelled()?;
        let before = session.requests()?;
        seconds.push(session.lose_a_packet(trial.into())?.as_secs_f64());
        session.simulator.run_for(PAUSE_BETWEEN_TRIALS)?;
        requests.push((session.requests()? - before) as f64);
    }
    let [(mean_seconds, most_seconds), (mean_requests, most_requests)] =
        [seconds, requests].map(|all| (mean(all.iter().copied()), maximum(all)));
    let RepairOptions { receivers, delay, trials, .. } = options;
    Ok(Findings {
        json: json!({ "receivers": receivers, "trials": trials, "seconds": { "mean": mean_seconds, "worst": most_seconds }, "requests": { "mean": mean_requests, "worst": most_requests } }),
        lines: vec![
            format!("{trials} packets, each missed by all {receivers} receivers at {delay} ms"),
            format!(
                "seconds until all had it: {mean_seconds:.3} on average, {most_seconds:.3} at worst"
            ),
            format!("requests: {mean_requests:.2} on average, {most_requests} at worst"),
        ],
        has_passed: true,
    })
}

impl RepairSession {
    fn start_all(options: &RepairOptions, runner: &ExperimentRunner) -> Result<Self> {
        let (mut simulator, line) = (
            Simulator::new(options.seed),
            Impairment { delay: Duration::from_millis(options.delay) / 2, ..Impairment::default() },
        );
        let mut setup = MachineSetup::new(ModuleStack::UpToChannels, [line; 2]);
        // This turns off crowd mode, in which the sender would tell each receiver of all the
        // others.
        setup.settings.push(("channels.crowd", u16::MAX.to_string()));
        let sender = simulator.start(&setup)?;
        let groups = simulator.on(sender, |machine| machine.transport.groups())?;
        let requests = groups[BROADCAST_CHANNEL.0 as usize % groups.len()];
        // Receivers hear each other's NACKs but not each other's heartbeats, since a million peer
        // records would not fit in one process.
        simulator.network().drop_filter = Some(Box::new(move |from, to, group| {
            from != sender && to != sender && group != requests
        }));
        let receivers = (0..options.receivers)
            .map(|_| runner.check_cancelled().and_then(|()| simulator.start(&setup)))
            .collect::<Result<_>>()?;
        simulator.run_for(PAUSE_BETWEEN_TRIALS + line.delay * 8)?;
        let mut session = Self { simulator, line, sender, receivers };
        // The first message tells the receivers where the stream begins.
        session.send()?;
        session.await_messages(1)?;
        Ok(session)
    }

    /// Sends a message that is lost on the sender's uplink, and returns the time until every
    /// receiver has it.
    fn lose_a_packet(&mut self, earlier_messages: u64) -> Result<Duration> {
        self.simulator
            .network()
            .impair(self.sender, [Impairment { loss: 1.0, ..self.line }, self.line]);
        self.send()?;
        self.simulator.network().impair(self.sender, [self.line; 2]);
        self.await_messages(earlier_messages + 1)
    }

    fn send(&mut self) -> Result<()> {
        self.simulator.on(self.sender, |machine| machine.checker.borrow_mut().send(None, 1000))
    }

    /// Runs until every receiver has `count` messages, and returns how long that took.
    fn await_messages(&mut self, count: u64) -> Result<Duration> {
        let began = self.simulator.now();
        for receiver in &self.receivers {
            while self.simulator.on(*receiver, |machine| Ok(machine.checker.borrow().messages))?
                < count
            {
                if self.simulator.now().since(began) > REPAIR_TIMEOUT {
                    return Err(format!("{receiver} never got message {count}").into());
                }
                self.simulator.run_for(POLL_INTERVAL)?;
            }
        }
        Ok(self.simulator.now().since(began))
    }

    /// The total number of NACKs that the receivers have sent so far.
    fn requests(&mut self) -> Result<u64> {
        self.receivers
            .iter()
            .map(|id| {
                self.simulator.on(*id, |machine| Ok(machine.channels.traffic()?.requests_sent))
            })
            .sum()
    }
}
