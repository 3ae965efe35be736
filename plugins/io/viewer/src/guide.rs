//! Who moves the camera: the scene, the user, or somebody whom the user follows.

use crate::camera::Camera;
use crate::scenery::Scenery;
use madake_module::{Result, Time};
use madake_world::{Motion, PeerId, viewer::Aim};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Course {
    /// Keeps the whole scene in view, or what an object asks to be.
    Framing,
    Free,
    Following(PeerId),
}

pub(crate) struct Guide {
    pub(crate) camera: Camera,
    pub(crate) course: Course,
    /// In the room.
    pub(crate) head: Option<Motion>,
}

impl Guide {
    pub(crate) fn new(camera: Camera) -> Self {
        Self { camera, course: Course::Framing, head: None }
    }

    /// The user takes over.
    pub(crate) fn steer(&mut self) -> &mut Camera {
        self.course = Course::Free;
        &mut self.camera
    }

    pub(crate) fn aim(&mut self, aim: Aim, scenery: &Scenery) -> Result<()> {
        self.course = match aim {
            Aim::From(eye, target) if self.camera.aim(eye.into(), target.into()) => Course::Free,
            Aim::From(..) => return Err("the eye and the target must be two finite points".into()),
            Aim::Follow(peer) if scenery.head_of(peer).is_some() => Course::Following(peer),
            Aim::Follow(_) => {
                return Err("only another participant who shows an avatar can be followed".into());
            }
        };
        Ok(())
    }

    pub(crate) fn advance(&mut self, scenery: &Scenery, time: Time) {
        self.camera.head = self.head.map(|head| crate::geometry::isometry(head.at(time)));
        match self.course {
            Course::Framing => match scenery.viewpoint() {
                Some((side, view)) => {
                    self.camera.aim(view.centre + side, view.centre);
                    self.camera.frame(view);
                }
                None => scenery.extent.into_iter().for_each(|it| self.camera.frame(it.bounds)),
            },
            Course::Following(peer) => match scenery.head_of(peer) {
                Some((_, head)) => self.camera.follow(&head.frame),
                None => self.course = Course::Free,
            },
            Course::Free => {}
        }
    }

    pub(crate) fn rests_from(&self, time: Time) -> bool {
        self.head.is_none_or(|head| head.rests_from(time))
    }
}
