//! What a Polaris answers to each command, with no I/O.

use super::hand::Hand;
use super::replies::{ENABLED, INITIALISED, OCCUPIED, binary, textual};
use crate::alerts::{ALERTS, DIAGNOSTIC_PENDING, NEW_ALERTS, TEMPERATURE_OUT_OF_RANGE, TOO_COLD};
use crate::codes::{UNKNOWN_COMMAND, WRONG_CRC, WRONG_MODE};
use crate::line::Baud;
use crate::report::{BEYOND_VOLUME, Handle, PLUGGED_IN, POSES, Record, UNPLUGGED};
use crate::wire::{number, seal, unseal};
use madake_module::abi::RSome;
use madake_world::tracker::{Fix, Sighting};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const VERSION: &str = "Polaris Control Firmware\nFreeze Tag: Madake emulator\n";
/// Error codes.
const BAD_BAUD: u8 = 0x06;
const BAD_HANDLE: u8 = 0x08;
const NO_TOOL: u8 = 0x0D;
const TOOL_NOT_INITIALISED: u8 = 0x0E;
const NOT_INITIALISED: u8 = 0x10;
const BAD_PARAMETER: u8 = 0x23;
const NO_HANDLES_LEFT: u8 = 0x2D;
const NO_SUCH_PARAMETER: u8 = 0x34;
/// In metres.
const FIT_ERROR: f64 = 1e-4;

/// How a tool appears, if not plainly.
#[derive(Clone, Copy)]
pub(crate) enum View {
    Hidden,
    OutOfVolume,
    Disabled,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Fresh,
    Setup,
    Tracking,
}

#[derive(Default)]
struct Port {
    status: u32,
    /// Of a wired tool.
    serial: Option<u32>,
    last_frame: Option<u32>,
}

pub(crate) struct Device {
    pub(crate) hand: Hand,
    pub(crate) views: BTreeMap<Handle, View>,
    /// An error code for the next command, or for the next with this name.
    pub(crate) refusal: Option<(u8, Option<String>)>,
    pub(crate) warns: bool,
    /// Each frame once, for whoever takes them.
    pub(crate) served: Vec<Record>,
    pub(crate) baud: Baud,
    interval: Duration,
    mode: Mode,
    ports: BTreeMap<Handle, Port>,
    /// The serial numbers of the tools that are plugged in, once that is settled.
    wired: Option<BTreeSet<u32>>,
    /// The bits that tell of tools which were plugged in or out.
    system_status: u16,
    alerts: u32,
    /// The alerts that have come or gone since the host last read these.
    new_alerts: u32,
}

impl Device {
    pub(crate) fn new(hand: Hand, wired: Option<u8>, interval: Duration) -> Self {
        let (views, refusal, warns, served, ports, system_status) = Default::default();
        let wired = wired.map(|count| (1..=count.into()).collect());
        Self {
            hand,
            views,
            refusal,
            warns,
            served,
            baud: Baud::AFTER_RESET,
            interval,
            mode: Mode::Fresh,
            ports,
            wired,
            system_status,
            alerts: 0,
            new_alerts: 0,
        }
    }

    /// Returns the banner.
    pub(crate) fn reset(&mut self) -> Vec<u8> {
        (self.mode, self.baud) = (Mode::Fresh, Baud::AFTER_RESET);
        self.ports.clear();
        seal("RESET")
    }

    pub(crate) fn attach(&mut self) {
        let plugged = self.ports.values().filter_map(|port| port.serial);
        let wired = self.wired.get_or_insert_with(|| plugged.collect());
        wired.extend((1..).find(|serial| !wired.contains(serial)));
        self.system_status |= PLUGGED_IN;
    }

    pub(crate) fn detach(&mut self, tool: Handle) {
        if let Some(Port { status, serial: serial @ Some(_), .. }) = self.ports.get_mut(&tool) {
            self.wired.get_or_insert_default().retain(|it| Some(*it) != *serial);
            (*status, *serial) = (*status & !OCCUPIED, None);
            self.system_status |= UNPLUGGED;
        }
    }

    pub(crate) fn raise_alert(&mut self, alert: u32) {
        self.alerts |= alert;
        self.new_alerts |= alert;
    }

    pub(crate) fn clear_alerts(&mut self) {
        self.new_alerts |= std::mem::take(&mut self.alerts);
    }

    fn status(&self) -> u16 {
        let mut status = self.system_status;
        if self.new_alerts != 0 {
            status |= DIAGNOSTIC_PENDING;
        }
        if self.alerts & TOO_COLD != 0 {
            status |= TEMPERATURE_OUT_OF_RANGE;
        }
        status
    }

    /// `line` is a command without its end.
    pub(crate) fn answer(&mut self, line: &[u8], age: Duration) -> Vec<u8> {
        let text = match line.iter().find(|byte| b": ".contains(byte)) {
            Some(b':') => unseal(line),
            _ => Some(String::from_utf8_lossy(line).into()),
        };
        let reply = text.ok_or(WRONG_CRC).and_then(|text| {
            let (name, parameters) = text.split_once([':', ' ']).unwrap_or((&text, ""));
            let name = name.to_uppercase();
            let refusal = self
                .refusal
                .take_if(|(_, only)| only.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(&name)));
            refusal.map_or_else(|| self.obey(&name, parameters, age), |(code, _)| Err(code))
        });
        reply.unwrap_or_else(|code| seal(&format!("ERROR{code:02X}")))
    }

    fn obey(&mut self, name: &str, parameters: &str, age: Duration) -> Result<Vec<u8>, u8> {
        match (name, self.mode) {
            ("RESET", _) => return Ok(self.reset()),
            ("VER", _) => return Ok(seal(VERSION)),
            ("APIREV", _) => return Ok(seal("G.001.005")),
            ("BEEP", _) => return Ok(seal("1")),
            ("GET", _) => {
                let value = match parameters {
                    ALERTS => self.alerts,
                    NEW_ALERTS => std::mem::take(&mut self.new_alerts),
                    _ => return Err(NO_SUCH_PARAMETER),
                };
                return Ok(seal(&format!("{parameters}={value}")));
            }
            ("COMM", _) => {
                self.baud =
                    Baud::all().find(|it| parameters.starts_with(it.code)).ok_or(BAD_BAUD)?
            }
            ("INIT", _) | ("TSTOP", Mode::Tracking) => self.mode = Mode::Setup,
            ("TSTART", Mode::Setup) => self.mode = Mode::Tracking,
            ("BX" | "TX", Mode::Tracking) => {
                let options = if parameters.is_empty() { Some(POSES) } else { number(parameters) };
                let options =
                    options.filter(|it| it & !BEYOND_VOLUME == POSES).ok_or(BAD_PARAMETER)?;
                let records = self.measure(options, age);
                return Ok(if name == "BX" {
                    binary(&records, self.status())
                } else {
                    textual(&records, self.status())
                });
            }
            ("PHSR", Mode::Setup) => {
                return self.list(number(parameters).unwrap_or(0)).map(|it| seal(&it));
            }
            ("PHRQ", Mode::Setup) => return Ok(seal(&self.allocate(Port::default())?.to_string())),
            ("PVWR" | "PINIT" | "PENA" | "PDIS" | "PHF", Mode::Setup)
            | ("PHINF", Mode::Setup | Mode::Tracking) => {
                return self.configure(name, parameters).map(|it| seal(&it));
            }
            (
                "TSTART" | "TSTOP" | "BX" | "TX" | "PHSR" | "PHRQ" | "PVWR" | "PINIT" | "PENA"
                | "PDIS" | "PHF" | "PHINF",
                mode,
            ) => {
                return Err(if mode == Mode::Fresh { NOT_INITIALISED } else { WRONG_MODE });
            }
            _ => return Err(UNKNOWN_COMMAND),
        }
        Ok(seal("OKAY"))
    }

    fn allocate(&mut self, port: Port) -> Result<Handle, u8> {
        let handle = (1..=u8::MAX)
            .map(Handle)
            .find(|it| !self.ports.contains_key(it))
            .ok_or(NO_HANDLES_LEFT)?;
        self.ports.insert(handle, port);
        Ok(handle)
    }

    fn list(&mut self, option: u8) -> Result<String, u8> {
        if matches!(option, 0 | 2) {
            let usual = self.ports.is_empty().then_some(1);
            for serial in self.wired.clone().unwrap_or_else(|| usual.into_iter().collect()) {
                if self.ports.values().all(|port| port.serial != Some(serial)) {
                    self.allocate(Port {
                        status: OCCUPIED,
                        serial: Some(serial),
                        last_frame: None,
                    })?;
                }
            }
            self.system_status = 0;
        }
        let stage = |status: u32| match status {
            _ if status & OCCUPIED == 0 => 1,
            _ if status & INITIALISED == 0 => 2,
            _ if status & ENABLED == 0 => 3,
            _ => 4,
        };
        let listed =
            self.ports.iter().filter(|(_, port)| option == 0 || stage(port.status) == option);
        let entries =
            Vec::from_iter(listed.map(|(handle, port)| format!("{handle}{:03X}", port.status)));
        Ok(format!("{:02X}{}", entries.len(), entries.concat()))
    }

    fn configure(&mut self, name: &str, parameters: &str) -> Result<String, u8> {
        let handle = Handle(parameters.get(..2).and_then(number).ok_or(BAD_HANDLE)?);
        let Port { status, serial, .. } = self.ports.get_mut(&handle).ok_or(BAD_HANDLE)?;
        match name {
            "PVWR" if parameters.len() != 2 + 4 + 128 => return Err(BAD_PARAMETER),
            "PVWR" => *status |= OCCUPIED,
            "PINIT" if *status & OCCUPIED == 0 => return Err(NO_TOOL),
            "PINIT" => {
                *status |= INITIALISED;
                return Ok(
                    if std::mem::take(&mut self.warns) { "WARNING02" } else { "OKAY" }.into()
                );
            }
            "PENA" if *status & INITIALISED == 0 => return Err(TOOL_NOT_INITIALISED),
            "PENA" => *status |= ENABLED,
            "PDIS" => *status &= !ENABLED,
            "PHF" => _ = self.ports.remove(&handle),
            _ => {
                return Ok(format!(
                    "02000000{:12}001E{:07}{status:02X}",
                    "Madake",
                    serial.unwrap_or(0)
                ));
            }
        }
        Ok("OKAY".into())
    }

    fn measure(&mut self, options: u16, age: Duration) -> Vec<Record> {
        let count = age.div_duration_f64(self.interval).floor() + 1.0;
        // The counter goes round, as a real one does.
        let frame = count as u64 as u32;
        let enabled = self.ports.iter_mut().filter(|(_, port)| port.status & ENABLED != 0);
        let records = enabled.map(|(&handle, port)| {
            let pose = self.hand.pose(handle, self.interval.as_secs_f64() * count);
            let fix = Fix { pose, error: RSome(FIT_ERROR) };
            let sighting = match self.views.get(&handle) {
                _ if port.status & OCCUPIED == 0 => return Record::disabled(handle),
                Some(View::Disabled) => return Record::disabled(handle),
                Some(View::OutOfVolume) if options & BEYOND_VOLUME != 0 => {
                    Sighting::OutOfVolume(fix)
                }
                Some(View::OutOfVolume | View::Hidden) => Sighting::Missing,
                None => Sighting::Valid(fix),
            };
            let record = Record { handle, frame: Some(frame), sighting };
            self.served.extend((port.last_frame.replace(frame) != Some(frame)).then_some(record));
            record
        });
        records.collect()
    }
}
