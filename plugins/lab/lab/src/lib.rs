//! The `madake lab` command: a deterministic network simulator that runs the standard modules, and
//! the experiments and benchmarks built on it.

mod bench;
mod drift;
mod faults;
mod findings;
mod handball;
mod output_folder;
mod partition;
mod peer_process;
mod plane;
mod plots;
mod probes;
mod reckoning;
mod repair;
mod runner;
mod simulator;
mod statistics;
mod tracked_hand;
mod tree;
mod value_parsers;
mod world;

use clap::{Parser, Subcommand};
use findings::Findings;
use madake_command::parse;
use madake_module::abi::{RString, RVec};
use madake_module::{Host, Module, Place, Reply, Result};
use madake_world::console::{Command, CommandProvider, Console};
use runner::{ExperimentRunner, RunnerMessage};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

/// Run the protocols on a simulated network. The same options give the same results
#[derive(Parser)]
#[command(name = "lab", bin_name = "madake lab")]
struct LabArguments {
    #[command(subcommand)]
    experiment: Experiment,
    /// Report in JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Experiment {
    /// Sessions through loss, partitions, crashes and contested grabs: do the survivors agree?
    Faults(faults::FaultsOptions),
    /// Every receiver misses one packet: how soon is it repaired, and after how many requests?
    Repair(repair::RepairOptions),
    /// Peers turn objects: how far do the others' copies drift, with each method?
    Drift(Box<drift::DriftOptions>),
    /// The delay doubles: how soon does `asa` know, and for how many probes?
    Probes(probes::ProbesOptions),
    /// A tracked hand makes reaches: how many packets does dead reckoning need?
    Reckoning(reckoning::ReckoningOptions),
    /// Multicast, mesh, star and tree: how many packets does each take, and how long?
    Tree(tree::TreeOptions),
    /// Bots play handball, and the owner of the ball dies: does the game finish, and alike for all?
    Handball(self::handball::HandballOptions),
    /// Avatars walk in a world with cells: does a participant's traffic grow with their number?
    World(world::WorldOptions),
    /// Avatars are shared among servers: how many get quality of service, with each method?
    Partition(partition::PartitionOptions),
    /// How fast is this machine? Unlike the rest, this uses the real clock
    Bench(bench::BenchOptions),
}

impl LabArguments {
    /// Runs the experiment and prints its results. Returns the exit code, which is 1 if a criterion
    /// failed.
    fn run(&self, runner: &ExperimentRunner) -> Result<u8> {
        let findings = match &self.experiment {
            Experiment::Faults(options) => faults::run(options, runner)?,
            Experiment::Repair(options) => repair::run(options, runner)?,
            Experiment::Drift(options) => drift::run(options, runner)?,
            Experiment::Probes(options) => probes::run(options, runner)?,
            Experiment::Reckoning(options) => reckoning::run(options),
            Experiment::Tree(options) => tree::run(options, runner)?,
            Experiment::Handball(options) => self::handball::run(options, runner)?,
            Experiment::World(options) => world::run(options, runner)?,
            Experiment::Partition(options) => partition::run(options, runner)?,
            Experiment::Bench(options) => bench::run(options, runner)?,
        };
        let exit_code = findings.exit_code();
        let lines = if self.json { vec![findings.json.to_string()] } else { findings.lines };
        for line in lines {
            runner.send(RunnerMessage::Result(line));
        }
        for failure in findings.failures {
            runner.send(RunnerMessage::Failure(failure));
        }
        Ok(exit_code)
    }
}

/// The module. It runs one experiment at a time on a thread of its own, and handles that thread's
/// messages on the kernel's thread.
struct Lab {
    host: Host<Self>,
    runner: Arc<ExperimentRunner>,
    messages: mpsc::Receiver<RunnerMessage>,
    /// The running experiment's thread, and the reply that takes its exit code.
    running: Option<(JoinHandle<()>, Reply<u8>)>,
}

impl Module for Lab {
    fn start(host: Host<Self>) -> Result<Self> {
        madake_kit::forward_tracing(&host);
        host.offer::<Command>()?;
        let node = host.add_callback("notes", Place::Root, Self::handle_messages)?;
        let (runner, messages) = ExperimentRunner::open(host.waker(node));
        Ok(Self { host, runner: Arc::new(runner), messages, running: None })
    }
}

impl Lab {
    fn handle_messages(&mut self) -> Result<()> {
        for message in self.messages.try_iter() {
            match message {
                RunnerMessage::Progress(line) => self.host.info(line),
                RunnerMessage::Result(line) => {
                    self.host.service::<Console>()?.print(line.as_str().into())?
                }
                RunnerMessage::Failure(line) => self.host.warn(line),
                RunnerMessage::KernelTask(task) => {
                    if let Err(why) = task(&self.host) {
                        self.host.warn(why);
                    }
                }
                RunnerMessage::End(code) => {
                    if let Some((thread, done)) = self.running.take() {
                        done.send(
                            thread
                                .join()
                                .map_or(Err("the experiment has panicked".into()), |()| code),
                        );
                    }
                }
            }
        }
        Ok(())
    }
}

impl CommandProvider for Lab {
    fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()> {
        let Some((arguments, done)) = parse::<LabArguments>(&arguments, done) else {
            return Ok(());
        };
        if self.running.is_some() {
            return Err("an experiment is running already".into());
        }
        let runner = self.runner.clone();
        let work = move || {
            runner.send(RunnerMessage::End(
                madake_module::catch_panic(|| arguments.run(&runner)).flatten(),
            ))
        };
        self.running = Some((std::thread::Builder::new().spawn(work)?, done));
        Ok(())
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.runner.cancel();
        if let Some((thread, _)) = self.running.take() {
            // The module is stopping, so there is nobody to report a panic to.
            let _ = thread.join();
        }
    }
}

madake_module::export_module!(Lab);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_accepted_up_to_their_limits() {
        for (option, within, beyond) in [
            ("bench --spell", "10ms", "9ms"),
            ("bench --spell", "1h", "61min"),
            ("reckoning --reaches", "10000", "10001"),
            ("handball --speed", "0.2", "nan"),
            ("handball --speed", "10", "10.1"),
            ("partition --sweeps", "100000", "100001"),
        ] {
            let is_accepted = |value: &str| {
                LabArguments::try_parse_from(format!("lab {option} {value}").split(' ')).is_ok()
            };
            assert!(is_accepted(within) && !is_accepted(beyond), "{option}");
        }
    }
}
