//! `lab repair`: NACK suppression in reliable multicast. Many receivers miss the same packet, and
//! the experiment measures how soon it is retransmitted and how many repair requests (NACKs) they
//! send.

use crate::simulator::{
    BROADCAST_CHANNEL, LinkImpairments, MachineId, MachineSetup, ModuleStack, Simulator,
};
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

/// Each repair must take less than this many one-way delays, or a second if that is longer.
const REPAIR_LIMIT_IN_DELAYS: f64 = 20.0;
/// The mean number of NACKs for a lost packet must stay below this, however many receivers miss it.
const MAX_MEAN_REQUESTS: f64 = 10.0;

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

/// The measurements of one lost packet.
struct RepairTrial {
    /// The time from the sending until every receiver had the packet.
    seconds: f64,
    /// How many NACKs the receivers sent.
    requests: f64,
}

pub(crate) fn run(options: &RepairOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let mut session = RepairSession::start_all(options, runner)?;
    let mut trials = Vec::new();
    for trial in 1..=options.trials {
        runner.check_cancelled()?;
        let before = session.requests()?;
        let seconds = session.lose_a_packet(trial.into())?.as_secs_f64();
        session.simulator.run_for(PAUSE_BETWEEN_TRIALS)?;
        trials.push(RepairTrial { seconds, requests: (session.requests()? - before) as f64 });
    }
    Ok(summarise(options, &trials))
}

/// Reports the trials. They fail if any repair was too slow, or if the mean number of NACKs is below
/// one or shows no suppression.
fn summarise(options: &RepairOptions, results: &[RepairTrial]) -> Findings {
    let RepairOptions { receivers, delay, trials, .. } = options;
    let seconds = || results.iter().map(|trial| trial.seconds);
    let requests = || results.iter().map(|trial| trial.requests);
    let mean_seconds = mean(seconds());
    let most_seconds = maximum(seconds());
    let mean_requests = mean(requests());
    let most_requests = maximum(requests());

    let mut failures = Vec::new();
    let time_limit = (REPAIR_LIMIT_IN_DELAYS * *delay as f64 / 1e3).max(1.0);
    if most_seconds >= time_limit {
        failures.push(format!("a repair took {time_limit} s or more"));
    }
    if !(1.0..MAX_MEAN_REQUESTS).contains(&mean_requests) {
        failures.push(format!(
            "the mean number of requests should be at least 1, and under {MAX_MEAN_REQUESTS}"
        ));
    }
    Findings {
        json: json!({ "receivers": receivers, "trials": trials, "seconds": { "mean": mean_seconds, "worst": most_seconds }, "requests": { "mean": mean_requests, "worst": most_requests } }),
        lines: vec![
            format!("{trials} packets, each missed by all {receivers} receivers at {delay} ms"),
            format!(
                "seconds until all had it: {mean_seconds:.3} on average, {most_seconds:.3} at worst"
            ),
            format!("requests: {mean_requests:.2} on average, {most_requests} at worst"),
        ],
        failures,
    }
}

impl RepairSession {
    fn start_all(options: &RepairOptions, runner: &ExperimentRunner) -> Result<Self> {
        let mut simulator = Simulator::new(options.seed);
        let line =
            Impairment { delay: Duration::from_millis(options.delay) / 2, ..Impairment::default() };
        let mut setup =
            MachineSetup::new(ModuleStack::UpToChannels, LinkImpairments::symmetric(line));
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
        self.simulator.network().impair(
            self.sender,
            LinkImpairments { up: Impairment { loss: 1.0, ..self.line }, down: self.line },
        );
        self.send()?;
        self.simulator.network().impair(self.sender, LinkImpairments::symmetric(self.line));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_repair_or_a_nack_implosion_fails() {
        let failures = |delay, seconds, requests| {
            let options = RepairOptions { receivers: 1000, delay, trials: 1, seed: 1 };
            summarise(&options, &[RepairTrial { seconds, requests }]).failures.len()
        };
        assert_eq!(
            [failures(50, 0.33, 7.0), failures(0, 0.9, 1.0), failures(500, 9.0, 3.0)],
            [0; 3]
        );
        assert_eq!(
            [failures(50, 1.0, 3.0), failures(50, 0.3, 10.0), failures(50, 0.3, 0.0)],
            [1; 3]
        );
    }
}
