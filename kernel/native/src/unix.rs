//! All of the native kernel that depends on the operating system, for Unix.

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use madake_module::kernel::Descriptor;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::task::{Context, Poll};
use tokio::io::{Interest, unix::AsyncFd};

/// The targets whose libraries this kernel loads, in the order of preference.
pub const LOADABLE_TARGETS: &[&str] = &[crate::error::TARGET];

/// Timers are precise already.
pub(crate) fn request_precise_timers() {}

/// Opens a shared library. Every symbol is bound at once, so that a missing one is an error now and
/// not a crash later, and no symbol is shared with other modules.
///
/// # Safety
///
/// Opening a library runs its initialisers.
pub(crate) unsafe fn open_library(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller vouches for the library's initialisers.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map(Into::into)
}

/// The major and minor version of the C library that this process runs on, if that is glibc.
pub fn glibc_version() -> Option<[u32; 2]> {
    type Query = unsafe extern "C" fn() -> *const std::ffi::c_char;
    let this = Library::this();
    // SAFETY: glibc declares the function with this signature, and it returns a static string.
    let version =
        unsafe { std::ffi::CStr::from_ptr(this.get::<Query>("gnu_get_libc_version").ok()?()) };
    let mut numbers = version.to_str().ok()?.split('.').map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??])
}

/// A descriptor whose input the event loop waits for.
pub(crate) struct WatchedSource(AsyncFd<OwnedFd>);

impl WatchedSource {
    /// Call this inside the event loop's runtime.
    pub(crate) fn register(source: Descriptor) -> io::Result<Self> {
        // SAFETY: an `OwnedFd` stays open, and the same, until it is dropped.
        Ok(Self(unsafe { AsyncFd::register_with_interest(source.into(), Interest::READABLE) }?))
    }

    /// Returns whether input has arrived since the last call. If not, `context` is woken when it does.
    pub(crate) fn take_readiness(&self, context: &mut Context<'_>) -> bool {
        let Poll::Ready(Ok(mut readiness)) = self.0.poll_read_ready(context) else { return false };
        readiness.clear_ready();
        true
    }
}
