//! The two ways between the kernel's thread and the display's. Neither ever waits for the other.

use crate::render_model::RenderModel;
use crate::session_summary::SessionSummary;
use crate::user_command::UserCommand;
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
pub(crate) enum DisplayMessage {
    Snapshot(RVec<Piece>),
    ModelLoaded(RArc<ModelFile>, Option<Arc<RenderModel>>),
    Summary(SessionSummary),
    HeadPose(Option<Box<Motion>>),
    Console(Word),
    CopyToClipboard(String),
    ModelPreview(PathBuf, Result<ModelSize>),
    Look(Option<Aim>, Reply<Outlook>),
    Offscreen(OffscreenJob),
    Stop,
}

/// What is drawn off the screen, once the scene's models have been read.
pub(crate) enum OffscreenJob {
    Screenshot(PathBuf, Reply<()>),
    Benchmark { eye: Size, is_stereo: bool, frames: u32, reply: Reply<Timing> },
}

/// To the kernel's thread.
pub(crate) enum KernelMessage {
    /// Send the scene again when it has changed.
    WantSnapshot,
    ReadModel(RArc<ModelFile>, Reply<RArc<Model>>),
    HasWindow(bool),
    Command(Box<UserCommand>),
    Posture(Box<Posture>),
    Warn(String),
    Quit,
}

#[derive(Clone)]
pub(crate) struct DisplaySender {
    sender: Sender<DisplayMessage>,
    /// Set once there is a window, whose loop waits on the window system and not on the channel.
    pub(crate) window_waker: Arc<OnceLock<Waker>>,
}

impl DisplaySender {
    pub(crate) fn channel() -> (Self, Receiver<DisplayMessage>) {
        let (sender, receiver) = mpsc::channel();
        (Self { sender, window_waker: Arc::default() }, receiver)
    }

    pub(crate) fn send(&self, message: DisplayMessage) {
        // If the display has ended, any reply in the order answers that it has stopped.
        let _ = self.sender.send(message);
        if let Some(waker) = self.window_waker.get() {
            waker.wake();
        }
    }
}

#[derive(Clone)]
pub(crate) struct KernelSender {
    sender: Sender<KernelMessage>,
    waker: Waker,
}

impl KernelSender {
    pub(crate) fn channel(waker: Waker) -> (Self, Receiver<KernelMessage>) {
        let (sender, receiver) = mpsc::channel();
        (Self { sender, waker }, receiver)
    }

    pub(crate) fn send(&self, message: KernelMessage) {
        let _ = self.sender.send(message);
        self.waker.wake();
    }

    pub(crate) fn send_command(&self, command: UserCommand) {
        self.send(KernelMessage::Command(command.into()));
    }

    pub(crate) fn warn(&self, text: impl ToString) {
        self.send(KernelMessage::Warn(text.to_string()));
    }
}
