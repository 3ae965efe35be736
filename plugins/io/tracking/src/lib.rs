//! Connects tracked tools to the session. A tool can hold an object, act as a pointer or follow the
//! user's head, and serves to calibrate tips, registrations and see-through displays.

mod calibration_window;
mod calibrator;
mod command;
mod display_alignments;
mod duties;
mod fingerprints;
mod jitter_filter;
mod procedure;
mod session;
mod solvers;
mod spaam;
mod state;
mod store;
mod tools;

use calibrator::Calibrator;
use command::{RunningCommand, TrackingArguments};
use duties::{DutyRunner, DutySettings};
use madake_kit::Length;
use madake_module::abi::{ROption, RStr, RString, RVec};
use madake_module::{Host, Module, ModuleId, NodeId, Place, Reply, Result, Time};
use madake_world::Axes;
use madake_world::console::{Command, CommandProvider};
use madake_world::environment::Event;
use madake_world::tracker::{Reading, Sighting, Tracker};
use madake_world::tracking::{Calibration, Duty, Guidance, Tool, Tracking, TrackingProvider};
use session::SessionObjects;
use state::TrackingState;
use std::{path::PathBuf, time::Duration};
use store::CalibrationStore;
use tools::ToolTable;

/// When the session changes while no readings arrive, the tools perform their duties again this
/// long after the last update.
const IDLE_UPDATE_DELAY: Duration = Duration::from_millis(100);

struct TrackingModule {
    host: Host<Self>,
    /// The callback that runs [`Self::update`].
    node: NodeId,
    last_update: Time,
    /// The modules whose readings are being received.
    trackers: Vec<ModuleId>,
    state: TrackingState,
    duty_settings: DutySettings,
    calibrator: Calibrator,
    command: Option<RunningCommand>,
}

impl Module for TrackingModule {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Tracking>()?;
        host.offer::<Command>()?;
        let trackers = host.add_callback("trackers", Place::Root, Self::find_trackers)?;
        host.watch::<Tracker>(trackers);
        host.wake(trackers);
        let mut session = SessionObjects::find(&host);
        if let Some(session) = &mut session {
            host.add_callback(
                "objects",
                Place::After(session.environment.node()?),
                Self::follow_objects,
            )?;
            session.refresh_objects()?;
        }
        let home: PathBuf = host.setting("madake.home")?.unwrap_or_default();
        let node = host.add_callback("update", Place::Root, Self::update)?;
        let store = CalibrationStore::open(home.join("calibrations.toml"))?;
        let smoothing = host.setting::<humantime::Duration>("tracking.smoothing")?;
        let screen_distance = host.setting("viewer.screen_distance")?.unwrap_or(Length::TO_SCREEN);
        let format_1_axes = match host.setting("openigtlink.ras")? {
            None => Axes::Ras,
            Some(true) => Axes::Lps,
            Some(false) => Axes::YUp,
        };
        let mut this = Self {
            node,
            last_update: host.now(),
            trackers: Vec::new(),
            state: TrackingState { session, tools: ToolTable::default(), store, format_1_axes },
            duty_settings: DutySettings {
                smoothing: smoothing.map(Into::into).unwrap_or_default(),
                screen_distance: screen_distance.metres,
            },
            calibrator: Calibrator::new(node),
            command: None,
            host,
        };
        for (tool, duty) in tools::duties_from_settings(&this.host)? {
            this.assign(tool.as_str().into(), duty)?;
        }
        Ok(this)
    }
}

impl TrackingModule {
    /// Subscribes to the readings of each module that has started to offer `tracker/1`.
    fn find_trackers(&mut self) -> Result<()> {
        let providers = self.host.providers::<Tracker>();
        for provider in providers.iter().filter(|provider| !self.trackers.contains(provider)) {
            let tracker: Tracker = self.host.service_of(*provider)?;
            let modules = self.host.modules();
            let is_openigtlink = modules
                .iter()
                .any(|module| module.id == *provider && module.name == "madake/openigtlink");
            self.host.add_callback("readings", Place::After(tracker.node()?), move |this| {
                for reading in tracker.readings().into_iter().flatten() {
                    this.handle_reading(reading, is_openigtlink);
                }
                this.host.wake(this.node);
                Ok(())
            })?;
        }
        // A tracker that has stopped cannot report its tools as missing, so mark all tools as missing.
        // The other trackers' tools return with their next readings.
        if self.trackers.iter().any(|tracker| !providers.contains(tracker)) {
            for tool in self.state.tools.by_name.values_mut() {
                if tool.sighting.is_some() {
                    tool.sighting = Some(Sighting::Missing);
                }
            }
            self.host.wake(self.node);
        }
        self.trackers = providers;
        Ok(())
    }

    fn handle_reading(&mut self, reading: Reading, is_openigtlink: bool) {
        let name = reading.tool.clone();
        self.state.tools.handle_reading(reading);
        let Some(tool) = self.state.tools.by_name.get_mut(name.as_str()) else { return };
        let was_openigtlink = std::mem::replace(&mut tool.is_behind_openigtlink, is_openigtlink);
        if is_openigtlink && !was_openigtlink {
            self.calibrator.migrate_tip(&self.host, &mut self.state, &name);
        }
    }

    /// Keeps the list of objects up to date, and ends the pointer duty if its stylus is removed.
    fn follow_objects(&mut self) -> Result<()> {
        let Some(session) = &mut self.state.session else { return Ok(()) };
        let events = session.environment.events()?;
        if events
            .iter()
            .any(|event| matches!(event, Event::Joined(_) | Event::Added(..) | Event::Removed(..)))
        {
            session.refresh_objects()?;
            self.host.wake(self.node);
        }
        for event in events {
            let Event::Removed(id, _) = event else { continue };
            let mut tools = self.state.tools.by_name.values();
            if tools.any(|tool| tool.duty == Duty::Pointer && tool.duty_state.object == Some(id)) {
                self.clear_duties(|_, duty| *duty == Duty::Pointer);
            }
        }
        let is_driving =
            self.state.tools.by_name.values().any(|tool| tool.duty_state.object.is_some());
        if is_driving || self.calibrator.has_pending_confirmations() {
            self.host.wake_at(self.node, Some(self.last_update + IDLE_UPDATE_DELAY));
        }
        Ok(())
    }

    /// Acts on the latest readings: advances any calibration, and has each tool perform its duty.
    fn update(&mut self) -> Result<()> {
        self.last_update = self.host.now();
        self.calibrator.advance(&self.host, &mut self.state);
        let is_window_taken = self.command.as_ref().is_some_and(RunningCommand::uses_window);
        for name in Vec::from_iter(self.state.tools.by_name.keys().cloned()) {
            let mut duty_state = std::mem::take(&mut self.state.tools.entry(&name).duty_state);
            if !is_window_taken {
                self.duty_runner().perform_duty(&name, &mut duty_state);
            }
            let tool = self.state.tools.entry(&name);
            tool.duty_state = duty_state;
            tool.has_new_reading = false;
        }
        self.host.wake_at(self.node, self.state.tools.deadline(self.host.now()));
        if let Some(command) = self.command.take() {
            self.command = command.poll(&self.host, &mut self.calibrator, &self.state)?;
        }
        Ok(())
    }

    fn duty_runner(&self) -> DutyRunner<'_, Self> {
        DutyRunner {
            host: &self.host,
            node: self.node,
            state: &self.state,
            settings: &self.duty_settings,
        }
    }

    /// Ends the duty of each tool whose name and duty `is_chosen` accepts.
    fn clear_duties(&mut self, is_chosen: impl Fn(&str, &Duty) -> bool) {
        let mut ended = Vec::new();
        for (name, tool) in &mut self.state.tools.by_name {
            if is_chosen(name, &tool.duty) {
                ended.push((std::mem::take(&mut tool.duty), std::mem::take(&mut tool.duty_state)));
            }
        }
        for (duty, duty_state) in ended {
            self.duty_runner().end_duty(&duty, duty_state);
        }
        self.host.wake(self.node);
    }
}

impl TrackingProvider for TrackingModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.node)
    }

    fn tools(&mut self) -> Result<RVec<Tool>> {
        let tools = self.state.tools.by_name.iter().map(|(name, tool)| Tool {
            name: name.as_str().into(),
            sighting: tool.sighting.unwrap_or(Sighting::Disabled),
            duty: tool.duty.clone(),
            tip: self.state.tip(name).into(),
        });
        Ok(tools.collect())
    }

    fn assign(&mut self, tool: RStr<'_>, duty: Duty) -> Result<()> {
        self.clear_duties(|name, old| name == tool.as_str() || *old == duty);
        self.state.tools.entry(&tool).duty = duty;
        Ok(())
    }

    fn calibrate(
        &mut self,
        tool: RStr<'_>,
        calibration: Calibration,
        done: Reply<f64>,
    ) -> Result<()> {
        self.calibrator.start(&self.state, &tool, &calibration, done)?;
        self.host.wake(self.node);
        Ok(())
    }

    fn guidance(&mut self) -> Result<ROption<Guidance>> {
        Ok(self.calibrator.guidance(&self.state, self.host.now()).into())
    }

    fn capture(&mut self) -> Result<()> {
        self.host.wake(self.node);
        self.calibrator.capture()
    }

    fn cancel(&mut self) -> Result<()> {
        self.host.wake(self.node);
        self.calibrator.cancel();
        Ok(())
    }

    fn unconfirmed(&mut self) -> Result<RVec<RString>> {
        Ok(self.state.list_unconfirmed().collect())
    }

    fn confirm(&mut self, object: RStr<'_>, done: Reply<()>) -> Result<()> {
        self.calibrator.confirm(&self.state, &object, done)?;
        self.host.wake(self.node);
        Ok(())
    }
}

impl CommandProvider for TrackingModule {
    fn run(&mut self, arguments: RVec<RString>, exit_code: Reply<u8>) -> Result<()> {
        let Some((arguments, exit_code)) =
            madake_command::parse::<TrackingArguments>(&arguments, exit_code)
        else {
            return Ok(());
        };
        self.command = Some(RunningCommand::start(
            &self.host,
            self.node,
            &mut self.calibrator,
            &self.state,
            arguments,
            exit_code,
        )?);
        Ok(())
    }
}

impl Drop for TrackingModule {
    fn drop(&mut self) {
        self.clear_duties(|_, _| true);
        self.state.store.wait_for_saves();
        self.calibrator.finish_saves(&self.host, &mut self.state.store);
    }
}

madake_module::export_module!(TrackingModule);
