//! The session with a headset in a native program, through OpenXR.

use crate::display::DisplayState;
use crate::gpu::Gpu;
use crate::settings::Background;
use crate::stereo_layout::StereoLayout;
use crate::xr_controllers::ControllerInput;
use crate::xr_frame;
use madake_headset::{Headset, HeadsetFrame, HeadsetState};
use madake_module::{Result, catch_panic};
use madake_world::viewer::Size;
use std::time::Duration;

/// How often the OpenXR runtime is polled while it wants no frames.
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(20);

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
    let size = Size { width: frame.target.width(), height: frame.target.height() };
    let gpu = xr_frame::render(&frame.poses, size, input, display)?;
    for eye in 0..2 {
        gpu.compose(frame.target, eye, StereoLayout::SingleEye(eye), None);
    }
    Ok(())
}
