//! `madake polaris`.

use crate::driver::{DEFAULT_FRAME_RATE, DriverSettings, NamedRecord, PolarisDriver};
use crate::line::{Baud, DeviceAddress};
use crate::worker::{WorkerContext, WorkerEvent};
use crate::{emulator::EmulateArguments, rom::ToolDefinition};
use clap::{Args, Parser, Subcommand};
use madake_module::Result;
use serde_json::json;
use std::num::{NonZeroU16, NonZeroU64};
use std::{path::PathBuf, time::Duration};

/// Print the poses that an NDI Polaris measures, or emulate one
#[derive(Parser)]
#[command(name = "polaris", bin_name = "madake polaris")]
pub(crate) struct PolarisArguments {
    #[command(subcommand)]
    pub(crate) subcommand: PolarisSubcommand,
    /// Report in JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
pub(crate) enum PolarisSubcommand {
    /// Print a line for each tool and frame
    Track(TrackArguments),
    /// Be a tracker with moving tools; type `help` while it runs to see what can go wrong
    Emulate(EmulateArguments),
}

#[derive(Args)]
pub(crate) struct TrackArguments {
    /// A serial port such as /dev/ttyUSB0, or HOST or HOST:PORT
    device: DeviceAddress,
    /// The definition of a passive tool, which takes the file's name
    #[arg(long = "rom", value_name = "FILE")]
    roms: Vec<PathBuf>,
    /// Stop after so many frames
    #[arg(long, value_name = "N")]
    count: Option<NonZeroU64>,
    /// The speed of a serial port [default: 115200]
    #[arg(long, value_name = "RATE")]
    baud: Option<Baud>,
    /// Poll with TX, and not BX
    #[arg(long)]
    text: bool,
    /// The device's frames a second [default: 60]
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU16>,
}

pub(crate) fn frame_interval(rate: Option<NonZeroU16>) -> Duration {
    Duration::from_secs(1) / rate.map_or(DEFAULT_FRAME_RATE, NonZeroU16::get).into()
}

impl TrackArguments {
    pub(crate) fn run(self, json: bool, context: &WorkerContext) -> Result<()> {
        let settings = DriverSettings {
            address: self.device,
            roms: ToolDefinition::read_all(self.roms)?,
            baud: self.baud.unwrap_or(Baud::DEFAULT),
            uses_tx: self.text,
            interval: frame_interval(self.rate),
        };
        let (mut driver, mut frames) = (PolarisDriver::new(&settings, context), 0);
        driver.run(true, &mut |records| {
            frames += u64::from(records.iter().any(|(_, record)| record.frame.is_some()));
            records.iter().for_each(|tool| context.send(WorkerEvent::Output(describe(tool, json))));
            if self.count.is_some_and(|count| frames >= count.get()) {
                context.stop();
            }
        })?;
        for (name, frame_counter) in driver.frame_counters() {
            context.send(WorkerEvent::Info(format!(
                "{name}: {} frames, {} skipped",
                frame_counter.delivered,
                frame_counter.skipped()
            )));
        }
        Ok(())
    }
}

pub(crate) fn describe((name, record): &NamedRecord, json: bool) -> String {
    let (fix, status) = (record.sighting.fix(), record.sighting);
    if json {
        let line = json!({
            "tool": record.handle.0,
            "name": name,
            "frame": record.frame,
            "status": status.to_string(),
            "position": fix.map(|it| it.pose.position),
            "rotation": fix.map(|it| it.pose.rotation),
            "residual": fix.map(|it| it.error),
        });
        return line.to_string();
    }
    let pose = fix.map(|fix| {
        let ([x, y, z], [i, j, k, w]) = (fix.pose.position.map(|it| it * 1e3), fix.pose.rotation);
        let error = fix.error.unwrap_or_default() * 1e3;
        format!("{x:8.2} {y:8.2} {z:8.2} mm  {i:7.4} {j:7.4} {k:7.4} {w:7.4}  ±{error:.2} mm")
    });
    let frame = record.frame.map(|it| it.to_string()).unwrap_or_default();
    format!("{name:10} {frame:>7} {status:13} {}", pose.unwrap_or_default()).trim_end().into()
}
