//! On Unix, the kernel polls file descriptors.

use abi_stable::StableAbi;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};

/// A source of input that the kernel can poll: anything with a file descriptor.
pub(crate) use std::os::fd::AsFd as Watchable;

/// An owned file descriptor that a module passes to the kernel. It is a duplicate, so the module
/// may close the original at any time.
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
        // SAFETY: the descriptor is open and owned, and `ManuallyDrop` keeps it from being closed
        // twice.
        unsafe { Self::from_raw_fd(ManuallyDrop::new(descriptor).0) }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        drop(OwnedFd::from(Self(self.0)));
    }
}
