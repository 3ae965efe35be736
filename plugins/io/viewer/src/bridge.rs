//! The two ways between the kernel's thread and the display's. Neither ever waits for the other.

use crate::{errands::Errand, roster::Roster, wardrobe::File};
use madake_kit::Timing;
use madake_module::abi::{RArc, RVec};
use madake_module::{Reply, Result, Waker};
use madake_world::scene::{ModelFile, Piece};
use madake_world::viewer::{Aim, Outlook, Size};
use madake_world::{Motion, console::Word, environment::Posture, models::Model, units::ModelSize};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};

/// To the display.
pub(crate) enum Order {
    Show(RVec<Piece>),
    Figure(RArc<ModelFile>, File),
    Roster(Roster),
    Head(Option<Box<Motion>>),
    Word(Word),
    Copy(String),
    Preview(PathBuf, Result<ModelSize>),
    Look(Option<Aim>, Reply<Outlook>),
    Shoot(Shoot),
    Stop,
}

/// What is drawn off the screen, once the scene's models have been read.
pub(crate) enum Shoot {
    Screenshot(PathBuf, Reply<()>),
    Trial { eye: Size, is_stereo: bool, frames: u32, reply: Reply<Timing> },
}

/// To the kernel's thread.
pub(crate) enum Request {
    /// Send the scene again when it has changed.
    Snapshot,
    Read(RArc<ModelFile>, Reply<RArc<Model>>),
    Window(bool),
    Errand(Box<Errand>),
    Posture(Box<Posture>),
    Warn(String),
    Quit,
}

#[derive(Clone)]
pub(crate) struct Orders {
    sender: Sender<Order>,
    /// Set once there is a window, whose loop waits on the window system and not on the channel.
    pub(crate) nudge: Arc<OnceLock<Waker>>,
}

impl Orders {
    pub(crate) fn channel() -> (Self, Receiver<Order>) {
        let (sender, receiver) = mpsc::channel();
        (Self { sender, nudge: Arc::default() }, receiver)
    }

    pub(crate) fn send(&self, order: Order) {
        // If the display has ended, any reply in the order answers that it has stopped.
        let _ = self.sender.send(order);
        self.nudge.get().into_iter().for_each(Waker::wake);
    }
}

#[derive(Clone)]
pub(crate) struct Requests {
    sender: Sender<Request>,
    waker: Waker,
}

impl Requests {
    pub(crate) fn channel(waker: Waker) -> (Self, Receiver<Request>) {
        let (sender, receiver) = mpsc::channel();
        (Self { sender, waker }, receiver)
    }

    pub(crate) fn send(&self, request: Request) {
        let _ = self.sender.send(request);
        self.waker.wake();
    }

    pub(crate) fn ask_for(&self, errand: Errand) {
        self.send(Request::Errand(errand.into()));
    }

    pub(crate) fn warn(&self, text: impl ToString) {
        self.send(Request::Warn(text.to_string()));
    }
}
