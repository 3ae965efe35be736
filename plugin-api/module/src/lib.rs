//! The binary interface (ABI) between Madake's kernel and its modules, which are plugins in shared
//! libraries.
//!
//! A module is one struct. It implements [`Module`] to start, the provider trait of each service
//! that it offers, and `Drop` to stop. Its callbacks and services all receive `&mut self`, on the
//! kernel's thread, one at a time, so none of them may block.
//!
//! The kernel runs an event loop, and one iteration of that loop is a *turn*. Callbacks form a
//! tree, in which each is a *node*. Waking a node runs it together with its subtree.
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

mod error;
#[cfg(any(not(target_family = "wasm"), feature = "kernel"))]
mod native;
#[cfg(all(target_family = "wasm", not(feature = "kernel")))]
#[doc(hidden)]
pub mod sandboxed;
mod time;

pub use error::{Error, Result};
#[cfg(any(not(target_family = "wasm"), feature = "kernel"))]
pub use native::*;
pub use time::{Clock, Time};
