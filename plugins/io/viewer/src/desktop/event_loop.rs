//! Creates winit's event loop, and tells the user what to install when that fails.

use madake_module::{Error, Result, catch_panic};
use winit::event_loop::{EventLoop, EventLoopBuilder};

/// Connects to the window system. The error says whether a library or the display is missing.
pub(super) fn create() -> Result<EventLoop<()>> {
    // winit panics when it cannot load its keyboard library, libxkbcommon.
    match catch_panic(|| builder().build()) {
        Ok(Ok(events)) => Ok(events),
        Ok(Err(_)) => Err(x11_library_error().map_or_else(no_display, missing_library)),
        Err(panic) => Err(missing_library(panic)),
    }
}

fn builder() -> EventLoopBuilder<()> {
    #[cfg_attr(target_os = "linux", expect(unused_mut))]
    let mut builder = EventLoop::builder();
    // On Windows, winit takes the thread that has loaded this library for the main thread.
    #[cfg(windows)]
    winit::platform::windows::EventLoopBuilderExtWindows::with_any_thread(&mut builder, true);
    // The Quit in winit's own menu would end the process without leaving the session.
    #[cfg(target_os = "macos")]
    winit::platform::macos::EventLoopBuilderExtMacOS::with_default_menu(&mut builder, false);
    builder
}

fn no_display() -> Error {
    format!("no window, because there is no display ({})", madake_kit::remedies::DISPLAY).into()
}

fn missing_library(cause: Error) -> Error {
    let remedy = "install libxkbcommon-x11-0, libxcursor1 and libxi6";
    format!("no window, because a library is missing ({remedy}): {cause}").into()
}

/// Returns the loader's error if winit would use X11 and one of the X11 libraries cannot be loaded.
///
/// winit's `OsError` does not expose its cause, so this function opens the same libraries again.
#[cfg(target_os = "linux")]
fn x11_library_error() -> Option<Error> {
    fn open_libraries() -> Result<(), x11_dl::error::OpenError> {
        x11_dl::xlib::Xlib::open()?;
        x11_dl::xcursor::Xcursor::open()?;
        x11_dl::xlib_xcb::Xlib_xcb::open()?;
        x11_dl::xinput2::XInput2::open()?;
        Ok(())
    }

    let is_set = |variable| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
    let uses_x11 = is_set("DISPLAY") && !is_set("WAYLAND_DISPLAY") && !is_set("WAYLAND_SOCKET");
    if uses_x11 { open_libraries().err().map(Error::new) } else { None }
}

#[cfg(not(target_os = "linux"))]
fn x11_library_error() -> Option<Error> {
    None
}
