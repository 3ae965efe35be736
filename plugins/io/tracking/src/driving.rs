//! From a tool's pose to what it drives.

use crate::Tracked;
use crate::procedure::millimetres;
use crate::stage::Stage;
use crate::store::Registration;
use crate::tools::Work;
use madake_module::abi::{RNone, RSome};
use madake_module::{Result, Ticket};
use madake_world::directory::Grip;
use madake_world::viewer::Viewer;
use madake_world::{Motion, Pose, environment::Action, tracking::Duty};

/// An object so many metres or degrees from its tool has been moved by something else, and is put back.
const ASTRAY: (f64, f64) = (0.003, 2.0);

/// The way from the tools' frame into the world.
#[derive(Default)]
struct Room {
    /// Of that frame on a model.
    on_model: Pose,
    model: Pose,
    /// The model's, if there is one.
    scale: Option<f64>,
}

impl Room {
    fn place(&self, pose: Pose) -> Pose {
        let (pose, scale) = (self.on_model.then(pose), self.scale.unwrap_or(1.0));
        self.model.then(Pose { position: pose.position.map(|it| it * scale), ..pose })
    }
}

/// Moves and turns `home` as a tool has moved and turned.
fn imitate(home: Pose, [from, to]: [Pose; 2]) -> Pose {
    let position =
        [0, 1, 2].map(|axis| home.position[axis] + to.position[axis] - from.position[axis]);
    Pose { position, ..to.then(from.inverse()).then(home) }
}

impl Tracked {
    /// Has a tool do its duty. What goes wrong is said once, and tried again with the next reading.
    pub(crate) fn drive(&self, tool: &str, work: &mut Work) {
        let duty = &self.tools.0[tool].duty;
        if *duty != Duty::Idle
            && work.remarks.is_empty()
            && let Some(doubt) = self.tools.doubt(tool)
        {
            self.remark(work, doubt);
        }
        let outcome = match (duty, &self.stage) {
            (Duty::Head, _) => self.move_head(tool, work),
            (Duty::Pointer | Duty::Object(_), Some(stage)) => self.move_object(stage, tool, work),
            _ => Ok(()),
        };
        if let Err(why) = outcome {
            self.remark(work, format!("the tool {tool} cannot do its duty: {why}"));
        }
    }

    /// Undoes what a duty has left in the session.
    pub(crate) fn dismiss(&self, duty: &Duty, work: Work) {
        // Each fails only if there is nothing left to undo.
        let _ = match (duty, self.stage.as_ref().zip(work.object)) {
            (Duty::Pointer, Some((stage, id))) => stage.environment.remove(id),
            (Duty::Object(_), Some((stage, id))) => stage.environment.act(id, Action::Release),
            (Duty::Head, _) => self.host.find::<Viewer>().map_or(Ok(()), |it| it.set_head(RNone)),
            _ => Ok(()),
        };
    }

    fn remark(&self, work: &mut Work, text: String) {
        if !work.remarks.contains(&text) {
            self.host.warn(&text);
            work.remarks.push(text);
        }
    }

    fn move_head(&self, tool: &str, work: &mut Work) -> Result<()> {
        let (now, Some(pose)) = (self.host.now(), self.tools.locate(tool, None)) else {
            return Ok(());
        };
        let (pose, straight) =
            (work.steadier.smooth(now, pose, self.smoothing), *work.straight.get_or_insert(pose));
        if !work.steadier.is_moving(now, pose) {
            return Ok(());
        }
        let head =
            Motion::still(imitate(Pose::at([0.0, 0.0, self.screen_distance]), [straight, pose]));
        self.host.find::<Viewer>().ok_or("there is no viewer")?.set_head(RSome(head))
    }

    fn move_object(&self, stage: &Stage, tool: &str, work: &mut Work) -> Result<()> {
        let (now, state, reference) =
            (self.host.now(), &self.tools.0[tool], self.tools.with_duty(&Duty::Reference));
        if !stage.environment.has_joined()? || self.awaits_fingerprints() {
            return Ok(());
        }
        for registration in &self.store.all.registrations {
            if let Some(why) = self.why_unregistered(&registration.object) {
                self.remark(work, why);
            }
        }
        if let Duty::Object(name) = &state.duty {
            work.object = Some(
                *stage
                    .ids
                    .get(name.as_str())
                    .ok_or_else(|| format!("the session has no object {name:?}"))?,
            );
        } else if let Some(added) = work.stylus.as_ref().and_then(Ticket::redeem) {
            work.stylus = None;
            work.object = Some(added?);
        }
        let Some(pose) = self.tools.locate(tool, reference) else {
            let is_lost = reference.into_iter().chain([tool]).any(|it| self.tools.is_lost(it, now));
            let id = work.object.filter(|id| is_lost && stage.grip(*id) != Grip::Stale);
            let Some((id, last)) = id.zip(work.last_place) else { return Ok(()) };
            // The user's own mouse may have moved it, or let go of it.
            stage.carry(id, last)?;
            return stage.environment.act(id, Action::LoseSight);
        };
        let (room, pose) =
            (self.room(stage, tool, reference, work), pose.then(self.offset(tool, work)));
        let pose = room.place(work.steadier.smooth(now, pose, self.smoothing));
        let Some(id) = work.object else {
            // A failure wakes us too, so the next attempt waits for a reading.
            if work.stylus.is_none() && (state.is_fresh || work.last_place.is_none()) {
                let (reply, ticket) = self.host.ticket(self.node);
                work.last_place = Some(Motion::still(pose));
                stage.add_stylus(tool, pose, reply)?;
                work.stylus = Some(ticket);
            }
            return Ok(());
        };
        let Some(Motion { pose: shown, scale, .. }) = stage.motion(id) else { return Ok(()) };
        let handle = stage.pose_of_handle(id);
        let pose = match handle {
            // With no registration, the tracker's frame may be metres from the object.
            Some(handle) if room.scale.is_none() => imitate(
                *work.home.get_or_insert(handle),
                [*work.straight.get_or_insert(pose), pose],
            ),
            _ => pose,
        };
        // A handle goes only where its object lets it.
        let is_astray = handle.is_none()
            && (shown.distance_to(pose) > ASTRAY.0 || shown.angle_to(pose).to_degrees() > ASTRAY.1);
        if work.steadier.is_moving(now, pose) || is_astray || stage.grip(id) != Grip::Firm {
            let place = Motion { scale: room.scale.unwrap_or(scale), ..Motion::still(pose) };
            stage.carry(id, place)?;
            work.last_place = Some(place);
        }
        Ok(())
    }

    /// Of what a tool drives, from the tool.
    fn offset(&self, tool: &str, work: &mut Work) -> Pose {
        let tip = self.tip(tool);
        let Duty::Object(object) = &self.tools.0[tool].duty else {
            let shaft = tip.map_or([0.0, 0.0, 1.0], |tip| tip.map(|it| -it));
            return Pose::standing(tip.unwrap_or_default(), shaft);
        };
        let registrations = self.store.all.registrations.iter();
        let is_own = |it: &&Registration| *object == it.object && it.frame.as_deref() == Some(tool);
        let registered = registrations.filter(is_own).find_map(|it| self.rely_on(it, tool, work));
        registered.unwrap_or(Pose::at(tip.unwrap_or_default()))
    }

    /// Tools move relative to a registered model that no tool carries, wherever that is put.
    fn room(&self, stage: &Stage, tool: &str, reference: Option<&str>, work: &mut Work) -> Room {
        let found = self.store.all.registrations.iter().find_map(|it| {
            let id = stage.ids.get(&it.object).filter(|_| it.frame.as_deref() == reference)?;
            let is_driven =
                self.tools.with_duty(&Duty::Object(it.object.as_str().into())).is_some();
            if is_driven && stage.handle(*id).is_none() {
                return None;
            }
            let Motion { pose, scale, .. } = stage.motion(*id)?;
            Some(Room {
                on_model: self.rely_on(it, tool, work)?.inverse(),
                model: pose,
                scale: Some(scale),
            })
        });
        found.unwrap_or_default()
    }

    /// None unless the registration holds. It may be another day's, so the user is told of it.
    fn rely_on(&self, registration: &Registration, tool: &str, work: &mut Work) -> Option<Pose> {
        let pose = self.registered_pose(registration, tool)?;
        let Registration { object, date, residual, .. } = registration;
        if !work.remarks.contains(date) {
            self.host.info(format!(
                "Using the registration of {object} of {date}, whose residual is {}",
                millimetres(*residual)
            ));
            work.remarks.push(date.clone());
        }
        Some(pose)
    }
}
