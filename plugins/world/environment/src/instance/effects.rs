//! Carries out the effects that an object returns.

use super::{Lifecycle, ObjectInstance};
use crate::services::{DRY_RUN_ID, Services};
use crate::{headers::ObjectHeader, latency::SendTime, marks, shapes::to_scene_shape, sounds};
use madake_module::{Result, Time, abi::RArc};
use madake_object::{Shape, records::Effect};
use madake_world::directory::{Grip, MAX_STATE};
use madake_world::environment::{self, Handle};
use madake_world::scene::{Anchor, Change};
use madake_world::{Motion, Part, cells::Cell, sounds::Sound};

impl ObjectInstance {
    /// Carries out one effect, unless an earlier effect of the same call has stopped the object.
    pub(super) fn apply_effect(
        &mut self,
        services: &mut Services,
        cause: Option<SendTime>,
        effect: &mut Effect,
    ) -> Result<()> {
        let Lifecycle::Live(live) = &self.lifecycle else { return Ok(()) };
        let (part, change) = match *effect {
            Effect::Shape(part, ref mut shape) => {
                // A mesh is large, so it is moved out of the effect and not cloned.
                let shape = std::mem::replace(shape, Shape::Pin);
                let shape = to_scene_shape(shape, &self.description.folder, &live.archives)?;
                (part, Change::Shape(shape))
            }
            Effect::Positions(part, bytes) => {
                let points = bytes.as_chunks().0.as_chunks().0.iter();
                let points = points.map(|point: &[[u8; 4]; 3]| point.map(f32::from_le_bytes));
                (part, Change::Positions(RArc::new(Vec::from_iter(points).into())))
            }
            Effect::VertexColours(part, bytes) => {
                (part, Change::VertexColours(RArc::new(bytes.as_chunks().0.to_vec().into())))
            }
            Effect::Colour(part, colour) => (part, Change::Colour(colour)),
            Effect::Label(part, label) => (part, Change::Label(label.into())),
            Effect::Motion(part, motion) => (part, Change::Motion(motion)),
            // This is the fast path of streamed poses. It avoids building and copying a `Motion`.
            Effect::Rest(part, ref pose) if self.presenter.shows_directly(services) => {
                return services.scene.rest(self.id, part, pose);
            }
            Effect::Rest(part, pose) => (part, Change::Motion(Motion::still(pose))),
            Effect::Weights(part, weights) => (part, Change::Weights(weights)),
            Effect::Attach(part, object, to) => {
                (part, Change::Attach(self.find_anchor(services, object), to))
            }
            Effect::Handle(part) => {
                let grip = self.handle.map_or(Grip::None, |handle| handle.grip);
                self.handle = Some(Handle { part, grip });
                (part, Change::Handle)
            }
            Effect::Remove(part) if part != Part::BODY => (part, Change::Remove),
            Effect::Send(fidelity, bytes) => {
                let now = services.host.now();
                let header = self.prepare_send(services, now);
                let Some(bytes) = self.outgoing(services, header, false, bytes) else {
                    return Ok(());
                };
                let channels = &mut services.object_channels;
                return channels.send(now, header, &mut self.alias, self.cell, fidelity, &bytes);
            }
            Effect::SendReliably(bytes) => {
                let header = self.prepare_send(services, services.host.now());
                let Some(bytes) = self.outgoing(services, header, true, bytes) else {
                    return Ok(());
                };
                return services.object_channels.send_reliably(header, self.cell, &bytes);
            }
            Effect::Frame(_, bytes) if bytes.len() > MAX_STATE => {
                return Err("a frame may have a megabyte".into());
            }
            Effect::Frame(kind, bytes) => {
                // A frame may be sent late, so it carries no term, with which it would outrank saved states.
                let header =
                    ObjectHeader { term: None, ..self.prepare_send(services, services.host.now()) };
                let Some(bytes) = self.outgoing(services, header, true, bytes) else {
                    return Ok(());
                };
                return services.object_channels.send_frame(header, self.cell, kind, &bytes);
            }
            Effect::Control(name, ref mut control) => {
                return services.controls.set(self.id, name, control.take(), live.is_starting);
            }
            Effect::Pressed(name) => {
                services.controls.note_press(self.id, name);
                return Ok(());
            }
            Effect::Answer(answer) => {
                if let Some(reply) = self.requests.pop_front() {
                    reply.send(answer.map(|bytes| bytes.to_vec().into()).map_err(Into::into));
                }
                return Ok(());
            }
            Effect::Pass(peer) => return self.pass_to(services, peer, None),
            // A take-over is refused while somebody holds the object, which is no fault of the
            // object.
            Effect::TakeOver => return services.directory.take_over(self.id).or(Ok(())),
            Effect::Saved(state) if !state.is_empty() && self.is_owner(services) => {
                let is_edit = self.consistency.take_edit();
                return services.directory.save(
                    self.id,
                    self.presenter.lag(),
                    state.into(),
                    is_edit,
                );
            }
            Effect::Sound(part, path, volume) if volume > 0.0 => {
                let (archive, path) = live.archives.find(&self.description.folder, path)?;
                services.sounds.push(Sound {
                    bundle: archive.digest,
                    files: archive.files.clone(),
                    path,
                    position: sounds::position_of(
                        &services.scene,
                        services.host.now(),
                        self.id,
                        part,
                    )?,
                    volume: volume.min(1.0),
                });
                services.host.wake(services.sounds.node);
                return Ok(());
            }
            Effect::Timer(timer, time) => return self.timers.set(timer, time),
            Effect::Log(text) => {
                services.host.info(format!("{}: {text}", self.description.name));
                services.events.push(environment::Event::Log(self.id, text.into()));
                return Ok(());
            }
            Effect::Failed(reason) => {
                self.stop(services, Lifecycle::Failed(reason.into()))?;
                return Err(reason.into());
            }
            _ => return Ok(()),
        };
        self.presenter.show(services, cause, part, change)
    }

    /// Records that this instance sends a message at `now`, and returns the message's header.
    fn prepare_send(&mut self, services: &Services, now: Time) -> ObjectHeader {
        let is_owner = self.is_owner(services);
        self.retiming = None;
        if is_owner {
            self.action_rate.record(now);
            self.consistency.record_own_version(self.own_version(services, now));
            if self.cell != Cell::WHOLE {
                self.consistency.record_send_interval(now);
            }
            self.consistency.mark_dirty(now);
        } else {
            self.consistency.schedule_resync(now);
        }
        ObjectHeader {
            id: self.id,
            edition: self.edition,
            term: is_owner.then_some(self.ownership.term),
            lag: self.presenter.lag(),
        }
    }

    /// Resolves the target of an `Attach` effect. A mark is bound to one object's id permanently. A
    /// part of any other object follows whichever object has the name.
    fn find_anchor(&mut self, services: &Services, object: &str) -> Anchor {
        if !marks::is_mark(&self.description) {
            return Anchor::Named(object.into());
        }
        if let Some(id) = marks::find_anchor(services, object) {
            return Anchor::Object(id);
        }
        self.warn_once(services, &format!("the session lists no object {object:?}").into());
        // No object in the scene has this id, so the mark is never shown.
        Anchor::Object(DRY_RUN_ID)
    }
}
