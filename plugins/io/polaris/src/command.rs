//! The arguments of `madake polaris`, and its subcommand `track`.

use crate::driver::{DriverSettings, PolarisDriver, frame_interval};
use crate::line::{Baud, DeviceAddress};
use crate::record_format::format_record;
use crate::worker::{WorkerContext, WorkerEvent};
use crate::{emulator::EmulateArguments, rom::ToolDefinition};
use clap::{Args, Parser, Subcommand};
use madake_module::Result;
use std::num::{NonZeroU16, NonZeroU64};
use std::path::PathBuf;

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

impl TrackArguments {
    pub(crate) fn run(self, json: bool, context: &WorkerContext) -> Result<()> {
        let settings = DriverSettings {
            address: self.device,
            roms: ToolDefinition::read_all(self.roms)?,
            baud: self.baud.unwrap_or(Baud::DEFAULT),
            uses_tx: self.text,
            interval: frame_interval(self.rate),
        };
        let mut driver = PolarisDriver::new(&settings, context);
        let mut frames = 0;
        driver.run(true, &mut |records| {
            if records.iter().any(|(_, record)| record.frame.is_some()) {
                frames += 1;
            }
            for (name, record) in &records {
                context.send(WorkerEvent::Output(format_record(name, record, json)));
            }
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
