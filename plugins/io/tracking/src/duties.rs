//! From a tool's pose to what it drives.

use crate::TrackingModule;
use crate::procedure::millimetres;
use crate::session::SessionObjects;
use crate::store::Registration;
use crate::tools::DutyState;
use madake_module::abi::{RNone, RSome};
use madake_module::{Result, Ticket};
use madake_world::directory::Grip;
use madake_world::viewer::Viewer;
use madake_world::{Motion, Pose, environment::Action, tracking::Duty};

/// An object so many metres or degrees from its tool has been moved by something else, and is put back.
const ASTRAY: (f64, f64) = (0.003, 2.0);

/// The way from the tools' frame into the world.
#[derive(Default)]
struct TrackerToWorld {
    /// Of that frame on a model.
    on_model: Pose,
    model: Pose,
    /// The model's, if there is one.
    scale: Option<f64>,
}

impl TrackerToWorld {
    fn place(&self, pose: Pose) -> Pose {
        let (pose, scale) = (self.on_model.then(pose), self.scale.unwrap_or(1.0));
        self.model.then(Pose { position: pose.position.map(|it| it * scale), ..pose })
    }
}

/// Moves and turns `home` as a tool has moved and turned.
fn apply_relative_motion(home: Pose, [from, to]: [Pose; 2]) -> Pose {
    let position =
        [0, 1, 2].map(|axis| home.position[axis] + to.position[axis] - from.position[axis]);
    Pose { position, ..to.then(from.inverse()).then(home) }
}

impl TrackingModule {
    /// Has a tool do its duty. What goes wrong is said once, and tried again with the next reading.
    pub(crate) fn perform_duty(&self, tool: &str, duty_state: &mut DutyState) {
        let duty = &self.tools.0[tool].duty;
        if *duty != Duty::Idle
            && duty_state.reported.is_empty()
            && let Some(unknown_tool_hint) = self.tools.unknown_tool_hint(tool)
        {
            self.warn_once(duty_state, unknown_tool_hint);
        }
        let outcome = match (duty, &self.session) {
            (Duty::Head, _) => self.move_head(tool, duty_state),
            (Duty::Pointer | Duty::Object(_), Some(session)) => {
                self.move_object(session, tool, duty_state)
            }
            _ => Ok(()),
        };
        if let Err(why) = outcome {
            self.warn_once(duty_state, format!("the tool {tool} cannot do its duty: {why}"));
        }
    }

    /// Undoes what a duty has left in the session.
    pub(crate) fn end_duty(&self, duty: &Duty, duty_state: DutyState) {
        // Each fails only if there is nothing left to undo.
        let _ = match (duty, self.session.as_ref().zip(duty_state.object)) {
            (Duty::Pointer, Some((session, id))) => session.environment.remove(id),
            (Duty::Object(_), Some((session, id))) => session.environment.act(id, Action::Release),
            (Duty::Head, _) => self.host.find::<Viewer>().map_or(Ok(()), |it| it.set_head(RNone)),
            _ => Ok(()),
        };
    }

    fn warn_once(&self, duty_state: &mut DutyState, text: String) {
        if !duty_state.reported.contains(&text) {
            self.host.warn(&text);
            duty_state.reported.push(text);
        }
    }

    fn move_head(&self, tool: &str, duty_state: &mut DutyState) -> Result<()> {
        let (now, Some(pose)) = (self.host.now(), self.tools.relative_pose(tool, None)) else {
            return Ok(());
        };
        let (pose, initial_tool_pose) = (
            duty_state.filter.smooth(now, pose, self.smoothing),
            *duty_state.initial_tool_pose.get_or_insert(pose),
        );
        if !duty_state.filter.is_moving(now, pose) {
            return Ok(());
        }
        let head = Motion::still(apply_relative_motion(
            Pose::at([0.0, 0.0, self.screen_distance]),
            [initial_tool_pose, pose],
        ));
        self.host.find::<Viewer>().ok_or("there is no viewer")?.set_head(RSome(head))
    }

    fn move_object(
        &self,
        session: &SessionObjects,
        tool: &str,
        duty_state: &mut DutyState,
    ) -> Result<()> {
        let (now, state, reference) =
            (self.host.now(), &self.tools.0[tool], self.tools.with_duty(&Duty::Reference));
        if !session.environment.has_joined()? || self.awaits_fingerprints() {
            return Ok(());
        }
        for registration in &self.store.calibrations.registrations {
            if let Some(why) = self.why_unregistered(&registration.object) {
                self.warn_once(duty_state, why);
            }
        }
        if let Duty::Object(name) = &state.duty {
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
        let Some(pose) = self.tools.relative_pose(tool, reference) else {
            let is_lost = reference.into_iter().chain([tool]).any(|it| self.tools.is_lost(it, now));
            let id = duty_state.object.filter(|id| is_lost && session.grip(*id) != Grip::Stale);
            let Some((id, last)) = id.zip(duty_state.last_motion) else { return Ok(()) };
            // The user's own mouse may have moved it, or let go of it.
            session.move_to(id, last)?;
            return session.environment.act(id, Action::LoseSight);
        };
        let (to_world, pose) = (
            self.tracker_to_world(session, tool, reference, duty_state),
            pose.then(self.offset(tool, duty_state)),
        );
        let pose = to_world.place(duty_state.filter.smooth(now, pose, self.smoothing));
        let Some(id) = duty_state.object else {
            // A failure wakes us too, so the next attempt waits for a reading.
            if duty_state.stylus.is_none()
                && (state.has_new_reading || duty_state.last_motion.is_none())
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
            // With no registration, the tracker's frame may be metres from the object.
            Some(handle) if to_world.scale.is_none() => apply_relative_motion(
                *duty_state.initial_handle_pose.get_or_insert(handle),
                [*duty_state.initial_tool_pose.get_or_insert(pose), pose],
            ),
            _ => pose,
        };
        // A handle goes only where its object lets it.
        let is_displaced = handle.is_none()
            && (shown.distance_to(pose) > ASTRAY.0 || shown.angle_to(pose).to_degrees() > ASTRAY.1);
        if duty_state.filter.is_moving(now, pose) || is_displaced || session.grip(id) != Grip::Firm
        {
            let place = Motion { scale: to_world.scale.unwrap_or(scale), ..Motion::still(pose) };
            session.move_to(id, place)?;
            duty_state.last_motion = Some(place);
        }
        Ok(())
    }

    /// Of what a tool drives, from the tool.
    fn offset(&self, tool: &str, duty_state: &mut DutyState) -> Pose {
        let tip = self.tip(tool);
        let Duty::Object(object) = &self.tools.0[tool].duty else {
            let shaft = tip.map_or([0.0, 0.0, 1.0], |tip| tip.map(|it| -it));
            return Pose::standing(tip.unwrap_or_default(), shaft);
        };
        let registrations = self.store.calibrations.registrations.iter();
        let is_own = |it: &&Registration| *object == it.object && it.frame.as_deref() == Some(tool);
        let registered = registrations
            .filter(is_own)
            .find_map(|it| self.apply_registration(it, tool, duty_state));
        registered.unwrap_or(Pose::at(tip.unwrap_or_default()))
    }

    /// Tools move relative to a registered model that no tool carries, wherever that is put.
    fn tracker_to_world(
        &self,
        session: &SessionObjects,
        tool: &str,
        reference: Option<&str>,
        duty_state: &mut DutyState,
    ) -> TrackerToWorld {
        let found = self.store.calibrations.registrations.iter().find_map(|it| {
            let id = session.ids.get(&it.object).filter(|_| it.frame.as_deref() == reference)?;
            let is_driven =
                self.tools.with_duty(&Duty::Object(it.object.as_str().into())).is_some();
            if is_driven && session.handle(*id).is_none() {
                return None;
            }
            let Motion { pose, scale, .. } = session.motion(*id)?;
            Some(TrackerToWorld {
                on_model: self.apply_registration(it, tool, duty_state)?.inverse(),
                model: pose,
                scale: Some(scale),
            })
        });
        found.unwrap_or_default()
    }

    /// None unless the registration holds. It may be another day's, so the user is told of it.
    fn apply_registration(
        &self,
        registration: &Registration,
        tool: &str,
        duty_state: &mut DutyState,
    ) -> Option<Pose> {
        let pose = self.registered_pose(registration, tool)?;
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
