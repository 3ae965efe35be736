//! A driver for NDI's Polaris optical trackers, which speaks their Combined API, and an emulator of
//! such a tracker. The module offers `tracker/1` and the command `madake polaris`.

mod alerts;
mod client;
mod codes;
mod command;
mod driver;
mod emulator;
mod frame_counter;
mod line;
mod platform;
mod port_handles;
mod record_format;
#[cfg(test)]
mod recordings;
mod report;
mod rom;
#[cfg(test)]
mod tests;
mod wire;
mod worker;

use command::{PolarisArguments, PolarisSubcommand};
use driver::{DriverSettings, NamedRecord, PolarisDriver};
use line::Baud;
use madake_command::parse;
use madake_module::abi::{RSome, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Time};
use madake_world::Pose;
use madake_world::console::{Command, CommandProvider, Console};
use madake_world::tracker::{Reading, Sighting, Tracker, TrackerProvider};
use std::f64::consts::FRAC_1_SQRT_2;
use std::sync::mpsc;
use worker::{DeviceWorker, WorkerEvent};

/// The assumed pose of the tracker in the room: it faces the user with its X axis down, 1.5 m from
/// the user's tools.
const TRACKER_IN_ROOM: Pose =
    Pose { position: [0.0, 0.0, -1.5], rotation: [FRAC_1_SQRT_2, -FRAC_1_SQRT_2, 0.0, 0.0] };

struct PolarisModule {
    host: Host<Self>,
    console: Console,
    node: NodeId,
    worker: Option<DeviceWorker>,
    readings: RVec<Reading>,
    /// Takes the exit code of `madake polaris`, while that command runs.
    exit_code: Option<Reply<u8>>,
    /// Passes the lines that the user types to the emulator, while the emulator runs.
    console_lines: Option<mpsc::Sender<String>>,
}

impl Module for PolarisModule {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Command>()?;
        host.offer::<Tracker>()?;
        let node = host.add_callback("news", Place::Root, Self::handle_events)?;
        let is_command = host.setting::<String>("madake.command")?.as_deref() == Some("polaris");
        let worker = if is_command { None } else { Some(start_tracking(&host, node)?) };
        let console = host.service()?;
        Ok(Self {
            host,
            console,
            node,
            worker,
            readings: RVec::new(),
            exit_code: None,
            console_lines: None,
        })
    }
}

fn to_reading((name, record): NamedRecord, time: Time) -> Reading {
    let mut sighting = record.sighting;
    if let Sighting::Valid(fix) | Sighting::OutOfVolume(fix) = &mut sighting {
        fix.pose = TRACKER_IN_ROOM.then(fix.pose);
    }
    Reading { tool: name.into(), time, sighting }
}

/// Starts the driver on the device that the user's `polaris.*` settings name.
fn start_tracking(host: &Host<PolarisModule>, node: NodeId) -> Result<DeviceWorker> {
    let roms = host.setting::<String>("polaris.roms")?.unwrap_or_default();
    let settings = DriverSettings {
        address: host
            .setting("polaris.device")?
            .ok_or("say where the tracker is, such as --set polaris.device=/dev/ttyUSB0")?,
        roms: rom::ToolDefinition::read_all(roms.split_terminator(',').map(str::trim))?,
        baud: host.setting("polaris.baud")?.unwrap_or(Baud::DEFAULT),
        uses_tx: host.setting("polaris.text")?.unwrap_or(false),
        interval: driver::frame_interval(host.setting("polaris.rate")?),
    };
    let clock = host.clock();
    DeviceWorker::start(host.waker(node), move |context| {
        PolarisDriver::new(&settings, context).run(false, &mut |records| {
            context.send(WorkerEvent::Readings(
                records.into_iter().map(|tool| to_reading(tool, clock.now())).collect(),
            ));
        })
    })
}

impl PolarisModule {
    fn handle_events(&mut self) -> Result<()> {
        self.readings.clear();
        while let Some(console_lines) = &self.console_lines
            && let RSome(line) = self.console.read_line(self.node)?
        {
            let _ = console_lines.send(line.into());
        }
        for event in self.worker.iter().flat_map(|worker| worker.events.try_iter()) {
            match event {
                WorkerEvent::Readings(readings) => self.readings.extend(readings),
                WorkerEvent::Output(line) => self.console.print(line.as_str().into())?,
                WorkerEvent::Info(text) => self.host.info(text),
                WorkerEvent::Warning(text) => self.host.warn(text),
                WorkerEvent::Finished(outcome) => match self.exit_code.take() {
                    Some(exit_code) => exit_code.send(outcome.map(|()| 0)),
                    None => outcome?,
                },
            }
        }
        Ok(())
    }
}

impl TrackerProvider for PolarisModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.node)
    }

    fn readings(&mut self) -> Result<RVec<Reading>> {
        Ok(self.readings.clone())
    }
}

impl CommandProvider for PolarisModule {
    fn run(&mut self, arguments: RVec<RString>, exit_code: Reply<u8>) -> Result<()> {
        let Some((PolarisArguments { subcommand, json }, exit_code)) =
            parse::<PolarisArguments>(&arguments, exit_code)
        else {
            return Ok(());
        };
        let waker = self.host.waker(self.node);
        let (console_lines, typed) = mpsc::channel();
        self.console_lines =
            matches!(subcommand, PolarisSubcommand::Emulate(_)).then_some(console_lines);
        self.worker = Some(DeviceWorker::start(waker, move |context| match subcommand {
            PolarisSubcommand::Track(track) => track.run(json, context),
            PolarisSubcommand::Emulate(emulate) => emulate.run(json, context, typed),
        })?);
        self.exit_code = Some(exit_code);
        self.host.wake(self.node);
        Ok(())
    }
}

impl Drop for PolarisModule {
    fn drop(&mut self) {
        if let Some(worker) = &mut self.worker {
            worker.stop();
        }
        let _ = self.handle_events();
    }
}

madake_module::export_module!(PolarisModule);
