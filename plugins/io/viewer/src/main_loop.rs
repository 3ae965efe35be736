//! The main thread's loop, which runs the display in a window, in a headset or headless.

use crate::display::DisplayState;
use crate::messages::KernelMessage;
use crate::notifications::Notifications;
use crate::window;
use crate::xr_session::XrSession;
use madake_kit::Stereo;
use madake_module::Waker;
use std::sync::OnceLock;

pub(crate) fn run(mut display: DisplayState, window_waker: &OnceLock<Waker>) {
    let wants_headset = display.settings.stereo == Stereo::Xr;
    let mut xr_session = if wants_headset { XrSession::begin(&mut display) } else { None };
    if display.settings.window
        && let Err(why) = window::run(&mut display, &mut xr_session, window_waker)
        && !display.settings.may_run_without_window
    {
        display.to_kernel.warn(format!("{why}; the session goes on in the terminal"));
    }
    display.to_kernel.send(KernelMessage::HasWindow(false));
    while !display.has_stopped && xr_session.is_some() {
        display.drain_inbox();
        display.notifications = Notifications::default();
        XrSession::step(&mut xr_session, &mut display);
    }
    drop(xr_session);
    display.run_headless();
}
