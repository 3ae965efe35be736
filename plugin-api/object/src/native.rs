//! Wraps an [`Object`] as a native module that offers the service `object/1`.

pub(crate) mod libraries;

use crate::dispatch::EventDispatcher;
use crate::library::encode_answer;
use crate::records::{self, Query};
use crate::{Object, Result, Time, prefetching_hash_map::PrefetchingHashMap};
use libraries::LibraryDependencies;
use madake_module::abi::{RSlice, RVec};
use madake_module::{Host, Module, interface};

interface! {
    /// The session's side of the queries that an object makes while it handles an event.
    pub struct Queries = "object-queries/1";
    pub trait QueriesProvider {
        /// Takes one [`Query`] record and returns the record that answers it.
        fn ask(&mut self, query: RSlice<'_, u8>) -> Result<RVec<u8>>;
    }
}

/// Whether a copy of an object has finished handling the events that it was given.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, abi_stable::StableAbi)]
pub enum Progress {
    /// The effects of all the events have been returned.
    Done,
    /// More effects are to come. Call `handle` again soon, even with no events, to collect them.
    Pending,
}

interface! {
    /// The service of an object module, which runs every local copy of that kind of object.
    pub struct Objects = "object/1";
    pub trait ObjectsProvider {
        /// Gives [`Event`](records::Event) records to the copy numbered `copy`, and appends its
        /// [`Effect`](records::Effect) records to `effects`. An error means that the module has stopped.
        fn handle(&mut self, copy: u64, now: Time, events: RSlice<'_, u8>, effects: &mut RVec<u8>, queries: &Queries) -> Result<Progress>;
    }
}

/// The native module that runs objects of type `T`. `export_object!` exports it.
pub struct ObjectModule<T> {
    copies: PrefetchingHashMap<u64, EventDispatcher<T>>,
    libraries: LibraryDependencies,
    host: Host<Self>,
    name: String,
}

impl<T: Object> Module for ObjectModule<T> {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Objects>()?;
        let libraries = LibraryDependencies::of(&host)?;
        let name = host.me()?.name.into();
        Ok(Self { copies: PrefetchingHashMap::default(), libraries, host, name })
    }
}

impl<T: Object> ObjectsProvider for ObjectModule<T> {
    fn handle(
        &mut self,
        copy: u64,
        now: Time,
        events: RSlice<'_, u8>,
        effects: &mut RVec<u8>,
        queries: &Queries,
    ) -> Result<Progress> {
        let dispatcher = self.copies.get_or_insert_with(copy, EventDispatcher::default);
        let ask = |query: &[u8]| match records::read(query).next() {
            Some(Query::Call(name, request)) => encode_answer(self.libraries.call(name, request)),
            Some(Query::Setting(key)) => {
                let setting = self.host.setting::<String>(&format!("{}.{key}", self.name));
                records::one(&setting.unwrap_or_default())
            }
            _ => queries.ask(query.into()).unwrap_or_default().into(),
        };
        records::visit(&events, |event| dispatcher.handle(now, event, effects, &ask));
        if dispatcher.object.is_none() {
            self.copies.remove(copy);
        }
        Ok(Progress::Done)
    }
}

/// Makes this crate, a `cdylib`, the module of the given [`Object`].
#[macro_export]
macro_rules! export_object {
    ($object:ty) => {
        $crate::expansion::export_module!($crate::expansion::ObjectModule<$object>);
    };
}
