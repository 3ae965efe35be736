//! `madake lab`: the standard modules on a simulated network, and experiments on that.

mod bench;
mod drift;
mod faults;
mod hand;
mod handball;
mod notebook;
mod numbers;
mod out;
mod partition;
mod plots;
mod probes;
mod reckoning;
mod repair;
mod simulator;
mod tree;
mod world;

use clap::{Parser, Subcommand};
use madake_command::parse;
use madake_module::abi::{RString, RVec};
use madake_module::{Host, Module, Place, Reply, Result};
use madake_world::console::{Command, CommandProvider, Console};
use notebook::{Note, Notebook};
use numbers::{amount, mean};
use serde_json::Value;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

/// Run the protocols on a simulated network. The same options give the same results
#[derive(Parser)]
#[command(name = "lab", bin_name = "madake lab")]
struct Arguments {
    #[command(subcommand)]
    experiment: Experiment,
    /// Report in JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Experiment {
    /// Sessions through loss, partitions, crashes and contested grabs: do the survivors agree?
    Faults(faults::Options),
    /// Every receiver misses one packet: how soon is it repaired, and after how many requests?
    Repair(repair::Options),
    /// Peers turn objects: how far do the others' copies drift, with each method?
    Drift(Box<drift::Options>),
    /// The delay doubles: how soon does `asa` know, and for how many probes?
    Probes(probes::Options),
    /// A tracked hand makes reaches: how many packets does dead reckoning need?
    Reckoning(reckoning::Options),
    /// Multicast, mesh, star and tree: how many packets does each take, and how long?
    Tree(tree::Options),
    /// Bots play handball, and the owner of the ball dies: does the game finish, and alike for all?
    Handball(self::handball::Options),
    /// Avatars walk in a world with cells: does a participant's traffic grow with their number?
    World(world::Options),
    /// Avatars are shared among servers: how many get quality of service, with each method?
    Partition(partition::Options),
    /// How fast is this machine? Unlike the rest, this uses the real clock
    Bench(bench::Options),
}

struct Findings {
    json: Value,
    lines: Vec<String>,
    has_passed: bool,
}

impl Arguments {
    fn run(&self, notebook: &Notebook) -> Result<u8> {
        let Findings { json, lines, has_passed } = match &self.experiment {
            Experiment::Faults(options) => faults::run(options, notebook)?,
            Experiment::Repair(options) => repair::run(options, notebook)?,
            Experiment::Drift(options) => drift::run(options, notebook)?,
            Experiment::Probes(options) => probes::run(options, notebook)?,
            Experiment::Reckoning(options) => reckoning::run(options),
            Experiment::Tree(options) => tree::run(options, notebook)?,
            Experiment::Handball(options) => self::handball::run(options, notebook)?,
            Experiment::World(options) => world::run(options, notebook)?,
            Experiment::Partition(options) => partition::run(options, notebook)?,
            Experiment::Bench(options) => bench::run(options, notebook)?,
        };
        let lines = if self.json { vec![json.to_string()] } else { lines };
        lines.into_iter().for_each(|line| notebook.write(Note::Result(line)));
        Ok(u8::from(!has_passed))
    }
}

struct Lab {
    host: Host<Self>,
    notebook: Arc<Notebook>,
    notes: mpsc::Receiver<Note>,
    running: Option<(JoinHandle<()>, Reply<u8>)>,
}

impl Module for Lab {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Command>()?;
        let node = host.add_callback("notes", Place::Root, Self::pass_notes_on)?;
        let (notebook, notes) = Notebook::open(host.waker(node));
        Ok(Self { host, notebook: Arc::new(notebook), notes, running: None })
    }
}

impl Lab {
    fn pass_notes_on(&mut self) -> Result<()> {
        for note in self.notes.try_iter() {
            match note {
                Note::Progress(line) => self.host.info(line),
                Note::Result(line) => {
                    self.host.service::<Console>()?.print(line.as_str().into())?
                }
                Note::Errand(errand) => {
                    errand(&self.host).unwrap_or_else(|why| self.host.warn(why))
                }
                Note::End(code) => {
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
        let Some((arguments, done)) = parse::<Arguments>(&arguments, done) else {
            return Ok(());
        };
        if self.running.is_some() {
            return Err("an experiment is running already".into());
        }
        let notebook = self.notebook.clone();
        let work = move || {
            notebook
                .write(Note::End(madake_module::catch_panic(|| arguments.run(&notebook)).flatten()))
        };
        self.running = Some((std::thread::Builder::new().spawn(work)?, done));
        Ok(())
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.notebook.cancel();
        self.running.take().map(|(thread, _)| thread.join());
    }
}

madake_module::export_module!(Lab);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_taken_up_to_their_limits() {
        for (option, within, beyond) in [
            ("bench --spell", "10ms", "9ms"),
            ("bench --spell", "1h", "61min"),
            ("reckoning --reaches", "10000", "10001"),
            ("handball --speed", "0.2", "nan"),
            ("handball --speed", "10", "10.1"),
            ("partition --sweeps", "100000", "100001"),
        ] {
            let is_taken = |value: &str| {
                Arguments::try_parse_from(format!("lab {option} {value}").split(' ')).is_ok()
            };
            assert!(is_taken(within) && !is_taken(beyond), "{option}");
        }
    }
}
