//! Carries out what an object does.

use super::{Lifecycle, ObjectInstance};
use crate::services::{DRY_RUN_ID, Services};
use crate::{headers::ObjectHeader, latency::SendTime, marks};
use madake_module::{Result, Time, abi::RArc};
use madake_object::{Axes, Shape, records::Effect};
use madake_world::directory::{Grip, Version};
use madake_world::environment::{self, Handle};
use madake_world::scene::{self, Anchor, Change, ModelFile, Triangles};
use madake_world::{Motion, Part, bundles::Archive, cells::Cell};

impl ObjectInstance {
    pub(super) fn apply(
        &mut self,
        services: &mut Services,
        cause: Option<SendTime>,
        effect: &mut Effect,
    ) -> Result<()> {
        let (part, change) = match *effect {
            Effect::Shape(part, ref mut shape) => {
                (part, Change::Shape(self.find_shape(std::mem::replace(shape, Shape::Pin))?))
            }
            Effect::Colour(part, colour) => (part, Change::Colour(colour)),
            Effect::Label(part, label) => (part, Change::Label(label.into())),
            Effect::Motion(part, motion) => (part, Change::Motion(motion)),
            Effect::Rest(part, ref pose) if self.presenter.shows_directly(services) => {
                return services.scene.rest(self.id, part, pose);
            }
            Effect::Rest(part, pose) => (part, Change::Motion(Motion::still(pose))),
            Effect::Weights(part, weights) => (part, Change::Weights(weights)),
            Effect::Attach(part, object, to) => {
                (part, Change::Attach(self.find_anchor(services, object), to))
            }
            Effect::Handle(part) => {
                self.handle =
                    Some(Handle { part, grip: self.handle.map_or(Grip::None, |it| it.grip) });
                (part, Change::Handle)
            }
            Effect::Remove(part) if part != Part::BODY => (part, Change::Remove),
            Effect::Send(fidelity, bytes) => {
                let now = services.host.now();
                let header = self.prepare_send(services, now);
                return services.object_channels.send(
                    now,
                    header,
                    &mut self.alias,
                    self.cell,
                    fidelity,
                    bytes,
                );
            }
            Effect::SendReliably(bytes) => {
                let header = self.prepare_send(services, services.host.now());
                return services.object_channels.send_reliably(header, self.cell, bytes);
            }
            Effect::Pass(peer) => return self.pass_to(services, peer, None),
            // To fail is its answer while somebody holds the object.
            Effect::TakeOver => return services.directory.take_over(self.id).or(Ok(())),
            Effect::Saved(state) if !state.is_empty() && self.is_owner(services) => {
                return services.directory.save(self.id, self.presenter.lag(), state.into());
            }
            Effect::Timer(timer, time) => return self.timers.set(timer, time),
            Effect::Log(text) => {
                services.host.info(format!("{}: {text}", self.description.name));
                services.events.push(environment::Event::Log(self.id, text.into()));
                return Ok(());
            }
            Effect::Failed(reason) => {
                return self
                    .end(services, Lifecycle::Failed(reason.into()))
                    .and(Err(reason.into()));
            }
            _ => return Ok(()),
        };
        self.presenter.show(services, cause, part, change)
    }

    /// Notes that this copy is about to send something.
    fn prepare_send(&mut self, services: &Services, now: Time) -> ObjectHeader {
        let (is_owner, term) = (self.is_owner(services), self.ownership.term);
        self.retiming = None;
        if is_owner {
            self.action_rate.record(now);
            self.consistency.record_own_version(Version {
                term,
                author: services.me.id,
                stamp: now,
            });
            if self.cell != Cell::WHOLE {
                self.consistency.record_send_interval(now);
            }
            self.consistency.mark_dirty(now);
        } else {
            self.consistency.schedule_resync(now);
        }
        let (edition, lag) = (self.edition, self.presenter.lag());
        ObjectHeader { id: self.id, edition, term: is_owner.then_some(term), lag }
    }

    /// A mark is on one object for good. Any other part goes with whichever object has the name.
    fn find_anchor(&mut self, services: &Services, object: &str) -> Anchor {
        if !marks::is_mark(&self.description) {
            return Anchor::Named(object.into());
        }
        Anchor::Object(marks::find_anchor(services, object).unwrap_or_else(|| {
            self.warn_once(services, &format!("the session lists no object {object:?}").into());
            // It is in no scene, so the mark is never shown.
            DRY_RUN_ID
        }))
    }

    fn find_shape(&self, shape: Shape) -> Result<scene::Shape> {
        Ok(match (shape, &self.lifecycle) {
            (Shape::Cuboid { size }, _) => scene::Shape::Cuboid(size),
            (Shape::Sphere { radius }, _) => scene::Shape::Sphere(radius),
            (Shape::Cylinder { radius, length }, _) => scene::Shape::Cylinder(radius, length),
            (Shape::Mesh { positions, triangles }, _) => mesh(positions, triangles, Vec::new()),
            (Shape::Morphing { positions, triangles, targets }, _) => {
                mesh(positions, triangles, targets)
            }
            (Shape::Pin, _) => scene::Shape::Pin,
            (Shape::Ruler { to }, _) => scene::Shape::Ruler(to),
            (Shape::Cut, _) => scene::Shape::Cut,
            (Shape::Tint, _) => scene::Shape::Tint,
            (Shape::Text { text, height, align }, _) => {
                scene::Shape::Text(text.into(), height, align)
            }
            (Shape::Viewpoint { radius }, _) => scene::Shape::Viewpoint(radius),
            (Shape::File { path, scale, centred }, _) => {
                let (axes, is_unit_stated) = (Axes::YUp, true);
                self.find_shape(Shape::Model { path, scale, centred, axes, is_unit_stated })?
            }
            (
                Shape::Model { path, scale, centred, axes, is_unit_stated },
                Lifecycle::Live(_, archives),
            ) => {
                let paths =
                    [format!("{}{path}", self.description.folder).into(), path.as_str().into()];
                let found = archives
                    .iter()
                    .zip(paths)
                    .find(|(archive, path)| archive.paths.binary_search(path).is_ok());
                let (Archive { digest, files, .. }, path) = found.ok_or_else(|| {
                    format!("no bundle of it holds {path:?}; pack that file with it")
                })?;
                let (bundle, files) = (*digest, files.clone());
                let file = ModelFile { bundle, files, path, scale, centred, axes, is_unit_stated };
                scene::Shape::File(RArc::new(file))
            }
            _ => scene::Shape::Placeholder,
        })
    }
}

fn mesh(
    positions: Vec<[f32; 3]>,
    faces: Vec<[u32; 3]>,
    targets: Vec<Vec<[f32; 3]>>,
) -> scene::Shape {
    let (positions, targets) = (positions.into(), targets.into_iter().map(Into::into).collect());
    scene::Shape::Mesh(RArc::new(Triangles { positions, triangles: faces.into(), targets }))
}
