//! Carries out the tools' duties: turns each tool's pose into the motion of an object, a stylus or
//! the viewer's head.

use crate::session::SessionObjects;
use crate::state::TrackingState;
use crate::store::Registration;
use crate::tools::DutyState;
use crate::{display_alignments::DisplayCalibration, procedure::millimetres};
use madake_kit::{Prompt, SeeThroughDisplay, SeeThroughView, TrackedEyes};
use madake_module::abi::{RNone, RSome};
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::directory::Grip;
use madake_world::viewer::Viewer;
use madake_world::{Motion, Pose, environment::Action, tracking::Duty};
use std::time::Duration;

/// An object that is further than this from its tool has been moved by something else, and is put
/// back.
const MAX_DISPLACEMENT_METRES: f64 = 0.003;
/// An object whose orientation differs from its tool's by more than this is put back too.
const MAX_DISPLACEMENT_DEGREES: f64 = 2.0;

/// The user's settings for how tools move things.
pub(crate) struct DutySettings {
    /// The time constant with which poses are smoothed. Zero turns smoothing off.
    pub(crate) smoothing: Duration,
    /// The distance from the user's eyes to the screen, in metres.
    pub(crate) screen_distance: f64,
}

/// The transform from the frame in which tools are measured to the world. It is the identity unless
/// a model is registered.
#[derive(Default)]
struct TrackerToWorld {
    /// The pose of the measurement frame in the frame of the registered model's body.
    on_model: Pose,
    /// The pose of the registered model in the world.
    model: Pose,
    /// The scale of the registered model. None if no model is registered.
    scale: Option<f64>,
}

impl TrackerToWorld {
    fn place(&self, pose: Pose) -> Pose {
        let pose = self.on_model.then(pose);
        let scale = self.scale.unwrap_or(1.0);
        self.model.then(Pose { position: pose.position.map(|metres| metres * scale), ..pose })
    }
}

/// Moves and turns `base` by as much as a tool has moved and turned between the poses `from` and
/// `to`.
fn apply_relative_motion(base: Pose, [from, to]: [Pose; 2]) -> Pose {
    let position =
        [0, 1, 2].map(|axis| base.position[axis] + to.position[axis] - from.position[axis]);
    Pose { position, ..to.then(from.inverse()).then(base) }
}

/// All that carrying out a duty reads. What a duty changes is in its [`DutyState`].
pub(crate) struct DutyRunner<'a, M> {
    pub(crate) host: &'a Host<M>,
    /// The callback to wake when a stylus has been added.
    pub(crate) node: NodeId,
    pub(crate) state: &'a TrackingState,
    pub(crate) settings: &'a DutySettings,
}

impl<M: 'static> DutyRunner<'_, M> {
    /// Has `tool` perform its duty once. A failure is reported only once, and the next reading
    /// tries again.
    pub(crate) fn perform_duty(&self, tool: &str, duty_state: &mut DutyState) {
        let duty = &self.state.tools.by_name[tool].duty;
        if *duty != Duty::Idle
            && duty_state.reported.is_empty()
            && let Some(hint) = self.state.tools.unknown_tool_hint(tool)
        {
            self.warn_once(duty_state, hint);
        }
        let outcome = match (duty, &self.state.session) {
            (Duty::Head, _) => match self.state.store.calibrations.displays.get(tool) {
                Some(calibration) => self.move_display(tool, calibration, duty_state),
                None => self.move_head(tool, duty_state),
            },
            (Duty::Pointer | Duty::Object(_), Some(session)) => {
                self.move_object(session, tool, duty_state)
            }
            _ => Ok(()),
        };
        if let Err(why) = outcome {
            self.warn_once(duty_state, format!("the tool {tool} cannot do its duty: {why}"));
        }
    }

    /// Undoes a duty's effects: removes its stylus, releases its object, or ends head tracking.
    pub(crate) fn end_duty(&self, duty: &Duty, duty_state: DutyState) {
        // Each of these calls fails only if there is nothing left to undo.
        let _ = match (duty, self.state.session.as_ref().zip(duty_state.object)) {
            (Duty::Pointer, Some((session, id))) => session.environment.remove(id),
            (Duty::Object(_), Some((session, id))) => session.environment.act(id, Action::Release),
            (Duty::Head, _) => {
                let display = self.host.find::<SeeThroughDisplay>();
                let _ = display.map(|display| display.show(SeeThroughView::Off));
                self.host.find::<Viewer>().map_or(Ok(()), |viewer| viewer.set_head(RNone))
            }
            _ => Ok(()),
        };
    }

    fn warn_once(&self, duty_state: &mut DutyState, text: String) {
        if !duty_state.reported.contains(&text) {
            self.host.warn(&text);
            duty_state.reported.push(text);
        }
    }

    fn warn_of_unused_registrations(&self, duty_state: &mut DutyState) {
        for registration in &self.state.store.calibrations.registrations {
            if let Some(why) = self.state.why_unregistered(&registration.object) {
                self.warn_once(duty_state, why);
            }
        }
    }

    fn move_head(&self, tool: &str, duty_state: &mut DutyState) -> Result<()> {
        let Some(measured) = self.state.tools.relative_pose(tool, None) else { return Ok(()) };
        let now = self.host.now();
        let initial_tool_pose = *duty_state.initial_tool_pose.get_or_insert(measured);
        let pose = duty_state.filter.smooth(now, measured, self.settings.smoothing);
        if !duty_state.filter.is_moving(now, pose) {
            return Ok(());
        }
        let head = Motion::still(apply_relative_motion(
            Pose::at([0.0, 0.0, self.settings.screen_distance]),
            [initial_tool_pose, pose],
        ));
        self.host.find::<Viewer>().ok_or("there is no viewer")?.set_head(RSome(head))
    }

    /// Has the viewer draw from the eyes behind the see-through display that carries `tool`.
    fn move_display(
        &self,
        tool: &str,
        calibration: &DisplayCalibration,
        duty_state: &mut DutyState,
    ) -> Result<()> {
        let (Some(session), Some(display)) =
            (&self.state.session, self.host.find::<SeeThroughDisplay>())
        else {
            return Ok(());
        };
        let prompt = |text: String| {
            display.show(SeeThroughView::Prompt(Prompt {
                text: text.into(),
                cross: RNone,
                awaits_capture: false,
            }))
        };
        let layout = display.layout()?;
        if layout != calibration.layout {
            return prompt(format!(
                "The display on {tool} was calibrated at {}, and this window has {layout}. Move the window there and press F11, or calibrate again.",
                calibration.layout
            ));
        }
        let now = self.host.now();
        let reference = self.state.tools.with_duty(&Duty::Reference);
        if let Some(lost) =
            reference.into_iter().chain([tool]).find(|name| self.state.tools.is_lost(name, now))
        {
            return prompt(format!("Bring {lost} into the tracker's view"));
        }
        if self.state.awaits_fingerprints() {
            return prompt("Reading the registered model".into());
        }
        self.warn_of_unused_registrations(duty_state);
        let Some(measured) = self.state.tools.relative_pose(tool, reference) else { return Ok(()) };
        let to_world = self.tracker_to_world(session, tool, reference, duty_state);
        display.show(SeeThroughView::Scene(TrackedEyes {
            eyes: calibration.eyes.iter().map(|result| result.eye).collect(),
            pose: to_world.place(duty_state.filter.smooth(now, measured, self.settings.smoothing)),
            scale: to_world.scale.unwrap_or(1.0),
        }))
    }

    fn move_object(
        &self,
        session: &SessionObjects,
        tool: &str,
        duty_state: &mut DutyState,
    ) -> Result<()> {
        let now = self.host.now();
        let tool_state = &self.state.tools.by_name[tool];
        let reference = self.state.tools.with_duty(&Duty::Reference);
        if !session.environment.has_joined()? || self.state.awaits_fingerprints() {
            return Ok(());
        }
        self.warn_of_unused_registrations(duty_state);
        if let Duty::Object(name) = &tool_state.duty {
            duty_state.object = Some(
                *session
                    .ids
                    .get(name.as_str())
                    .ok_or_else(|| format!("the session has no object {name:?}"))?,
            );
        } else if let Some(added) = duty_state.stylus.as_ref().and_then(Ticket::redeem) {
            duty_state.stylus = None;
            duty_state.object = Some(added?);
        }
        let Some(pose) = self.state.tools.relative_pose(tool, reference) else {
            let is_lost =
                reference.into_iter().chain([tool]).any(|name| self.state.tools.is_lost(name, now));
            let id = duty_state.object.filter(|id| is_lost && session.grip(*id) != Grip::Stale);
            let Some((id, last)) = id.zip(duty_state.last_motion) else { return Ok(()) };
            // The user may have moved or released the object with the mouse, so put it back first.
            session.move_to(id, last)?;
            return session.environment.act(id, Action::LoseSight);
        };
        let to_world = self.tracker_to_world(session, tool, reference, duty_state);
        let pose = pose.then(self.offset_from_tool(tool, duty_state));
        let pose = to_world.place(duty_state.filter.smooth(now, pose, self.settings.smoothing));
        let Some(id) = duty_state.object else {
            // A failed addition also wakes this callback. Wait for a new reading before retrying,
            // to avoid a busy loop.
            if duty_state.stylus.is_none()
                && (tool_state.has_new_reading || duty_state.last_motion.is_none())
            {
                let (reply, ticket) = self.host.ticket(self.node);
                duty_state.last_motion = Some(Motion::still(pose));
                session.add_stylus(tool, pose, reply)?;
                duty_state.stylus = Some(ticket);
            }
            return Ok(());
        };
        let Some(Motion { pose: shown, scale, .. }) = session.motion(id) else { return Ok(()) };
        let handle = session.pose_of_handle(id);
        let pose = match handle {
            // With no registration, the tracker's origin may be metres from the object, so use only
            // the tool's relative motion.
            Some(handle) if to_world.scale.is_none() => apply_relative_motion(
                *duty_state.initial_handle_pose.get_or_insert(handle),
                [*duty_state.initial_tool_pose.get_or_insert(pose), pose],
            ),
            _ => pose,
        };
        // An object may constrain its handle, so a handle that is away from its tool does not count
        // as displaced.
        let is_displaced = handle.is_none()
            && (shown.distance_to(pose) > MAX_DISPLACEMENT_METRES
                || shown.angle_to(pose).to_degrees() > MAX_DISPLACEMENT_DEGREES);
        if duty_state.filter.is_moving(now, pose) || is_displaced || session.grip(id) != Grip::Firm
        {
            let place = Motion { scale: to_world.scale.unwrap_or(scale), ..Motion::still(pose) };
            session.move_to(id, place)?;
            duty_state.last_motion = Some(place);
        }
        Ok(())
    }

    /// The pose of the stylus or object that `tool` drives, in the tool's own frame.
    fn offset_from_tool(&self, tool: &str, duty_state: &mut DutyState) -> Pose {
        let tip = self.state.tip(tool);
        let Duty::Object(object) = &self.state.tools.by_name[tool].duty else {
            let shaft = tip.map_or([0.0, 0.0, 1.0], |tip| tip.map(|coordinate| -coordinate));
            return Pose::standing(tip.unwrap_or_default(), shaft);
        };
        let registrations = self.state.store.calibrations.registrations.iter();
        let is_own = |registration: &&Registration| {
            *object == registration.object && registration.frame.as_deref() == Some(tool)
        };
        let registered = registrations
            .filter(is_own)
            .find_map(|registration| self.apply_registration(registration, tool, duty_state));
        registered.unwrap_or(Pose::at(tip.unwrap_or_default()))
    }

    /// Finds a registered model that no tool carries. The tools are then shown relative to that
    /// model, wherever the model is put.
    fn tracker_to_world(
        &self,
        session: &SessionObjects,
        tool: &str,
        reference: Option<&str>,
        duty_state: &mut DutyState,
    ) -> TrackerToWorld {
        let found = self.state.store.calibrations.registrations.iter().find_map(|registration| {
            let id = session
                .ids
                .get(&registration.object)
                .filter(|_| registration.frame.as_deref() == reference)?;
            let is_driven = self
                .state
                .tools
                .with_duty(&Duty::Object(registration.object.as_str().into()))
                .is_some();
            if is_driven && session.handle(*id).is_none() {
                return None;
            }
            let Motion { pose, scale, .. } = session.motion(*id)?;
            Some(TrackerToWorld {
                on_model: self.apply_registration(registration, tool, duty_state)?.inverse(),
                model: pose,
                scale: Some(scale),
            })
        });
        found.unwrap_or_default()
    }

    /// The registered pose of the object's body, or None if the registration does not apply. A
    /// registration may be from another day, so the user is told its date when it is first used.
    fn apply_registration(
        &self,
        registration: &Registration,
        tool: &str,
        duty_state: &mut DutyState,
    ) -> Option<Pose> {
        let pose = self.state.registered_pose(registration, tool)?;
        let Registration { object, date, residual, .. } = registration;
        if !duty_state.reported.contains(date) {
            self.host.info(format!(
                "Using the registration of {object} of {date}, whose residual is {}",
                millimetres(*residual)
            ));
            duty_state.reported.push(date.clone());
        }
        Some(pose)
    }
}
