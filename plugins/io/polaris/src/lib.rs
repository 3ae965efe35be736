//! NDI's Polaris trackers, through their Combined API, and an emulator of one.

mod alerts;
mod codes;
mod command;
mod dialogue;
mod driver;
mod emulator;
mod line;
mod platform;
mod ports;
#[cfg(test)]
mod recordings;
mod report;
mod rom;
mod tally;
#[cfg(test)]
mod tests;
mod wire;
mod worker;

use command::{Arguments, Job};
use driver::{Driver, Row, Settings};
use line::Baud;
use madake_command::parse;
use madake_module::abi::{RSome, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Time};
use madake_world::Pose;
use madake_world::console::{Command, CommandProvider, Console};
use madake_world::tracker::{Reading, Sighting, Tracker, TrackerProvider};
use std::f64::consts::FRAC_1_SQRT_2;
use std::sync::mpsc;
use worker::{News, Worker};

/// How a tracker stands in the room: it faces the user with its X down, 1.5 m from their tools.
const MOUNTING: Pose =
    Pose { position: [0.0, 0.0, -1.5], rotation: [FRAC_1_SQRT_2, -FRAC_1_SQRT_2, 0.0, 0.0] };

struct Polaris {
    host: Host<Self>,
    console: Console,
    node: NodeId,
    worker: Option<Worker>,
    readings: RVec<Reading>,
    done: Option<Reply<u8>>,
    /// Takes what the user types to the emulator.
    keyboard: Option<mpsc::Sender<String>>,
}

impl Module for Polaris {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Command>().and_then(|()| host.offer::<Tracker>())?;
        let node = host.add_callback("news", Place::Root, Self::take_news)?;
        let is_command = host.setting::<String>("madake.command")?.as_deref() == Some("polaris");
        let worker = (!is_command).then(|| track(&host, node)).transpose()?;
        let (console, (readings, done, keyboard)) = (host.service()?, Default::default());
        Ok(Self { host, console, node, worker, readings, done, keyboard })
    }
}

fn reading((name, record): Row, time: Time) -> Reading {
    let mut sighting = record.sighting;
    if let Sighting::Valid(fix) | Sighting::OutOfVolume(fix) = &mut sighting {
        fix.pose = MOUNTING.then(fix.pose);
    }
    Reading { tool: name.into(), time, sighting }
}

/// Starts on the device that the user's settings name.
fn track(host: &Host<Polaris>, node: NodeId) -> Result<Worker> {
    let roms = host.setting::<String>("polaris.roms")?.unwrap_or_default();
    let settings = Settings {
        address: host
            .setting("polaris.device")?
            .ok_or("say where the tracker is, such as --set polaris.device=/dev/ttyUSB0")?,
        roms: rom::Rom::read_all(roms.split_terminator(',').map(str::trim))?,
        baud: host.setting("polaris.baud")?.unwrap_or(Baud::USUAL),
        is_textual: host.setting("polaris.text")?.unwrap_or(false),
        interval: command::interval(host.setting("polaris.rate")?),
    };
    let clock = host.clock();
    Worker::start(host.waker(node), move |bench| {
        Driver::new(&settings, bench).run(false, &mut |rows| {
            bench.tell(News::Readings(
                rows.into_iter().map(|row| reading(row, clock.now())).collect(),
            ));
        })
    })
}

impl Polaris {
    fn take_news(&mut self) -> Result<()> {
        self.readings.clear();
        while let Some(keyboard) = &self.keyboard
            && let RSome(line) = self.console.read_line(self.node)?
        {
            let _ = keyboard.send(line.into());
        }
        for news in self.worker.iter().flat_map(|worker| worker.news.try_iter()) {
            match news {
                News::Readings(readings) => self.readings.extend(readings),
                News::Result(line) => self.console.print(line.as_str().into())?,
                News::Note(text) => self.host.info(text),
                News::Warning(text) => self.host.warn(text),
                News::End(outcome) => match self.done.take() {
                    Some(done) => done.send(outcome.map(|()| 0)),
                    None => outcome?,
                },
            }
        }
        Ok(())
    }
}

impl TrackerProvider for Polaris {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.node)
    }

    fn readings(&mut self) -> Result<RVec<Reading>> {
        Ok(self.readings.clone())
    }
}

impl CommandProvider for Polaris {
    fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()> {
        let Some((Arguments { job, json }, done)) = parse::<Arguments>(&arguments, done) else {
            return Ok(());
        };
        let (waker, (keyboard, typed)) = (self.host.waker(self.node), mpsc::channel());
        self.keyboard = matches!(job, Job::Emulate(_)).then_some(keyboard);
        self.worker = Some(Worker::start(waker, move |bench| match job {
            Job::Track(track) => track.run(json, bench),
            Job::Emulate(emulate) => emulate.run(json, bench, typed),
        })?);
        self.done = Some(done);
        self.host.wake(self.node);
        Ok(())
    }
}

impl Drop for Polaris {
    fn drop(&mut self) {
        self.worker.iter_mut().for_each(Worker::stop);
        let _ = self.take_news();
    }
}

madake_module::export_module!(Polaris);
