//! Write an object for a Madake session, with a network protocol of its own.
//!
//! An object is a replicated state machine with no I/O. Every participant runs a *copy* (a
//! replica). One copy at a time is the *owner*, which is authoritative and tells the others what
//! happens. Events arrive as calls to [`Object`], one at a time, and must be handled without
//! blocking. The object acts only through its [`Context`].
//!
//! An object is drawn as numbered [`Part`]s. Part 0 is its *body*, and the others move relative to
//! the body.
//!
//! ```
//! use madake_object::{Context, Input, Message, Object, Part, Result, Setup, Shape};
//!
//! /// A lamp that anyone can switch. Its whole protocol is one byte.
//! struct Lamp {
//!     lit: bool,
//! }
//!
//! impl Lamp {
//!     fn switch(&mut self, context: &mut Context, lit: bool) {
//!         self.lit = lit;
//!         context.set_colour(Part::BODY, if lit { [1.0, 0.9, 0.3, 1.0] } else { [0.2, 0.2, 0.2, 1.0] });
//!     }
//! }
//!
//! impl Object for Lamp {
//!     fn create(context: &mut Context, _: Setup) -> Result<Self> {
//!         context.set_shape(Part::BODY, Shape::Sphere { radius: 0.05 });
//!         Ok(Self { lit: false })
//!     }
//!
//!     fn input(&mut self, context: &mut Context, input: Input) {
//!         if let Input::Touch { .. } = input {
//!             self.switch(context, !self.lit);
//!             context.send(&self.save(context));
//!         }
//!     }
//!
//!     fn receive(&mut self, context: &mut Context, message: Message) {
//!         self.switch(context, message.bytes == [1]);
//!     }
//!
//!     fn save(&self, _: &Context) -> Vec<u8> {
//!         vec![self.lit.into()]
//!     }
//! }
//!
//! madake_object::export_object!(Lamp);
//!
//! let mut pair = madake_object::Pair::<Lamp>::new("{}").unwrap();
//! pair.input(Input::Touch { part: Part::BODY, point: [0.0; 3] });
//! assert!(pair.replica().lit);
//! ```
//!
//! Units are metres, seconds and radians. Axes are right-handed, with Y up.

mod axes;
mod context;
mod control;
mod convergence;
mod dead_reckoning;
mod dispatch;
mod encoding;
mod events;
mod fidelity;
mod library;
mod motion;
mod motion_update;
#[cfg(any(not(target_family = "wasm"), feature = "kernel"))]
mod native;
mod object;
mod pair;
mod participant;
mod polynomial_fit;
mod pose;
#[cfg(any(not(target_family = "wasm"), feature = "kernel"))]
mod prefetching_hash_map;
mod quaternion;
#[cfg(all(target_family = "wasm", not(feature = "kernel")))]
mod sandboxed;
mod scan_view;
mod shape;
mod timers;
mod twist;

pub mod records;

pub use axes::Axes;
pub use context::Context;
pub use control::{Control, ControlValue, MAX_CONTROL_TEXT, MAX_CONTROLS};
pub use convergence::{Convergence, Correction};
pub use dead_reckoning::{Order, Reckoner, Tolerance};
pub use encoding::{decode, encode};
pub use events::{FrameKind, Input, Message, Setup};
pub use fidelity::{Fidelity, Thinning};
pub use library::Library;
pub use madake_module::{Error, Result, Time};
pub use motion::Motion;
pub use motion_update::MotionUpdate;
pub use object::Object;
pub use pair::Pair;
pub use participant::{Participant, PeerId};
pub use pose::Pose;
pub use scan_view::{Rendering, ScanAdjustment, ScanView};
pub use shape::{Align, Colour, MAX_PARTS, MAX_POLYLINE_POINTS, MAX_WEIGHTS, Part, Shape};
pub use timers::{MAX_TIMERS, Timer};

/// The services through which a session calls a native object module or library. Authors need none
/// of them.
#[cfg(any(not(target_family = "wasm"), feature = "kernel"))]
pub mod service {
    pub use crate::native::libraries::{Calls, CallsProvider};
    pub use crate::native::{Objects, ObjectsProvider, Progress, Queries, QueriesProvider};
    #[doc(hidden)]
    pub use crate::{prefetching_hash_map::PrefetchingHashMap, timers::Timers};
}

/// Items that this crate's macros expand to. They are not public API.
#[doc(hidden)]
pub mod expansion {
    #[cfg(any(not(target_family = "wasm"), feature = "kernel"))]
    pub use {
        crate::native::{ObjectModule, libraries::LibraryModule},
        madake_module::export_module,
    };
    #[cfg(all(target_family = "wasm", not(feature = "kernel")))]
    pub use {
        crate::sandboxed::{ObjectGuest, call},
        crate::timers::Timers,
        madake_module::sandboxed::Input,
    };
}
