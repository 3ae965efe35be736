//! The part of libloading 0.7 that abi_stable names, for WebAssembly, where libloading is empty.
//! Madake never has abi_stable open a library.

use std::{convert::Infallible, ffi::OsStr, io::ErrorKind};

pub use std::io::Error;

/// A symbol of a [`Library`].
pub type Symbol<'library, T> = &'library T;

/// A shared library. None can be opened.
pub struct Library(Infallible);

impl Library {
    /// # Safety
    ///
    /// Always safe, and `unsafe` only to match libloading.
    pub unsafe fn new(_path: impl AsRef<OsStr>) -> Result<Self, Error> {
        Err(ErrorKind::Unsupported.into())
    }

    /// # Safety
    ///
    /// Always safe, and `unsafe` only to match libloading.
    pub unsafe fn get<T>(&self, _name: &[u8]) -> Result<Symbol<'_, T>, Error> {
        match self.0 {}
    }
}
