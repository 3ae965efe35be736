//! Decides what drives the camera: automatic framing, the user, a participant being followed, or a
//! see-through display.

use crate::scene_graph::SceneGraph;
use crate::{calibrated_eyes::CalibratedEyes, camera::Camera};
use madake_kit::SeeThroughView;
use madake_module::{Result, Time};
use madake_world::{Motion, PeerId, viewer::Aim};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NavigationMode {
    /// Keeps the whole scene in view, or uses the viewpoint that an object declares.
    AutoFit,
    Free,
    Following(PeerId),
}

pub(crate) struct Navigation {
    pub(crate) camera: Camera,
    pub(crate) mode: NavigationMode,
    /// The motion of the user's tracked head, in room space.
    pub(crate) head: Option<Motion>,
    pub(crate) see_through: SeeThroughView,
    pub(crate) presenter: Option<PeerId>,
}

impl Navigation {
    pub(crate) fn new(camera: Camera) -> Self {
        Self {
            camera,
            mode: NavigationMode::AutoFit,
            head: None,
            see_through: SeeThroughView::Off,
            presenter: None,
        }
    }

    /// Switches to [`NavigationMode::Free`], and returns the camera for the user's input to move.
    pub(crate) fn take_control(&mut self) -> &mut Camera {
        self.mode = NavigationMode::Free;
        &mut self.camera
    }

    /// When a presentation ends, its followers keep the view that they have.
    pub(crate) fn set_presenter(&mut self, presenter: Option<PeerId>, follows: bool) {
        match (presenter, self.mode) {
            (Some(peer), _) if follows => self.mode = NavigationMode::Following(peer),
            (_, NavigationMode::Following(peer))
                if self.presenter == Some(peer) || presenter.is_some() =>
            {
                self.mode = NavigationMode::Free
            }
            _ => {}
        }
        self.presenter = presenter;
    }

    pub(crate) fn aim(&mut self, aim: Aim, scene: &SceneGraph) -> Result<()> {
        self.mode = match aim {
            Aim::From(eye, target) if self.camera.aim(eye.into(), target.into()) => {
                NavigationMode::Free
            }
            Aim::From(..) => return Err("the eye and the target must be two finite points".into()),
            Aim::Follow(peer) if scene.head_of(peer).is_some() => NavigationMode::Following(peer),
            Aim::Follow(_) => {
                return Err("only another participant who shows an avatar can be followed".into());
            }
        };
        Ok(())
    }

    pub(crate) fn advance(&mut self, scene: &SceneGraph, time: Time) {
        self.camera.head = self.head.map(|head| crate::geometry::isometry(head.at(time)));
        self.camera.scene_bounds = scene.extent.map(|extent| extent.bounds);
        match &self.see_through {
            SeeThroughView::Off => self.camera.look_through(None),
            SeeThroughView::Prompt(_) => return,
            SeeThroughView::Scene(tracked) => {
                return self
                    .camera
                    .look_through(CalibratedEyes::new(tracked, self.camera.screen.distance));
            }
        }
        match self.mode {
            NavigationMode::AutoFit => match scene.viewpoint() {
                Some((side, bounds)) => {
                    self.camera.aim(bounds.centre + side, bounds.centre);
                    self.camera.fit(bounds);
                }
                None => {
                    if let Some(extent) = scene.extent {
                        self.camera.fit(extent.bounds);
                    }
                }
            },
            NavigationMode::Following(peer) => match scene.head_of(peer) {
                Some((_, head)) => self.camera.follow(&head.frame),
                // A newcomer may hear of a presenter before it has their avatar.
                None if self.presenter == Some(peer) => {}
                None => self.mode = NavigationMode::Free,
            },
            NavigationMode::Free => {}
        }
    }

    pub(crate) fn rests_from(&self, time: Time) -> bool {
        self.head.is_none_or(|head| head.rests_from(time))
    }
}
