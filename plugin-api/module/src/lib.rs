//! The binary interface between Madake's kernel and its modules.
//!
//! A module is one struct. It implements [`Module`] to start, the provider trait of each service
//! that it offers, and `Drop` to stop. Its callbacks and services all receive `&mut self`, on the
//! kernel's thread, one at a time.
//!
//! ```
//! use madake_module::{Host, Module, NodeId, Place, Result};
//! use std::time::Duration;
//!
//! struct Metronome {
//!     host: Host<Self>,
//!     beat: NodeId,
//! }
//!
//! impl Module for Metronome {
//!     fn start(host: Host<Self>) -> Result<Self> {
//!         let beat = host.add_callback("beat", Place::Root, |this| {
//!             this.host.info("tick");
//!             this.host.wake_at(this.beat, Some(this.host.now() + Duration::from_secs(1)));
//!             Ok(())
//!         })?;
//!         host.wake(beat);
//!         Ok(Self { host, beat })
//!     }
//! }
//!
//! madake_module::export_module!(Metronome);
//! ```
//!
//! To write an object for a 3D session, use `madake-object` instead.

mod entry;
mod erased;
mod error;
mod guard;
mod host;
mod interface;
mod platform;
mod remote;
mod time;

pub mod kernel;

pub use entry::Module;
pub use error::{Error, Result};
pub use guard::catch_panic;
pub use host::Host;
pub use interface::{Interface, ProvidedBy, provide};
pub use kernel::{CallbackInfo, Level, ModuleId, ModuleInfo, NodeId, Place};
pub use remote::{Remote, Reply, Ticket, Waker, ticket};
pub use time::{Clock, Time};

/// The counterparts of standard types whose layout is the same in every build.
pub mod abi {
    pub use abi_stable::std_types::{RArc, RNone, ROption, RSlice, RSome, RStr, RString, RVec};
}

/// What the macros expand to. No part of the interface.
#[doc(hidden)]
pub mod expansion {
    pub use crate::{erased::Erased, guard::Guarded};
    pub use abi_stable::{StableAbi, std_types::RResult};
}
