//! Gestures of a headset's controllers.
//!
//! A controller that grabs an object carries it. A controller that grabs empty space translates the
//! world, and two such controllers scale it.

use crate::display::DisplayState;
use crate::geometry::{Ray, isometry, pose};
use crate::grab::GrabbedObject;
use nalgebra::{Isometry3, Point3};

/// The length of a controller's ray when it hits nothing, in room-space metres.
const DEFAULT_RAY_LENGTH: f64 = 0.3;

/// A controller's state, with its pose in room space. The controller points along its -Z axis.
#[derive(Clone, Copy)]
pub(crate) struct RoomController {
    pub(crate) aim: Isometry3<f64>,
    pub(crate) is_trigger_pressed: bool,
}

enum ControllerGrab {
    /// The controller holds an object, at this pose relative to the controller.
    Object(Box<GrabbedObject>, Isometry3<f64>),
    /// The controller holds empty space, and this world point stays at the controller.
    World(Point3<f64>),
}

#[derive(Default)]
pub(crate) struct ControllerInput([Option<ControllerGrab>; 2]);

impl ControllerInput {
    /// Applies one frame of controller input. Returns the world-space start and end of a ray that
    /// hits an object, if there is one.
    pub(crate) fn update(
        &mut self,
        controllers: [Option<RoomController>; 2],
        display: &mut DisplayState,
    ) -> Option<[Point3<f64>; 2]> {
        self.move_world(controllers, display);
        let to_world = display.navigation.camera.to_world();
        let mut pointer = None;
        for (nth, (controller, grab)) in controllers.into_iter().zip(&mut self.0).enumerate() {
            if let Some(ControllerGrab::Object(grabbed, _)) = grab
                .take_if(|_| !controller.is_some_and(|controller| controller.is_trigger_pressed))
            {
                grabbed.release(display);
            }
            display.highlights.controller_rays[nth] = None;
            let Some(controller) = controller else { continue };
            let frame = to_world * controller.aim;
            let ray = Ray::of(&frame);
            let hit = display.scene.pick(&ray);
            match grab {
                Some(ControllerGrab::Object(grabbed, relative)) => {
                    grabbed.motion.pose = pose(frame.isometry * *relative);
                    grabbed.send_motion(display);
                }
                None if controller.is_trigger_pressed => {
                    *grab = Some(
                        hit.and_then(|hit| GrabbedObject::grab(hit.piece, hit.point, display))
                            .map_or(ControllerGrab::World(ray.origin), |grabbed| {
                                let relative =
                                    frame.isometry.inv_mul(&isometry(grabbed.motion.pose));
                                ControllerGrab::Object(grabbed.into(), relative)
                            }),
                    );
                    if let Some(ControllerGrab::Object(grabbed, _)) = grab
                        && !grabbed.is_handle()
                        && !display.selection.contains(grabbed.object())
                    {
                        display.selection.click(grabbed.object(), false);
                    }
                    display.navigation.take_control();
                }
                _ => {}
            }
            display.highlights.controller_rays[nth] =
                Some([ray.origin, hit.map_or(ray.at(DEFAULT_RAY_LENGTH), |hit| hit.point)]);
            pointer = hit.map(|hit| [ray.origin, hit.point]).or(pointer);
        }
        pointer
    }

    fn move_world(&mut self, controllers: [Option<RoomController>; 2], display: &mut DisplayState) {
        let grips = controllers.iter().zip(&mut self.0).filter_map(|pair| match pair {
            (Some(controller), Some(ControllerGrab::World(point)))
                if controller.is_trigger_pressed =>
            {
                Some((controller.aim * Point3::origin(), point))
            }
            _ => None,
        });
        let grips = Vec::from_iter(grips);
        let camera = &mut display.navigation.camera;
        if let [(left, in_left), (right, in_right)] = &grips[..] {
            let zoom =
                (**in_left - **in_right).norm() / (camera.to_world() * (left - right)).norm();
            camera.zoom(zoom, **in_left);
        }
        let offsets =
            grips.iter().map(|(controller, point)| **point - camera.to_world() * controller);
        camera.translate(offsets.sum::<nalgebra::Vector3<f64>>() / grips.len().max(1) as f64);
        for (controller, point) in grips {
            *point = camera.to_world() * controller;
        }
    }
}
