//! `madake polaris`.

use crate::driver::{Driver, Row, Settings, USUAL_RATE};
use crate::line::{Address, Baud};
use crate::worker::{Bench, News};
use crate::{emulator::Emulate, rom::Rom};
use clap::{Args, Parser, Subcommand};
use madake_module::Result;
use serde_json::json;
use std::num::{NonZeroU16, NonZeroU64};
use std::{path::PathBuf, time::Duration};

/// Print the poses that an NDI Polaris measures, or emulate one
#[derive(Parser)]
#[command(name = "polaris", bin_name = "madake polaris")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) job: Job,
    /// Report in JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
pub(crate) enum Job {
    /// Print a line for each tool and frame
    Track(Track),
    /// Be a tracker with moving tools; type `help` while it runs to see what can go wrong
    Emulate(Emulate),
}

#[derive(Args)]
pub(crate) struct Track {
    /// A serial port such as /dev/ttyUSB0, or HOST or HOST:PORT
    device: Address,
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

pub(crate) fn interval(rate: Option<NonZeroU16>) -> Duration {
    Duration::from_secs(1) / rate.map_or(USUAL_RATE, NonZeroU16::get).into()
}

impl Track {
    pub(crate) fn run(self, json: bool, bench: &Bench) -> Result<()> {
        let settings = Settings {
            address: self.device,
            roms: Rom::read_all(self.roms)?,
            baud: self.baud.unwrap_or(Baud::USUAL),
            is_textual: self.text,
            interval: interval(self.rate),
        };
        let (mut driver, mut frames) = (Driver::new(&settings, bench), 0);
        driver.run(true, &mut |rows| {
            frames += u64::from(rows.iter().any(|(_, record)| record.frame.is_some()));
            rows.iter().for_each(|row| bench.tell(News::Result(describe(row, json))));
            if self.count.is_some_and(|count| frames >= count.get()) {
                bench.stop();
            }
        })?;
        for (name, tally) in driver.tallies() {
            bench.tell(News::Note(format!(
                "{name}: {} frames, {} skipped",
                tally.delivered,
                tally.skipped()
            )));
        }
        Ok(())
    }
}

pub(crate) fn describe((name, record): &Row, json: bool) -> String {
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
