//! Has the trackers' tools drive objects, the pointer and the head, and calibrates them.

mod calibrating;
mod command;
mod duties;
mod fingerprints;
mod jitter_filter;
mod procedure;
mod registrations;
mod session;
mod solvers;
mod store;
mod tools;

use madake_kit::Length;
use madake_module::abi::{ROption, RStr, RString, RVec};
use madake_module::{Host, Module, ModuleId, NodeId, Place, Reply, Result, Time};
use madake_world::Axes;
use madake_world::console::Command;
use madake_world::environment::Event;
use madake_world::tracker::{Sighting, Tracker};
use madake_world::tracking::{Calibration, Duty, Guidance, Tool, Tracking, TrackingProvider};
use procedure::CalibrationProcedure;
use session::SessionObjects;
use std::{path::PathBuf, time::Duration};
use store::CalibrationStore;
use tools::ToolTable;

/// Without readings for this long, a change in the session makes the tools do their duties again.
const IDLE_UPDATE_DELAY: Duration = Duration::from_millis(100);

struct TrackingModule {
    host: Host<Self>,
    node: NodeId,
    updated: Time,
    trackers: Vec<ModuleId>,
    session: Option<SessionObjects>,
    tools: ToolTable,
    store: CalibrationStore,
    smoothing: Duration,
    /// In metres.
    screen_distance: f64,
    calibration: Option<(CalibrationProcedure, Reply<f64>)>,
    /// The objects whose registrations the user has confirmed, until their models have been read.
    confirmations: Vec<(String, Reply<()>)>,
    /// The axes in which calibrations of format 1 hold a tool behind OpenIGTLink.
    format_1_axes: Axes,
    command: Option<command::RunningCommand>,
}

impl Module for TrackingModule {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Tracking>().and_then(|()| host.offer::<Command>())?;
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
        let mut this = Self {
            node: host.add_callback("update", Place::Root, Self::update)?,
            updated: host.now(),
            trackers: Vec::new(),
            session,
            tools: ToolTable::default(),
            store: CalibrationStore::open(home.join("calibrations.toml"))?,
            smoothing: host
                .setting::<humantime::Duration>("tracking.smoothing")?
                .map(Into::into)
                .unwrap_or_default(),
            screen_distance: host
                .setting("viewer.screen_distance")?
                .unwrap_or(Length::TO_SCREEN)
                .metres,
            calibration: None,
            confirmations: Vec::new(),
            format_1_axes: match host.setting("openigtlink.ras")? {
                None => Axes::Ras,
                Some(true) => Axes::Lps,
                Some(false) => Axes::YUp,
            },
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
    fn find_trackers(&mut self) -> Result<()> {
        let all = self.host.providers::<Tracker>();
        for module in all.iter().filter(|it| !self.trackers.contains(it)) {
            let tracker: Tracker = self.host.service_of(*module)?;
            let modules = self.host.modules();
            let is_openigtlink =
                modules.iter().any(|it| it.id == *module && it.name == "madake/openigtlink");
            self.host.add_callback("readings", Place::After(tracker.node()?), move |this| {
                for reading in tracker.readings().into_iter().flatten() {
                    let name = reading.tool.clone();
                    this.tools.handle_reading(reading);
                    if let Some(tool) = this.tools.0.get_mut(name.as_str())
                        && !std::mem::replace(&mut tool.is_behind_openigtlink, is_openigtlink)
                        && is_openigtlink
                        && let Err(why) = this.migrate_tips()
                    {
                        this.host.warn(why);
                    }
                }
                this.host.wake(this.node);
                Ok(())
            })?;
        }
        // A tracker that has stopped cannot say that its tools are missing. The others' will be back.
        if self.trackers.iter().any(|it| !all.contains(it)) {
            self.tools
                .0
                .values_mut()
                .for_each(|it| it.sighting = it.sighting.and(Some(Sighting::Missing)));
            self.host.wake(self.node);
        }
        self.trackers = all;
        Ok(())
    }

    fn follow_objects(&mut self) -> Result<()> {
        let Some(session) = &mut self.session else { return Ok(()) };
        let events = session.environment.events()?;
        if events
            .iter()
            .any(|it| matches!(it, Event::Joined(_) | Event::Added(..) | Event::Removed(..)))
        {
            session.refresh_objects()?;
            self.host.wake(self.node);
        }
        for event in events {
            let is_stylus = |id| {
                self.tools
                    .0
                    .values()
                    .any(|it| it.duty == Duty::Pointer && it.duty_state.object == Some(id))
            };
            if matches!(event, Event::Removed(id, _) if is_stylus(id)) {
                self.clear_duties(|_, duty| *duty == Duty::Pointer);
            }
        }
        let is_driving = self.tools.0.values().any(|it| it.duty_state.object.is_some());
        if is_driving || !self.confirmations.is_empty() {
            self.host.wake_at(self.node, Some(self.updated + IDLE_UPDATE_DELAY));
        }
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        self.updated = self.host.now();
        self.refresh_fingerprints();
        self.advance_confirmations();
        self.advance_calibration();
        for name in Vec::from_iter(self.tools.0.keys().cloned()) {
            let mut duty_state = std::mem::take(&mut self.tools.get(&name).duty_state);
            self.perform_duty(&name, &mut duty_state);
            let tool = self.tools.get(&name);
            (tool.duty_state, tool.has_new_reading) = (duty_state, false);
        }
        self.host.wake_at(self.node, self.tools.deadline(self.host.now()));
        self.poll_command()
    }

    /// Makes the chosen tools idle.
    fn clear_duties(&mut self, is_chosen: impl Fn(&str, &Duty) -> bool) {
        let chosen = self.tools.0.iter_mut().filter(|(name, it)| is_chosen(name, &it.duty));
        let ended = Vec::from_iter(
            chosen
                .map(|(_, it)| (std::mem::take(&mut it.duty), std::mem::take(&mut it.duty_state))),
        );
        ended.into_iter().for_each(|(duty, duty_state)| self.end_duty(&duty, duty_state));
        self.host.wake(self.node);
    }
}

impl TrackingProvider for TrackingModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.node)
    }

    fn tools(&mut self) -> Result<RVec<Tool>> {
        let tools = self.tools.0.iter().map(|(name, it)| Tool {
            name: name.as_str().into(),
            sighting: it.sighting.unwrap_or(Sighting::Disabled),
            duty: it.duty.clone(),
            tip: self.tip(name).into(),
        });
        Ok(tools.collect())
    }

    fn assign(&mut self, tool: RStr<'_>, duty: Duty) -> Result<()> {
        self.clear_duties(|name, old| name == tool.as_str() || *old == duty);
        self.tools.get(&tool).duty = duty;
        Ok(())
    }

    fn calibrate(
        &mut self,
        tool: RStr<'_>,
        calibration: Calibration,
        done: Reply<f64>,
    ) -> Result<()> {
        let procedure = self.plan_calibration(&tool, &calibration)?;
        self.cancel().map(|()| self.calibration = Some((procedure, done)))
    }

    fn guidance(&mut self) -> Result<ROption<Guidance>> {
        Ok(self.current_guidance().into())
    }

    fn capture(&mut self) -> Result<()> {
        self.host.wake(self.node);
        let (procedure, _) = self.calibration.as_mut().ok_or("no calibration is under way")?;
        procedure.capture();
        Ok(())
    }

    fn cancel(&mut self) -> Result<()> {
        self.host.wake(self.node);
        if let Some((_, done)) = self.calibration.take() {
            done.send(Err("the calibration was given up, and nothing was saved".into()));
        }
        Ok(())
    }

    fn unconfirmed(&mut self) -> Result<RVec<RString>> {
        Ok(self.list_unconfirmed().collect())
    }

    fn confirm(&mut self, object: RStr<'_>, done: Reply<()>) -> Result<()> {
        if self.session.is_none() {
            return Err("the model is in a session; give its link or file with --session".into());
        }
        if !self.is_unconfirmed(&object) {
            return Err(format!("no registration of {object:?} waits to be confirmed").into());
        }
        self.confirmations.push((object.into(), done));
        self.host.wake(self.node);
        Ok(())
    }
}

impl Drop for TrackingModule {
    fn drop(&mut self) {
        self.clear_duties(|_, _| true);
    }
}

madake_module::export_module!(TrackingModule);
