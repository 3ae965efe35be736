//! Renders the scene to a headset.
//!
//! The scene floats where a screen would be, in front of the user's initial head position.

use crate::display::DisplayState;
use crate::geometry::isometry;
use crate::gpu::Gpu;
use crate::messages::KernelMessage;
use crate::settings::Background;
use crate::stereo_layout::StereoLayout;
use crate::view::{Eye, RenderView};
use crate::xr_controllers::{ControllerInput, RoomController};
use madake_headset::{Headset, HeadsetFrame, HeadsetState};
use madake_module::{Result, catch_panic};
use madake_world::viewer::Size;
use nalgebra::{Similarity3, Translation3};
use std::time::Duration;

/// How often the OpenXR runtime is polled while it wants no frames.
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The angular size of one UI point in a headset, in radians.
const RADIANS_PER_POINT: f64 = 0.0013;

pub(crate) struct XrSession {
    headset: Headset,
    input: ControllerInput,
}

impl XrSession {
    /// Connects to a headset, and makes the display use the headset's GPU. On failure, warns the
    /// user and returns `None`.
    pub(crate) fn begin(display: &mut DisplayState) -> Option<Self> {
        let connected = catch_panic(|| Headset::connect(Gpu::device_descriptor)).flatten();
        let (headset, handles) = match connected {
            Ok(connected) => connected,
            Err(why) => {
                warn_no_headset(display, &why);
                return None;
            }
        };
        display.gpu = Some(Gpu::new(handles, display.settings.multiview, &display.to_kernel));
        if headset.is_see_through() {
            display.settings.background = Background::Black;
        }
        Some(Self { headset, input: ControllerInput::default() })
    }

    /// Waits for the headset's next frame and renders it. Empties `slot` if the OpenXR session has
    /// ended or failed.
    pub(crate) fn step(slot: &mut Option<Self>, display: &mut DisplayState) {
        let Some(Self { headset, input }) = slot else { return };
        let mut drawn = Ok(());
        let state =
            catch_panic(|| headset.run_frame(|frame| drawn = draw_frame(&frame, input, display)))
                .flatten();
        match drawn.and(state) {
            Ok(HeadsetState::Running) => return,
            Ok(HeadsetState::Idle) => return std::thread::sleep(IDLE_POLL_INTERVAL),
            Ok(HeadsetState::Ended) => {
                warn_no_headset(display, &"the headset's runtime has ended".into())
            }
            Err(why) => warn_no_headset(display, &why),
        }
        input.update([None; 2], display);
        *slot = None;
    }
}

fn warn_no_headset(display: &mut DisplayState, why: &madake_module::Error) {
    let text = format!("{why}; the session goes on without a headset");
    // Add the toast directly, because the console forwards warnings only once a window is open.
    display.notifications.toast(madake_module::Level::Warning, &text);
    display.to_kernel.warn(text);
}

fn draw_frame(
    frame: &HeadsetFrame,
    input: &mut ControllerInput,
    display: &mut DisplayState,
) -> Result<()> {
    display.advance(display.clock.now() + frame.time_to_display);
    display.navigation.camera.level();
    let in_room =
        |pose| Translation3::new(0.0, 0.0, display.settings.screen.distance) * isometry(pose);
    let eyes =
        frame.eyes.map(|eye| Eye { pose: in_room(eye.pose), fov_tangents: eye.fov_tangents });
    let controllers = frame.controllers.map(|controller| {
        controller.map(|state| RoomController {
            aim: in_room(state.aim),
            is_trigger_pressed: state.is_trigger_pressed,
        })
    });
    let pointer = input.update(controllers, display);

    let camera = display.navigation.camera;
    let size = Size { width: frame.target.width(), height: frame.target.height() };
    let mut view =
        RenderView { eyes: eyes.into(), size, to_room: camera.to_room(), pixels_per_point: 1.0 };
    view.pixels_per_point = RADIANS_PER_POINT / view.pixel_size()[1];
    display.publish_posture(
        Similarity3::from_isometry(view.head().isometry, camera.avatar_head().scaling()),
        pointer,
    );
    let gpu = display.render(view, 0.0)?;
    for eye in 0..2 {
        gpu.compose(frame.target, eye, StereoLayout::SingleEye(eye), None);
    }
    display.frames += 1;
    display.to_kernel.send(KernelMessage::WantSnapshot);
    Ok(())
}
