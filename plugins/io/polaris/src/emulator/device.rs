//! The emulated Polaris as a state machine without I/O: its reply to each command of the Combined
//! API.

use super::motions::ToolMotions;
use super::replies::{ENABLED, INITIALISED, OCCUPIED, encode_bx, encode_tx};
use crate::alerts::{ALERTS, DIAGNOSTIC_PENDING, NEW_ALERTS, TEMPERATURE_OUT_OF_RANGE, TOO_COLD};
use crate::codes::{UNKNOWN_COMMAND, WRONG_CRC, WRONG_MODE};
use crate::line::Baud;
use crate::report::{
    PORT_OCCUPIED, PORT_UNOCCUPIED, PortHandle, REPORT_OUT_OF_VOLUME, TRANSFORMATION_DATA,
    ToolRecord,
};
use crate::wire::{decode_text, encode_text, parse_hex};
use madake_module::abi::RSome;
use madake_world::tracker::{Fix, Sighting};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const VERSION: &str = "Polaris Control Firmware\nFreeze Tag: Madake emulator\n";

// The codes of ERROR replies.
const BAD_BAUD: u8 = 0x06;
const BAD_HANDLE: u8 = 0x08;
const NO_TOOL: u8 = 0x0D;
const TOOL_NOT_INITIALISED: u8 = 0x0E;
const NOT_INITIALISED: u8 = 0x10;
const BAD_PARAMETER: u8 = 0x23;
const NO_HANDLES_LEFT: u8 = 0x2D;
const NO_SUCH_PARAMETER: u8 = 0x34;
/// The RMS error that is reported for every tool's markers, in metres.
const FIT_ERROR: f64 = 1e-4;

/// Why a tool is not reported as valid.
#[derive(Clone, Copy)]
pub(crate) enum Visibility {
    Hidden,
    OutOfVolume,
    Disabled,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OperatingMode {
    Uninitialised,
    Setup,
    Tracking,
}

#[derive(Default)]
struct EmulatedPort {
    status: u32,
    /// The serial number of a wired tool. None for a passive tool.
    serial: Option<u32>,
    last_frame: Option<u32>,
}

pub(crate) struct EmulatedDevice {
    pub(crate) motions: ToolMotions,
    pub(crate) visibilities: BTreeMap<PortHandle, Visibility>,
    /// An error code with which to answer the next command. If a command's name is given too, only
    /// the next command of that name is affected.
    pub(crate) injected_error: Option<(u8, Option<String>)>,
    pub(crate) warns_on_next_pinit: bool,
    /// The records that have been sent, each frame once. The caller drains them.
    pub(crate) served: Vec<ToolRecord>,
    pub(crate) baud: Baud,
    interval: Duration,
    mode: OperatingMode,
    ports: BTreeMap<PortHandle, EmulatedPort>,
    /// The serial numbers of the wired tools that are plugged in. None means one tool, unless the
    /// host loads passive tools first.
    wired: Option<BTreeSet<u32>>,
    /// The bits of the system status that say that a tool was plugged in or unplugged.
    system_status: u16,
    alerts: u32,
    /// The alerts that have been raised or cleared since the host last read [`NEW_ALERTS`].
    new_alerts: u32,
}

impl EmulatedDevice {
    pub(crate) fn new(motions: ToolMotions, wired: Option<u8>, interval: Duration) -> Self {
        let wired = wired.map(|count| (1..=count.into()).collect());
        Self {
            motions,
            visibilities: BTreeMap::new(),
            injected_error: None,
            warns_on_next_pinit: false,
            served: Vec::new(),
            baud: Baud::AFTER_RESET,
            interval,
            mode: OperatingMode::Uninitialised,
            ports: BTreeMap::new(),
            wired,
            system_status: 0,
            alerts: 0,
            new_alerts: 0,
        }
    }

    /// Restarts the device, and returns its RESET reply.
    pub(crate) fn reset(&mut self) -> Vec<u8> {
        self.mode = OperatingMode::Uninitialised;
        self.baud = Baud::AFTER_RESET;
        self.ports.clear();
        encode_text("RESET")
    }

    pub(crate) fn attach(&mut self) {
        let plugged = self.ports.values().filter_map(|port| port.serial);
        let wired = self.wired.get_or_insert_with(|| plugged.collect());
        wired.extend((1..).find(|serial| !wired.contains(serial)));
        self.system_status |= PORT_OCCUPIED;
    }

    pub(crate) fn detach(&mut self, tool: PortHandle) {
        if let Some(EmulatedPort { status, serial: serial @ Some(_), .. }) =
            self.ports.get_mut(&tool)
        {
            self.wired.get_or_insert_default().retain(|wired| Some(*wired) != *serial);
            *status &= !OCCUPIED;
            *serial = None;
            self.system_status |= PORT_UNOCCUPIED;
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

    /// The framed reply to the command `line`, which excludes its carriage return. `uptime`
    /// determines the frame number and the tools' poses.
    pub(crate) fn answer(&mut self, line: &[u8], uptime: Duration) -> Vec<u8> {
        let text = match line.iter().find(|byte| b": ".contains(byte)) {
            Some(b':') => decode_text(line),
            _ => Some(String::from_utf8_lossy(line).into()),
        };
        let reply = text.ok_or(WRONG_CRC).and_then(|text| {
            let (name, parameters) = text.split_once([':', ' ']).unwrap_or((&text, ""));
            let name = name.to_uppercase();
            let injected_error = self.injected_error.take_if(|(_, only)| {
                only.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(&name))
            });
            injected_error
                .map_or_else(|| self.execute(&name, parameters, uptime), |(code, _)| Err(code))
        });
        reply.unwrap_or_else(|code| encode_text(&format!("ERROR{code:02X}")))
    }

    fn execute(&mut self, name: &str, parameters: &str, uptime: Duration) -> Result<Vec<u8>, u8> {
        match (name, self.mode) {
            ("RESET", _) => return Ok(self.reset()),
            ("VER", _) => return Ok(encode_text(VERSION)),
            ("APIREV", _) => return Ok(encode_text("G.001.005")),
            ("BEEP", _) => return Ok(encode_text("1")),
            ("GET", _) => {
                let value = match parameters {
                    ALERTS => self.alerts,
                    NEW_ALERTS => std::mem::take(&mut self.new_alerts),
                    _ => return Err(NO_SUCH_PARAMETER),
                };
                return Ok(encode_text(&format!("{parameters}={value}")));
            }
            ("COMM", _) => {
                self.baud =
                    Baud::all().find(|baud| parameters.starts_with(baud.code)).ok_or(BAD_BAUD)?
            }
            ("INIT", _) | ("TSTOP", OperatingMode::Tracking) => self.mode = OperatingMode::Setup,
            ("TSTART", OperatingMode::Setup) => self.mode = OperatingMode::Tracking,
            ("BX" | "TX", OperatingMode::Tracking) => {
                let options = if parameters.is_empty() {
                    Some(TRANSFORMATION_DATA)
                } else {
                    parse_hex(parameters)
                };
                let options = options
                    .filter(|options| options & !REPORT_OUT_OF_VOLUME == TRANSFORMATION_DATA)
                    .ok_or(BAD_PARAMETER)?;
                let records = self.measure(options, uptime);
                return Ok(if name == "BX" {
                    encode_bx(&records, self.status())
                } else {
                    encode_tx(&records, self.status())
                });
            }
            ("PHSR", OperatingMode::Setup) => {
                return self
                    .search_handles(parse_hex(parameters).unwrap_or(0))
                    .map(|text| encode_text(&text));
            }
            ("PHRQ", OperatingMode::Setup) => {
                return Ok(encode_text(&self.allocate(EmulatedPort::default())?.to_string()));
            }
            ("PVWR" | "PINIT" | "PENA" | "PDIS" | "PHF", OperatingMode::Setup)
            | ("PHINF", OperatingMode::Setup | OperatingMode::Tracking) => {
                return self.configure(name, parameters).map(|text| encode_text(&text));
            }
            (
                "TSTART" | "TSTOP" | "BX" | "TX" | "PHSR" | "PHRQ" | "PVWR" | "PINIT" | "PENA"
                | "PDIS" | "PHF" | "PHINF",
                mode,
            ) => {
                return Err(if mode == OperatingMode::Uninitialised {
                    NOT_INITIALISED
                } else {
                    WRONG_MODE
                });
            }
            _ => return Err(UNKNOWN_COMMAND),
        }
        Ok(encode_text("OKAY"))
    }

    fn allocate(&mut self, port: EmulatedPort) -> Result<PortHandle, u8> {
        let handle = (1..=u8::MAX)
            .map(PortHandle)
            .find(|handle| !self.ports.contains_key(handle))
            .ok_or(NO_HANDLES_LEFT)?;
        self.ports.insert(handle, port);
        Ok(handle)
    }

    fn search_handles(&mut self, option: u8) -> Result<String, u8> {
        if matches!(option, 0 | 2) {
            let default_serial = self.ports.is_empty().then_some(1);
            for serial in self.wired.clone().unwrap_or_else(|| default_serial.into_iter().collect())
            {
                if self.ports.values().all(|port| port.serial != Some(serial)) {
                    self.allocate(EmulatedPort {
                        status: OCCUPIED,
                        serial: Some(serial),
                        last_frame: None,
                    })?;
                }
            }
            self.system_status = 0;
        }
        let phsr_option = |status: u32| match status {
            _ if status & OCCUPIED == 0 => 1,
            _ if status & INITIALISED == 0 => 2,
            _ if status & ENABLED == 0 => 3,
            _ => 4,
        };
        let listed =
            self.ports.iter().filter(|(_, port)| option == 0 || phsr_option(port.status) == option);
        let entries =
            Vec::from_iter(listed.map(|(handle, port)| format!("{handle}{:03X}", port.status)));
        Ok(format!("{:02X}{}", entries.len(), entries.concat()))
    }

    fn configure(&mut self, name: &str, parameters: &str) -> Result<String, u8> {
        let handle = PortHandle(parameters.get(..2).and_then(parse_hex).ok_or(BAD_HANDLE)?);
        let EmulatedPort { status, serial, .. } = self.ports.get_mut(&handle).ok_or(BAD_HANDLE)?;
        match name {
            "PVWR" if parameters.len() != 2 + 4 + 128 => return Err(BAD_PARAMETER),
            "PVWR" => *status |= OCCUPIED,
            "PINIT" if *status & OCCUPIED == 0 => return Err(NO_TOOL),
            "PINIT" => {
                *status |= INITIALISED;
                return Ok(if std::mem::take(&mut self.warns_on_next_pinit) {
                    "WARNING02"
                } else {
                    "OKAY"
                }
                .into());
            }
            "PENA" if *status & INITIALISED == 0 => return Err(TOOL_NOT_INITIALISED),
            "PENA" => *status |= ENABLED,
            "PDIS" => *status &= !ENABLED,
            "PHF" => {
                self.ports.remove(&handle);
            }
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

    fn measure(&mut self, options: u16, uptime: Duration) -> Vec<ToolRecord> {
        let count = uptime.div_duration_f64(self.interval).floor() + 1.0;
        // The frame number wraps at 32 bits, as a real device's does.
        let frame = count as u64 as u32;
        let enabled = self.ports.iter_mut().filter(|(_, port)| port.status & ENABLED != 0);
        let records = enabled.map(|(&handle, port)| {
            let pose = self.motions.pose(handle, self.interval.as_secs_f64() * count);
            let fix = Fix { pose, error: RSome(FIT_ERROR) };
            let sighting = match self.visibilities.get(&handle) {
                _ if port.status & OCCUPIED == 0 => return ToolRecord::disabled(handle),
                Some(Visibility::Disabled) => return ToolRecord::disabled(handle),
                Some(Visibility::OutOfVolume) if options & REPORT_OUT_OF_VOLUME != 0 => {
                    Sighting::OutOfVolume(fix)
                }
                Some(Visibility::OutOfVolume | Visibility::Hidden) => Sighting::Missing,
                None => Sighting::Valid(fix),
            };
            let record = ToolRecord { handle, frame: Some(frame), sighting };
            if port.last_frame != Some(frame) {
                port.last_frame = Some(frame);
                self.served.push(record);
            }
            record
        });
        records.collect()
    }
}
