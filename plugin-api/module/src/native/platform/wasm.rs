//! In WebAssembly there is nothing that the kernel could poll. Input arrives through a
//! [`Waker`](crate::Waker).

use abi_stable::StableAbi;
use std::io;

/// A source of input that the kernel can poll. No type is one.
pub trait Watchable {}

/// A source of input that a module passes to the kernel. None can be made.
#[repr(transparent)]
#[derive(StableAbi)]
pub struct Descriptor(i32);

impl Descriptor {
    pub(crate) fn duplicate(_: &impl Watchable) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
