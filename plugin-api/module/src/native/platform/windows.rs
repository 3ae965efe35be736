//! On Windows, the kernel polls sockets.

use abi_stable::StableAbi;
use std::io;
use std::mem::ManuallyDrop;
use std::os::windows::io::{AsSocket, FromRawSocket, IntoRawSocket, OwnedSocket, RawSocket};

/// A source of input that the kernel can poll: any socket.
pub(crate) use std::os::windows::io::AsSocket as Watchable;

/// An owned socket that a module passes to the kernel. It is a duplicate, so the module may close the
/// original at any time.
#[repr(transparent)]
#[derive(StableAbi)]
pub struct Descriptor(RawSocket);

impl Descriptor {
    pub(crate) fn duplicate(source: &impl AsSocket) -> io::Result<Self> {
        Ok(Self(source.as_socket().try_clone_to_owned()?.into_raw_socket()))
    }
}

impl From<Descriptor> for OwnedSocket {
    fn from(descriptor: Descriptor) -> Self {
        // SAFETY: the socket is open and owned, and `ManuallyDrop` keeps it from being closed twice.
        unsafe { Self::from_raw_socket(ManuallyDrop::new(descriptor).0) }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        drop(OwnedSocket::from(Self(self.0)));
    }
}
