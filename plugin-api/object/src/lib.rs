//! Write an object for a Madake session, with a network protocol of its own.
//!
//! An object is a state machine with no I/O. Every participant runs a copy; one copy at a time is
//! the *owner*, and tells the others what happens. Events arrive as calls to [`Object`], and
//! whatever the object does goes through its [`Context`].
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
mod convergence;
mod dead_reckoning;
mod dispatch;
mod events;
mod fidelity;
mod library;
mod motion;
mod motion_update;
#[cfg(not(target_family = "wasm"))]
mod native;
mod object;
mod pair;
mod participant;
mod polynomial_fit;
mod pose;
#[cfg(not(target_family = "wasm"))]
mod rota;
#[cfg(target_family = "wasm")]
mod sandboxed;
mod shape;
mod timers;

pub mod records;

pub use axes::Axes;
pub use context::Context;
pub use convergence::{Convergence, Correction};
pub use dead_reckoning::{Order, Reckoner, Tolerance};
pub use events::{Input, Message, Setup};
pub use fidelity::{Fidelity, Thinning};
pub use library::Library;
pub use madake_module::{Error, Result, Time};
pub use motion::Motion;
pub use motion_update::MotionUpdate;
pub use object::Object;
pub use pair::Pair;
pub use participant::{Participant, PeerId};
pub use pose::Pose;
pub use shape::{Align, Colour, MAX_PARTS, MAX_WEIGHTS, Part, Shape};
pub use timers::{MAX_TIMERS, Timer};

/// How a session calls an object module. Authors need none of it.
#[cfg(not(target_family = "wasm"))]
pub mod service {
    pub use crate::native::libraries::{Calls, CallsProvider};
    pub use crate::native::{Objects, ObjectsProvider, Progress, Queries, QueriesProvider};
    #[doc(hidden)]
    pub use crate::{rota::Rota, timers::Timers};
}

/// What the macros expand to. No part of the interface.
#[doc(hidden)]
pub mod expansion {
    #[cfg(not(target_family = "wasm"))]
    pub use {
        crate::native::{ObjectModule, libraries::LibraryModule},
        madake_module::export_module,
    };
    #[cfg(target_family = "wasm")]
    pub use {
        crate::sandboxed::{ObjectGuest, call},
        madake_module::sandboxed::Input,
    };
}
