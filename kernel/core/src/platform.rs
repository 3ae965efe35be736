//! All that depends on the operating system.

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use madake_module::{NodeId, kernel::Descriptor};
use std::ffi::c_int;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll};
use std::{io, path::Path};
use tokio::io::{Interest, unix::AsyncFd};
use tokio::runtime::Handle;

/// Binds every symbol at once, so that a missing one is an error now and not a crash later, and
/// shares none with other modules.
///
/// # Safety
///
/// Opening a library runs its initialisers.
pub(crate) unsafe fn open_library(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller's promise.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map(Into::into)
}

/// The major and minor version of the C library that this process runs on, if that is glibc.
pub fn glibc_version() -> Option<[u32; 2]> {
    type Query = unsafe extern "C" fn() -> *const std::ffi::c_char;
    let this = Library::this();
    // SAFETY: glibc declares it so, and it returns a static string.
    let version =
        unsafe { std::ffi::CStr::from_ptr(this.get::<Query>("gnu_get_libc_version").ok()?()) };
    let mut numbers = version.to_str().ok()?.split('.').map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??])
}

/// Has the allocator give each large block back to the system when it is freed. Otherwise glibc learns to
/// keep them, one for every thread that has loaded something.
pub(crate) fn return_large_blocks() {
    const M_MMAP_THRESHOLD: c_int = -3;
    // SAFETY: glibc declares it so, and it only sets a parameter.
    unsafe {
        if let Ok(set) =
            Library::this().get::<unsafe extern "C" fn(c_int, c_int) -> c_int>("mallopt")
        {
            set(M_MMAP_THRESHOLD, 1 << 20);
        }
    }
}

/// The descriptors whose input wakes a callback.
pub(crate) struct Descriptors {
    runtime: Handle,
    watched: Vec<(NodeId, AsyncFd<OwnedFd>)>,
}

impl Descriptors {
    pub(crate) fn new(runtime: Handle) -> Self {
        Self { runtime, watched: Vec::new() }
    }

    pub(crate) fn watch(&mut self, node: NodeId, source: Descriptor) -> io::Result<()> {
        let _inside = self.runtime.enter();
        // SAFETY: an `OwnedFd` stays open, and the same, until it is dropped.
        let source = unsafe { AsyncFd::register_with_interest(source.into(), Interest::READABLE) }?;
        self.watched.push((node, source));
        Ok(())
    }

    pub(crate) fn forget(&mut self, node: NodeId) {
        self.watched.retain(|(watcher, _)| *watcher != node);
    }

    /// Calls `wake` for each node with new input. Readiness is cleared before the callback reads,
    /// so input that arrives meanwhile wakes it again.
    pub(crate) fn poll(&self, context: &mut Context<'_>, mut wake: impl FnMut(NodeId)) {
        for (node, descriptor) in &self.watched {
            if let Poll::Ready(Ok(mut readiness)) = descriptor.poll_read_ready(context) {
                readiness.clear_ready();
                wake(*node);
            }
        }
    }
}
