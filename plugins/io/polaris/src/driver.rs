//! The tracking loop: sets up a device's tools, polls it with BX or TX, and reconnects after any
//! failure.

use crate::client::{DeviceError, DeviceResult, NdiClient, POLL_TIMEOUT};
use crate::line::{Baud, DeviceAddress, DeviceLine};
use crate::report::{
    PORT_OCCUPIED, PORT_UNOCCUPIED, REPORT_OUT_OF_VOLUME, TRANSFORMATION_DATA, ToolRecord,
    TrackingReply,
};
use crate::worker::{WorkerContext, WorkerEvent};
use crate::{
    alerts::Alerts, frame_counter::FrameCounter, port_handles::PortHandles, rom::ToolDefinition,
};
use madake_module::Result;
use madake_world::tracker::Sighting;
use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::{Duration, Instant};

const DEFAULT_FRAME_RATE: u16 = 60;
const REPLY_OPTIONS: u16 = TRANSFORMATION_DATA | REPORT_OUT_OF_VOLUME;
/// A poll is sent this long before the next frame is due, and is repeated at this interval until
/// that frame comes. So polling locks on to the device's frames, and a pose waits no longer than
/// this.
const POLL_MARGIN: Duration = Duration::from_millis(3);
/// How many polls in a row may be damaged or rejected before the driver reconnects.
const MAX_FAILED_POLLS: u32 = 3;
const RECONNECT_DELAY: Duration = Duration::from_secs(1);

/// The time between two frames at `rate` frames a second, or at the default rate.
pub(crate) fn frame_interval(rate: Option<NonZeroU16>) -> Duration {
    Duration::from_secs(1) / rate.map_or(DEFAULT_FRAME_RATE, NonZeroU16::get).into()
}

pub(crate) struct DriverSettings {
    pub(crate) address: DeviceAddress,
    pub(crate) roms: Vec<ToolDefinition>,
    pub(crate) baud: Baud,
    /// Whether to poll with TX, whose replies are text, instead of BX.
    pub(crate) uses_tx: bool,
    /// The time between two of the device's frames.
    pub(crate) interval: Duration,
}

/// A tool's name, and the tool's latest record.
pub(crate) type NamedRecord = (String, ToolRecord);

pub(crate) struct PolarisDriver<'a> {
    settings: &'a DriverSettings,
    context: &'a WorkerContext,
    /// Each tool's frame counter and latest record, by the tool's name.
    tools: BTreeMap<String, (FrameCounter, ToolRecord)>,
    /// The last warning about the connection, so that a lasting failure is reported only once.
    last_warning: Option<String>,
    /// Why the device's poses cannot be relied on, as last reported to the user.
    accuracy_problem: Option<&'static str>,
    /// Whether any poll has ever succeeded.
    has_tracked: bool,
}

impl<'a> PolarisDriver<'a> {
    pub(crate) fn new(settings: &'a DriverSettings, context: &'a WorkerContext) -> Self {
        Self {
            settings,
            context,
            tools: BTreeMap::new(),
            last_warning: None,
            accuracy_problem: None,
            has_tracked: false,
        }
    }

    pub(crate) fn frame_counters(&self) -> impl Iterator<Item = (&str, FrameCounter)> {
        self.tools.iter().map(|(name, (frame_counter, _))| (name.as_str(), *frame_counter))
    }

    /// Tracks over one connection, until the connection fails or the worker is stopped.
    pub(crate) fn connect(
        &mut self,
        line: Box<dyn DeviceLine>,
        deliver: &mut dyn FnMut(Vec<NamedRecord>),
    ) -> Result<()> {
        let error = match NdiClient::initialise(line, self.settings.baud, &self.context.is_stopped)
        {
            Ok(mut device) => {
                let Err(error) = self.track(&mut device, deliver);
                match error {
                    DeviceError::Stopped => device.shut_down(),
                    _ => self.mark_all_missing(deliver),
                }
                error
            }
            Err(error) => error,
        };
        match error {
            DeviceError::Stopped => Ok(()),
            error => Err(self.describe(error).into()),
        }
    }

    /// Tracks until the worker is stopped, and reconnects after each failure. With `fail_fast`, a
    /// failure before the first successful poll is returned instead.
    pub(crate) fn run(
        &mut self,
        fail_fast: bool,
        deliver: &mut dyn FnMut(Vec<NamedRecord>),
    ) -> Result<()> {
        while let Err(why) =
            self.settings.address.open().and_then(|line| self.connect(line, deliver))
        {
            if fail_fast && !self.has_tracked {
                return Err(why);
            }
            self.warn_once(format!("{why}. Trying again"));
            if !self.context.sleep_unless_stopped(RECONNECT_DELAY) {
                break;
            }
        }
        Ok(())
    }

    fn track(
        &mut self,
        device: &mut NdiClient,
        deliver: &mut dyn FnMut(Vec<NamedRecord>),
    ) -> DeviceResult<std::convert::Infallible> {
        let mut ports = PortHandles::load(device, &self.settings.roms)?;
        let mut alerts = Alerts::default();
        alerts.refresh(device)?;
        loop {
            for warning in ports.warnings.drain(..) {
                self.context.send(WorkerEvent::Warning(warning));
            }
            device.send_with_retries("TSTART:")?;
            self.announce_tools(&ports, deliver);
            self.poll(device, &ports, &mut alerts, deliver)?;
            // The device measures nothing while its tools are being set up, which can take seconds.
            self.mark_all_missing(deliver);
            device.send_with_retries("TSTOP:")?;
            ports.refresh(device)?;
        }
    }

    /// Tells the user which tools are tracked, and reports unplugged and faulty tools as disabled.
    fn announce_tools(&mut self, ports: &PortHandles, deliver: &mut dyn FnMut(Vec<NamedRecord>)) {
        let working = ports.names.iter().filter(|(handle, _)| !ports.faulty.contains(handle));
        let names = Vec::from_iter(working.map(|(_, name)| name.as_str()));
        self.context.send(WorkerEvent::Info(match names.join(", ") {
            none if none.is_empty() => {
                "The tracker has no tools; plug one in, or give a .rom file".into()
            }
            names => format!("Tracking {names}"),
        }));
        let gone = self.tools.iter().filter(|(name, _)| !names.contains(&name.as_str()));
        let gone = gone.map(|(name, (_, last))| (name.clone(), last.handle));
        let faulty = ports.faulty.iter().map(|handle| (ports.name(*handle), *handle));
        let records =
            gone.chain(faulty).map(|(name, handle)| (name, ToolRecord::disabled(handle))).collect();
        self.deliver_new(records, deliver);
    }

    /// Polls the device and delivers each new frame. Returns when a tool has been plugged in or
    /// unplugged.
    fn poll(
        &mut self,
        device: &mut NdiClient,
        ports: &PortHandles,
        alerts: &mut Alerts,
        deliver: &mut dyn FnMut(Vec<NamedRecord>),
    ) -> DeviceResult<()> {
        let command =
            format!("{}:{REPLY_OPTIONS:04X}", if self.settings.uses_tx { "TX" } else { "BX" });
        let mut failures = 0;
        let mut last_new_frame = Instant::now();
        loop {
            let polled_at = Instant::now();
            let reply = device.send_once(&command, POLL_TIMEOUT);
            let mut report = match reply.and_then(|reply| {
                TrackingReply::parse(&reply, REPLY_OPTIONS).ok_or(DeviceError::Corrupt)
            }) {
                Err(error @ (DeviceError::Corrupt | DeviceError::Rejected { .. }))
                    if failures < MAX_FAILED_POLLS =>
                {
                    failures += 1;
                    if let DeviceError::Rejected { .. } = error {
                        self.warn_once(self.describe(error));
                    }
                    continue;
                }
                outcome => outcome?,
            };
            failures = 0;
            self.last_warning = None;
            self.has_tracked = true;
            let status = report.system_status;
            self.set_accuracy_problem(alerts.accuracy_problem(status));
            if self.accuracy_problem.is_some() {
                for record in &mut report.records {
                    record.mark_inaccurate();
                }
            }
            let has_frames = report.records.iter().any(|record| record.frame.is_some());
            let records = report
                .records
                .into_iter()
                .map(|record| (ports.name(record.handle), record))
                .collect();
            let is_new = self.deliver_new(records, deliver);
            if is_new || !has_frames {
                last_new_frame = Instant::now();
            } else if polled_at > last_new_frame + self.settings.interval + POLL_TIMEOUT {
                return Err(DeviceError::Frozen);
            }
            if status & (PORT_OCCUPIED | PORT_UNOCCUPIED) != 0 {
                return Ok(());
            }
            if alerts.need_refresh(status) {
                alerts.refresh(device)?;
            }
            let pause = if is_new || ports.names.is_empty() {
                self.settings.interval.saturating_sub(POLL_MARGIN)
            } else {
                POLL_MARGIN
            };
            std::thread::sleep(pause.saturating_sub(polled_at.elapsed()));
        }
    }

    fn set_accuracy_problem(&mut self, accuracy_problem: Option<&'static str>) {
        if self.accuracy_problem == accuracy_problem {
            return;
        }
        self.accuracy_problem = accuracy_problem;
        self.context.send(match accuracy_problem {
            Some(why) => WorkerEvent::Warning(format!(
                "{}. Until then its tools count as out of the volume",
                self.describe(why)
            )),
            None => WorkerEvent::Info(self.describe("is accurate again")),
        });
    }

    /// Delivers the records that do not repeat earlier ones, and returns whether there were any.
    fn deliver_new(
        &mut self,
        mut records: Vec<NamedRecord>,
        deliver: &mut dyn FnMut(Vec<NamedRecord>),
    ) -> bool {
        records.retain(|(name, record)| {
            let is_known = self.tools.contains_key(name);
            let (frame_counter, last) =
                self.tools.entry(name.clone()).or_insert((FrameCounter::default(), *record));
            let has_changed = last.sighting != record.sighting;
            *last = *record;
            match record.frame {
                Some(frame) => frame_counter.admit(frame),
                None => {
                    frame_counter.interrupt();
                    has_changed || !is_known
                }
            }
        });
        let has_new = !records.is_empty();
        if has_new {
            deliver(records);
        }
        has_new
    }

    fn mark_all_missing(&mut self, deliver: &mut dyn FnMut(Vec<NamedRecord>)) {
        let enabled =
            self.tools.iter().filter(|(_, (_, last))| last.sighting != Sighting::Disabled);
        let missing =
            |last: &ToolRecord| ToolRecord { frame: None, sighting: Sighting::Missing, ..*last };
        self.deliver_new(
            enabled.map(|(name, (_, last))| (name.clone(), missing(last))).collect(),
            deliver,
        );
    }

    fn describe(&self, error: impl std::fmt::Display) -> String {
        format!("the tracker at {} {error}", self.settings.address)
    }

    fn warn_once(&mut self, text: String) {
        if self.last_warning.as_ref() != Some(&text) {
            self.last_warning = Some(text.clone());
            self.context.send(WorkerEvent::Warning(text));
        }
    }
}
