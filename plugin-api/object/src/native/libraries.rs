//! Wraps a [`Library`] as a native module, and finds the libraries that an object module may call.

use crate::{Library, Result, records::unknown_library};
use madake_module::abi::{RSlice, RVec};
use madake_module::{Host, Module, interface};
use std::{collections::HashMap, marker::PhantomData};

interface! {
    /// The service through which object modules call a [`Library`].
    pub struct Calls = "library/1";
    pub trait CallsProvider {
        /// Passes `request` to [`Library::call`] and returns its answer.
        fn call(&mut self, request: RSlice<'_, u8>) -> Result<RVec<u8>>;
    }
}

/// The native module that serves the library `T`. `export_library!` exports it.
pub struct LibraryModule<T>(PhantomData<T>);

impl<T: Library> Module for LibraryModule<T> {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Calls>()?;
        Ok(Self(PhantomData))
    }
}

impl<T: Library> CallsProvider for LibraryModule<T> {
    fn call(&mut self, request: RSlice<'_, u8>) -> Result<RVec<u8>> {
        T::call(&request).map(Into::into)
    }
}

/// Makes this crate, a `cdylib`, the module of the given [`Library`].
#[macro_export]
macro_rules! export_library {
    ($library:ty) => {
        $crate::expansion::export_module!($crate::expansion::LibraryModule<$library>);
    };
}

/// The libraries among a module's dependencies, by name.
pub(crate) struct LibraryDependencies(HashMap<String, Calls>);

impl LibraryDependencies {
    pub(crate) fn of<M: 'static>(host: &Host<M>) -> Result<Self> {
        let dependencies = host.me()?.dependencies;
        let providers = host.providers::<Calls>();
        let mut libraries = HashMap::new();
        for module in host.modules() {
            if dependencies.contains(&module.id) && providers.contains(&module.id) {
                libraries.insert(module.name.into(), host.service_of(module.id)?);
            }
        }
        Ok(Self(libraries))
    }

    pub(crate) fn call(&self, name: &str, request: &[u8]) -> Result<Vec<u8>> {
        let library = self.0.get(name).ok_or_else(|| unknown_library(name))?;
        Ok(library.call(request.into())?.into())
    }
}
