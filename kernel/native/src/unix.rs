//! All of the native kernel that depends on the operating system, for Unix.

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use madake_kernel::Platform;
use madake_module::{Clock, NodeId, Result, Time, kernel::Descriptor};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::task::{Context, Poll};
use tokio::io::{Interest, unix::AsyncFd};
use tokio::runtime::Handle;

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

/// The system's monotonic clock, and the descriptors whose input wakes a callback.
pub(crate) struct SystemPlatform {
    clock: Clock,
    runtime: Handle,
    watched: Vec<(NodeId, AsyncFd<OwnedFd>)>,
}

impl SystemPlatform {
    pub(crate) fn new(runtime: Handle) -> Self {
        Self { clock: Clock::starting_at(Time::default()), runtime, watched: Vec::new() }
    }
}

impl Platform for SystemPlatform {
    fn now(&self) -> Time {
        self.clock.now()
    }

    fn watch(&mut self, node: NodeId, source: Descriptor) -> Result<()> {
        let _inside = self.runtime.enter();
        // SAFETY: an `OwnedFd` stays open, and the same, until it is dropped.
        let source = unsafe { AsyncFd::register_with_interest(source.into(), Interest::READABLE) };
        self.watched.push((node, source.map_err(std::io::Error::from)?));
        Ok(())
    }

    fn unwatch(&mut self, node: NodeId) {
        self.watched.retain(|(watcher, _)| *watcher != node);
    }

    fn poll_input(&mut self, context: &mut Context<'_>, wake: &mut dyn FnMut(NodeId)) {
        for (node, descriptor) in &self.watched {
            if let Poll::Ready(Ok(mut readiness)) = descriptor.poll_read_ready(context) {
                // Readiness is cleared before the callback reads, so that input which arrives
                // meanwhile wakes the callback again.
                readiness.clear_ready();
                wake(*node);
            }
        }
    }
}
