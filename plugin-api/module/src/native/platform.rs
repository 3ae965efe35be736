//! All that depends on the operating system.

use abi_stable::StableAbi;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};

/// What the kernel can watch for input.
pub(crate) use std::os::fd::AsFd as Watchable;

/// An open file descriptor on its way to the kernel. It is a duplicate, so the module may close
/// its own at any time.
#[repr(transparent)]
#[derive(StableAbi)]
pub struct Descriptor(RawFd);

impl Descriptor {
    pub(crate) fn duplicate(source: &impl AsFd) -> io::Result<Self> {
        Ok(Self(source.as_fd().try_clone_to_owned()?.into_raw_fd()))
    }
}

impl From<Descriptor> for OwnedFd {
    fn from(descriptor: Descriptor) -> Self {
        // SAFETY: it is open and ours, and `ManuallyDrop` keeps it from being closed twice.
        unsafe { Self::from_raw_fd(ManuallyDrop::new(descriptor).0) }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        drop(OwnedFd::from(Self(self.0)));
    }
}
