//! All of the native kernel that depends on the operating system, for Windows.

use crate::error::TARGET;
use libloading::os::windows::{LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, Library};
use madake_module::kernel::Descriptor;
use std::io;
use std::os::windows::io::OwnedSocket;
use std::path::Path;
use std::task::{Context, Poll};
use tokio::{io::Interest, net::TcpStream};
use windows_sys::Win32::Media::timeBeginPeriod;

/// The targets whose libraries this kernel loads, in the order of preference. Modules use only the C
/// calling convention, which is the same for both of Rust's toolchains.
pub const LOADABLE_TARGETS: &[&str] = match cfg!(target_arch = "x86_64") {
    true if cfg!(target_env = "gnu") => &[TARGET, "x86_64-pc-windows-msvc"],
    true => &[TARGET, "x86_64-pc-windows-gnu"],
    false => &[TARGET],
};

/// By default, Windows rounds a wait up to a multiple of 15.6 ms, which is nearly a frame.
pub(crate) fn request_precise_timers() {
    // SAFETY: the call takes no pointer, and Windows undoes it when the process ends.
    unsafe { timeBeginPeriod(1) };
}

/// Opens a DLL. The DLLs that it needs are looked for beside the program and in the system's folder, and
/// never in the current folder, which may be a stranger's.
///
/// # Safety
///
/// Opening a library runs its initialisers.
pub(crate) unsafe fn open_library(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller vouches for the library's initialisers.
    unsafe { Library::load_with_flags(path, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS) }.map(Into::into)
}

/// Always `None`, since Windows has no glibc.
pub fn glibc_version() -> Option<[u32; 2]> {
    None
}

/// A socket whose input the event loop waits for. Tokio has no type for a socket of any kind, but it polls
/// all kinds alike, and nothing is read through this one.
pub(crate) struct WatchedSource(TcpStream);

impl WatchedSource {
    /// Call this inside the event loop's runtime.
    pub(crate) fn register(source: Descriptor) -> io::Result<Self> {
        TcpStream::from_std(OwnedSocket::from(source).into()).map(Self)
    }

    /// Returns whether input has arrived since the last call. If not, `context` is woken when it does.
    pub(crate) fn take_readiness(&self, context: &mut Context<'_>) -> bool {
        let Poll::Ready(Ok(())) = self.0.poll_read_ready(context) else { return false };
        // Tokio clears the readiness, and polls the socket again, only after a read that would block.
        let _ = self.0.try_io::<()>(Interest::READABLE, || Err(io::ErrorKind::WouldBlock.into()));
        true
    }
}
