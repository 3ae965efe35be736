//! Polls a device for as long as it is wanted, whatever happens to it.

use crate::dialogue::{Dialogue, Outcome, PROMPT, Trouble};
use crate::line::{Address, Baud, Line};
use crate::report::{BEYOND_VOLUME, PLUGGED_IN, POSES, Record, Report, UNPLUGGED};
use crate::worker::{Bench, News};
use crate::{alerts::Alerts, ports::Ports, rom::Rom, tally::Tally};
use madake_module::Result;
use madake_world::tracker::Sighting;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub(crate) const USUAL_RATE: u16 = 60;
const OPTIONS: u16 = POSES | BEYOND_VOLUME;
/// A poll comes this long before the next frame is due, and again after this long if it was early.
/// So polling falls into step with the device, and a pose waits for no longer than this.
const MARGIN: Duration = Duration::from_millis(3);
const FAILED_POLLS: u32 = 3;
const RECONNECTION: Duration = Duration::from_secs(1);

pub(crate) struct Settings {
    pub(crate) address: Address,
    pub(crate) roms: Vec<Rom>,
    pub(crate) baud: Baud,
    /// Whether to poll with TX, and not BX.
    pub(crate) is_textual: bool,
    /// Between the device's frames.
    pub(crate) interval: Duration,
}

/// A tool's name, and what is new of it.
pub(crate) type Row = (String, Record);

pub(crate) struct Driver<'a> {
    settings: &'a Settings,
    bench: &'a Bench,
    /// With the last record that was passed on.
    tools: BTreeMap<String, (Tally, Record)>,
    /// What the user has been told is wrong, so that a lasting trouble is told once.
    complaint: Option<String>,
    /// Why the device's poses are not to be relied on, as the user has been told.
    doubt: Option<&'static str>,
    has_tracked: bool,
}

impl<'a> Driver<'a> {
    pub(crate) fn new(settings: &'a Settings, bench: &'a Bench) -> Self {
        Self {
            settings,
            bench,
            tools: BTreeMap::new(),
            complaint: None,
            doubt: None,
            has_tracked: false,
        }
    }

    pub(crate) fn tallies(&self) -> impl Iterator<Item = (&str, Tally)> {
        self.tools.iter().map(|(name, (tally, _))| (name.as_str(), *tally))
    }

    /// Tracks over one connection, until that fails or the bench is stopped.
    pub(crate) fn connect(
        &mut self,
        line: Box<dyn Line>,
        deliver: &mut dyn FnMut(Vec<Row>),
    ) -> Result<()> {
        let trouble = match Dialogue::begin(line, self.settings.baud, &self.bench.is_stopped) {
            Ok(mut device) => {
                let Err(trouble) = self.track(&mut device, deliver);
                match trouble {
                    Trouble::Stopped => device.end(),
                    _ => self.lose_sight(deliver),
                }
                trouble
            }
            Err(trouble) => trouble,
        };
        match trouble {
            Trouble::Stopped => Ok(()),
            trouble => Err(self.describe(trouble).into()),
        }
    }

    /// Connects again and again. It gives up only if `is_impatient`, on a device that has never worked.
    pub(crate) fn run(
        &mut self,
        is_impatient: bool,
        deliver: &mut dyn FnMut(Vec<Row>),
    ) -> Result<()> {
        while let Err(why) =
            self.settings.address.open().and_then(|line| self.connect(line, deliver))
        {
            if is_impatient && !self.has_tracked {
                return Err(why);
            }
            self.complain(format!("{why}. Trying again"));
            if !self.bench.rest(RECONNECTION) {
                break;
            }
        }
        Ok(())
    }

    fn track(
        &mut self,
        device: &mut Dialogue,
        deliver: &mut dyn FnMut(Vec<Row>),
    ) -> Outcome<std::convert::Infallible> {
        let mut ports = Ports::load(device, &self.settings.roms)?;
        let mut alerts = Alerts::default();
        alerts.refresh(device)?;
        loop {
            ports.warnings.drain(..).for_each(|warning| self.bench.tell(News::Warning(warning)));
            device.ask("TSTART:")?;
            self.announce(&ports, deliver);
            self.poll(device, &ports, &mut alerts, deliver)?;
            // Nothing is measured while the tools are set up, which can take seconds.
            self.lose_sight(deliver);
            device.ask("TSTOP:")?;
            ports.renew(device)?;
        }
    }

    fn announce(&mut self, ports: &Ports, deliver: &mut dyn FnMut(Vec<Row>)) {
        let working = ports.names.iter().filter(|(handle, _)| !ports.faulty.contains(handle));
        let names = Vec::from_iter(working.map(|(_, name)| name.as_str()));
        self.bench.tell(News::Note(match names.join(", ") {
            none if none.is_empty() => {
                "The tracker has no tools; plug one in, or give a .rom file".into()
            }
            names => format!("Tracking {names}"),
        }));
        let gone = self.tools.iter().filter(|(name, _)| !names.contains(&name.as_str()));
        let gone = gone.map(|(name, (_, last))| (name.clone(), last.handle));
        let faulty = ports.faulty.iter().map(|handle| (ports.name(*handle), *handle));
        let rows =
            gone.chain(faulty).map(|(name, handle)| (name, Record::disabled(handle))).collect();
        self.pass_on(rows, deliver);
    }

    /// Returns when a tool has been plugged in or out.
    fn poll(
        &mut self,
        device: &mut Dialogue,
        ports: &Ports,
        alerts: &mut Alerts,
        deliver: &mut dyn FnMut(Vec<Row>),
    ) -> Outcome<()> {
        let command =
            format!("{}:{OPTIONS:04X}", if self.settings.is_textual { "TX" } else { "BX" });
        let (mut failures, mut measured) = (0, Instant::now());
        loop {
            let (asked, reply) = (Instant::now(), device.exchange(&command, PROMPT));
            let mut report =
                match reply.and_then(|it| Report::read(&it, OPTIONS).ok_or(Trouble::Garbled)) {
                    Err(trouble @ (Trouble::Garbled | Trouble::Refused { .. }))
                        if failures < FAILED_POLLS =>
                    {
                        failures += 1;
                        if let Trouble::Refused { .. } = trouble {
                            self.complain(self.describe(trouble));
                        }
                        continue;
                    }
                    outcome => outcome?,
                };
            (failures, self.complaint, self.has_tracked) = (0, None, true);
            let status = report.system_status;
            self.set_doubt(alerts.doubt(status));
            if self.doubt.is_some() {
                report.records.iter_mut().for_each(Record::mark_inaccurate);
            }
            let has_frames = report.records.iter().any(|it| it.frame.is_some());
            let rows = report.records.into_iter().map(|it| (ports.name(it.handle), it)).collect();
            let is_new = self.pass_on(rows, deliver);
            if is_new || !has_frames {
                measured = Instant::now();
            } else if asked > measured + self.settings.interval + PROMPT {
                return Err(Trouble::Frozen);
            }
            if status & (PLUGGED_IN | UNPLUGGED) != 0 {
                return Ok(());
            }
            if alerts.are_outdated(status) {
                alerts.refresh(device)?;
            }
            let pause = if is_new || ports.names.is_empty() {
                self.settings.interval.saturating_sub(MARGIN)
            } else {
                MARGIN
            };
            std::thread::sleep(pause.saturating_sub(asked.elapsed()));
        }
    }

    fn set_doubt(&mut self, doubt: Option<&'static str>) {
        if std::mem::replace(&mut self.doubt, doubt) == doubt {
            return;
        }
        self.bench.tell(match doubt {
            Some(why) => News::Warning(format!(
                "{}. Until then its tools count as out of the volume",
                self.describe(why)
            )),
            None => News::Note(self.describe("is accurate again")),
        });
    }

    /// Delivers those that are no repeats, and returns whether there were any.
    fn pass_on(&mut self, mut rows: Vec<Row>, deliver: &mut dyn FnMut(Vec<Row>)) -> bool {
        rows.retain(|(name, record)| {
            let is_known = self.tools.contains_key(name);
            let (tally, last) =
                self.tools.entry(name.clone()).or_insert((Tally::default(), *record));
            let has_changed = std::mem::replace(last, *record).sighting != record.sighting;
            match record.frame {
                Some(frame) => tally.admit(frame),
                None => {
                    tally.interrupt();
                    has_changed || !is_known
                }
            }
        });
        let has_news = !rows.is_empty();
        if has_news {
            deliver(rows);
        }
        has_news
    }

    fn lose_sight(&mut self, deliver: &mut dyn FnMut(Vec<Row>)) {
        let sought = self.tools.iter().filter(|(_, (_, last))| last.sighting != Sighting::Disabled);
        let missing = |last: &Record| Record { frame: None, sighting: Sighting::Missing, ..*last };
        self.pass_on(
            sought.map(|(name, (_, last))| (name.clone(), missing(last))).collect(),
            deliver,
        );
    }

    fn describe(&self, trouble: impl std::fmt::Display) -> String {
        format!("the tracker at {} {trouble}", self.settings.address)
    }

    fn complain(&mut self, text: String) {
        if self.complaint.replace(text.clone()).as_ref() != Some(&text) {
            self.bench.tell(News::Warning(text));
        }
    }
}
