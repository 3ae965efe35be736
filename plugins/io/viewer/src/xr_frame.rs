//! Renders the scene for a headset's frame.
//!
//! The scene floats where a screen would be, in front of the user's initial head position.

use crate::display::DisplayState;
use crate::geometry::isometry;
use crate::gpu::Gpu;
use crate::messages::KernelMessage;
use crate::view::{Eye, RenderView};
use crate::xr_controllers::{ControllerInput, RoomController};
use madake_headset::HeadsetPoses;
use madake_module::Result;
use madake_world::viewer::Size;
use nalgebra::{Similarity3, Translation3, Vector2};

/// The angular size of one UI point in a headset, in radians.
const RADIANS_PER_POINT: f64 = 0.0013;

/// Applies the controllers, and renders an image of this `size` for each eye.
pub(crate) fn render<'a>(
    poses: &HeadsetPoses,
    size: Size,
    input: &mut ControllerInput,
    display: &'a mut DisplayState,
) -> Result<&'a mut Gpu> {
    display.advance(display.clock.now() + poses.time_to_display);
    display.navigation.camera.level();
    let in_room =
        |pose| Translation3::new(0.0, 0.0, display.settings.screen.distance) * isometry(pose);
    let eyes = poses.eyes.map(|eye| Eye {
        pose: in_room(eye.pose),
        fov_tangents: eye.fov_tangents,
        is_orthographic: false,
    });
    let controllers = poses.controllers.map(|controller| {
        controller.map(|state| RoomController {
            aim: in_room(state.aim),
            is_trigger_pressed: state.is_trigger_pressed,
        })
    });
    let pointer = input.update(controllers, display);

    let camera = display.navigation.camera;
    let mut view = RenderView {
        eyes: eyes.into(),
        size,
        distortion: [0.0; 2],
        to_room: camera.to_room(),
        pixels_per_point: 1.0,
    };
    view.pixels_per_point = RADIANS_PER_POINT / view.pixel_size()[1];
    display.publish_posture(
        Similarity3::from_isometry(view.head().isometry, camera.avatar_head().scaling()),
        pointer,
    );
    display.frames += 1;
    display.to_kernel.send(KernelMessage::WantSnapshot);
    display.render(view, Vector2::zeros())
}
