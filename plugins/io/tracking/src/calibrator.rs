//! Runs calibrations on the tools' readings, confirms old registrations, and
//! saves the results.

use crate::procedure::{CalibrationProcedure, CalibrationResult, millimetres};
use crate::state::TrackingState;
use crate::store::{CalibrationStore, Calibrations, RegisteredModel, Registration, TipCalibration};
use madake_module::{Host, NodeId, Reply, Result, Ticket, Time};
use madake_world::tracking::{Calibration, Duty, Guidance};
use std::collections::VecDeque;
use std::time::SystemTime;

/// Puts a calibration's result among the stored calibrations.
type StoreChange = Box<dyn FnOnce(&mut Calibrations) + Send>;

/// A calibration that is collecting poses.
struct ActiveCalibration {
    procedure: CalibrationProcedure,
    /// Takes the RMS residual, in metres, once the result has been saved.
    done: Reply<f64>,
}

/// A registration that the user has confirmed, which waits for its object's model to be read.
struct PendingConfirmation {
    object: String,
    done: Reply<()>,
}

/// Why the calibration file is being saved, which decides who is told of the outcome.
enum SaveReason {
    Calibration {
        /// The start of the message that tells the user of the result.
        summary: String,
        residual: f64,
        done: Reply<f64>,
    },
    Confirmation(PendingConfirmation),
    TipMigration,
}

impl SaveReason {
    fn report<M: 'static>(self, host: &Host<M>, outcome: Result<()>) {
        match self {
            Self::Calibration { summary, residual, done } => {
                if outcome.is_ok() {
                    host.info(format!("{summary}, with a residual of {}", millimetres(residual)));
                }
                done.send(outcome.map(|()| residual));
            }
            Self::Confirmation(PendingConfirmation { object, done }) => {
                if outcome.is_ok() {
                    host.info(format!("The registration of {object} is confirmed for this model"));
                }
                done.send(outcome);
            }
            Self::TipMigration => {
                if let Err(why) = outcome {
                    host.warn(why);
                }
            }
        }
    }
}

/// The calibration that is under way, and the confirmations and saves that have not finished yet.
pub(crate) struct Calibrator {
    /// The callback that calls [`Self::advance`].
    node: NodeId,
    active: Option<ActiveCalibration>,
    confirmations: Vec<PendingConfirmation>,
    /// The saves that the store is carrying out, oldest first.
    saves: VecDeque<(Ticket<Calibrations>, SaveReason)>,
}

impl Calibrator {
    pub(crate) fn new(node: NodeId) -> Self {
        Self { node, active: None, confirmations: Vec::new(), saves: VecDeque::new() }
    }

    /// Starts to calibrate `tool`, and cancels any other calibration.
    pub(crate) fn start(
        &mut self,
        state: &TrackingState,
        tool: &str,
        calibration: &Calibration,
        done: Reply<f64>,
    ) -> Result<()> {
        self.run(plan_procedure(state, tool, calibration)?, done);
        Ok(())
    }

    /// Starts `procedure`, and cancels any other calibration.
    pub(crate) fn run(&mut self, procedure: CalibrationProcedure, done: Reply<f64>) {
        self.cancel();
        self.active = Some(ActiveCalibration { procedure, done });
    }

    pub(crate) fn procedure(&mut self) -> Option<&mut CalibrationProcedure> {
        self.active.as_mut().map(|active| &mut active.procedure)
    }

    /// Starts to collect poses, because the user says that the tool is as the guidance asks.
    pub(crate) fn capture(&mut self) -> Result<()> {
        self.active.as_mut().ok_or("no calibration is under way")?.procedure.capture();
        Ok(())
    }

    pub(crate) fn cancel(&mut self) {
        if let Some(active) = self.active.take() {
            active.done.send(Err("the calibration was given up, and nothing was saved".into()));
        }
    }

    /// Accepts the user's word that the stored registration of `object` was made on its present model.
    pub(crate) fn confirm(
        &mut self,
        state: &TrackingState,
        object: &str,
        done: Reply<()>,
    ) -> Result<()> {
        if state.session.is_none() {
            return Err("the model is in a session; give its link or file with --session".into());
        }
        if !state.is_unconfirmed(object) {
            return Err(format!("no registration of {object:?} waits to be confirmed").into());
        }
        self.confirmations.push(PendingConfirmation { object: object.into(), done });
        Ok(())
    }

    pub(crate) fn has_pending_confirmations(&self) -> bool {
        !self.confirmations.is_empty()
    }

    /// What the user should do next. None unless a calibration is under way.
    pub(crate) fn guidance(&self, state: &TrackingState, now: Time) -> Option<Guidance> {
        let procedure = &self.active.as_ref()?.procedure;
        let mut needed = [&procedure.tool].into_iter().chain(&procedure.frame);
        let Some(lost) = needed.find(|tool| state.tools.is_lost(tool, now)) else {
            return Some(procedure.guidance());
        };
        let hint =
            state.tools.unknown_tool_hint(lost).map(|hint| format!(": {hint}")).unwrap_or_default();
        Some(Guidance {
            text: format!("Bring {lost} into the tracker's view{hint}").into(),
            awaits_capture: false,
        })
    }

    /// Acts on finished saves, newly read models and the tools' new readings.
    pub(crate) fn advance<M: 'static>(&mut self, host: &Host<M>, state: &mut TrackingState) {
        self.finish_saves(host, &mut state.store);
        let being_registered = self.active.as_ref().and_then(|active| active.procedure.object());
        state.refresh_fingerprints(host, self.node, being_registered);
        self.advance_confirmations(host, state);
        self.advance_calibration(host, state);
    }

    /// Saves the model's fingerprint in each confirmed registration whose model has been read.
    fn advance_confirmations<M: 'static>(&mut self, host: &Host<M>, state: &mut TrackingState) {
        for confirmation in std::mem::take(&mut self.confirmations) {
            let object = confirmation.object.clone();
            match state.fingerprint(&object) {
                Some(Ok(fingerprint)) => {
                    let model = RegisteredModel::from(fingerprint);
                    let change = move |stored: &mut Calibrations| stored.confirm(&object, &model);
                    self.save(
                        host,
                        &mut state.store,
                        change,
                        SaveReason::Confirmation(confirmation),
                    );
                }
                Some(Err(why)) => confirmation.done.send(Err(why)),
                None if state
                    .session
                    .as_ref()
                    .is_some_and(|session| session.is_live_or_loading(&object)) =>
                {
                    self.confirmations.push(confirmation);
                }
                None => confirmation
                    .done
                    .send(Err(format!("the session shows no object {object:?}").into())),
            }
        }
    }

    /// Gives the active procedure its tool's new pose, and saves the result if that completes it.
    fn advance_calibration<M: 'static>(&mut self, host: &Host<M>, state: &mut TrackingState) {
        let has_object_changed = |active: &mut ActiveCalibration| {
            let registered = state.session.as_ref().zip(active.procedure.object());
            registered.is_some_and(|(session, object)| {
                session.edition_of(object) != active.procedure.edition
            })
        };
        if let Some(active) = self.active.take_if(has_object_changed) {
            let why = "the object was removed or changed meanwhile, and nothing was saved; register it again";
            return active.done.send(Err(why.into()));
        }
        let Some(ActiveCalibration { procedure, .. }) = &mut self.active else { return };
        if procedure.object().is_some_and(|object| state.fingerprint(object).is_none()) {
            return;
        }
        if state.tools.by_name.get(&procedure.tool).is_some_and(|tool| tool.has_new_reading)
            && let Some(pose) =
                state.tools.relative_pose(&procedure.tool, procedure.frame.as_deref())
            && let Some(outcome) = procedure.add_sample(pose)
            && let Some(active) = self.active.take()
        {
            match outcome {
                Ok(result) => self.save_result(host, state, active, result),
                Err(why) => active.done.send(Err(why)),
            }
        }
    }

    fn save_result<M: 'static>(
        &mut self,
        host: &Host<M>,
        state: &mut TrackingState,
        finished: ActiveCalibration,
        result: CalibrationResult,
    ) {
        let ActiveCalibration { procedure: CalibrationProcedure { tool, frame, .. }, done } =
            finished;
        let (summary, residual, change) = match result {
            CalibrationResult::Tip(solution) => {
                let residual = solution.residual;
                let length = millimetres(solution.value.norm());
                let summary = format!("The tip of {tool} is {length} from its origin");
                let tip = TipCalibration {
                    position: solution.value.into(),
                    residual,
                    is_format_1: false,
                };
                let change: StoreChange = Box::new(move |stored: &mut Calibrations| {
                    stored.tips.insert(tool, tip);
                });
                (summary, residual, change)
            }
            CalibrationResult::Display(calibration) => {
                let head = frame.unwrap_or_default();
                let pixels =
                    calibration.eyes.iter().map(|eye| format!("{:.1}", eye.residual_pixels));
                let pixels = Vec::from_iter(pixels).join(" and ");
                let summary = format!("The display on {head} is calibrated to {pixels} pixels");
                let residual = calibration.residual();
                let change: StoreChange = Box::new(move |stored: &mut Calibrations| {
                    stored.displays.insert(head, calibration);
                });
                (summary, residual, change)
            }
            CalibrationResult::Registration(object, solution) => {
                let fingerprint = match state.fingerprint(&object) {
                    Some(Ok(fingerprint)) => fingerprint,
                    Some(Err(why)) => return done.send(Err(why)),
                    None => return done.send(Err("the object has gone".into())),
                };
                let residual = solution.residual;
                let summary = format!("{object} is registered");
                let registration = Registration {
                    object,
                    frame,
                    residual,
                    date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
                    is_format_1: false,
                    pose: solution.value.then(fingerprint.file_on_body),
                    model: Some(fingerprint.into()),
                };
                let change: StoreChange = Box::new(move |stored: &mut Calibrations| {
                    stored.add_registration(registration)
                });
                (summary, residual, change)
            }
        };
        let reason = SaveReason::Calibration { summary, residual, done };
        self.save(host, &mut state.store, change, reason);
    }

    /// Call this when `tool` turns out to come through OpenIGTLink. If its tip is from a file of
    /// format 1, the tip is saved in the tool's present axes, so that it no longer depends on the
    /// setting `openigtlink.ras`.
    pub(crate) fn migrate_tip<M: 'static>(
        &mut self,
        host: &Host<M>,
        state: &mut TrackingState,
        tool: &str,
    ) {
        if state.store.calibrations.tips.get(tool).is_some_and(|tip| tip.is_format_1) {
            let tool = tool.to_owned();
            let axes = state.format_1_axes;
            let change = move |stored: &mut Calibrations| stored.migrate_tip(&tool, axes);
            self.save(host, &mut state.store, change, SaveReason::TipMigration);
        }
    }

    /// Starts to save `change`. [`Self::finish_saves`] reports the outcome.
    fn save<M: 'static>(
        &mut self,
        host: &Host<M>,
        store: &mut CalibrationStore,
        change: impl FnOnce(&mut Calibrations) + Send + 'static,
        reason: SaveReason,
    ) {
        let (reply, ticket) = host.ticket(self.node);
        match store.save(change, reply) {
            Ok(()) => self.saves.push_back((ticket, reason)),
            Err(why) => reason.report(host, Err(why)),
        }
    }

    /// Puts the calibrations from each finished save into effect, and reports the outcome.
    pub(crate) fn finish_saves<M: 'static>(
        &mut self,
        host: &Host<M>,
        store: &mut CalibrationStore,
    ) {
        while let Some(outcome) = self.saves.front().and_then(|(ticket, _)| ticket.redeem())
            && let Some((_, reason)) = self.saves.pop_front()
        {
            match outcome {
                Ok(saved) => {
                    store.calibrations = saved;
                    reason.report(host, Ok(()));
                }
                Err(why) => reason.report(host, Err(why)),
            }
        }
    }
}

/// Chooses the frame in which `tool` is measured and, for a registration, collects the fiducials.
fn plan_procedure(
    state: &TrackingState,
    tool: &str,
    calibration: &Calibration,
) -> Result<CalibrationProcedure> {
    let reference = state.tools.with_duty(&Duty::Reference);
    let Calibration::Registration(object) = calibration else {
        let frame = reference.filter(|reference| *reference != tool);
        return Ok(CalibrationProcedure::pivot(tool, frame.map(Into::into)));
    };
    let frame = state.tools.with_duty(&Duty::Object(object.clone())).or(reference);
    if frame == Some(tool) {
        return Err(format!(
            "{tool} is taken to be fixed to {object}; touch the pins with another tool"
        )
        .into());
    }
    let session = state
        .session
        .as_ref()
        .ok_or("the pins are in a session; give its link or file with --session")?;
    let tip = state.tip(tool);
    let fiducials = session.fiducials(object)?;
    let mut procedure =
        CalibrationProcedure::registration(tool, frame.map(Into::into), object, tip, fiducials)?;
    procedure.edition = session.edition_of(object);
    Ok(procedure)
}
