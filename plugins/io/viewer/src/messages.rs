//! The two message channels between the kernel's thread and the display. Sending never blocks.

use crate::conversation::ConversationCommand;
use crate::page_dialogs::PageRequest;
use crate::render_model::RenderModel;
use crate::session_summary::SessionSummary;
use crate::user_command::{FilePurpose, LinkUse, UserCommand};
use crate::volume::Volume;
use madake_kit::{OfferedObject, RecentSession, SeeThroughView, StartChoice, Timing};
use madake_module::abi::{RArc, RVec};
use madake_module::{Reply, Result, Waker};
use madake_world::scene::{ModelFile, Piece};
use madake_world::viewer::{Aim, Outlook, Size};
use madake_world::{Motion, console::Word, environment::Posture, models::Model, units::ModelSize};
use madake_world::{PeerId, directory::ObjectId, editing::Direction, scans::Series};
use madake_world::{chat::ChatMessage, controls::Control, voice::VoiceStatus};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};

/// A message to the display, from the kernel's thread or the model loader.
pub(crate) enum DisplayMessage {
    Snapshot(RVec<Piece>),
    ModelLoaded(RArc<ModelFile>, Option<Arc<RenderModel>>),
    VolumeLoaded(RArc<ModelFile>, Option<Arc<Volume>>),
    /// Asks the user which series of a scan to share. A NIfTI or NRRD file has none.
    ChooseSeries(RVec<Series>, Reply<u32>),
    Summary(SessionSummary),
    Controls(RVec<Control>),
    RegistryListed(Result<RVec<OfferedObject>>),
    Voice(Box<VoiceStatus>),
    /// All the chat's messages, and those that others have just written.
    Chat(RVec<ChatMessage>, Vec<ChatMessage>),
    HeadPose(Option<Box<Motion>>),
    SeeThrough(Box<SeeThroughView>),
    /// Asks a display that began with no window to open one. The reply says whether there is one.
    OpenWindow(Reply<bool>),
    Console(Word),
    /// The session's link, for which the user has asked.
    Link(String, LinkUse),
    /// The session could not be opened to the network or put on a relay, for this reason.
    InvitationFailed(String),
    /// An undo or redo would overwrite somebody else's change, as this sentence says.
    UndoConflict(Direction, String),
    ModelPreview(PathBuf, Result<ModelSize>),
    #[cfg_attr(
        target_family = "wasm",
        expect(dead_code, reason = "a page has its own file dialog")
    )]
    FilesChosen(FilePurpose, Vec<PathBuf>),
    ShowStart(RVec<RecentSession>, Reply<StartChoice>),
    /// Closes the trust question that has this headline.
    WithdrawQuestion(String),
    /// Another participant has added an object, which is not in a snapshot yet.
    AddedByOther,
    /// Who is presenting now, and whether that is the local user.
    Presenter(Option<(PeerId, bool)>),
    SetOrthographic(bool),
    SetHidden(ObjectId, bool),
    Look(Option<Aim>, Reply<Outlook>),
    Offscreen(OffscreenJob),
    Stop,
}

/// An offscreen rendering job, which waits until the scene's model files have loaded.
pub(crate) enum OffscreenJob {
    Screenshot(PathBuf, Reply<()>),
    Benchmark { eye: Size, is_stereo: bool, frames: u32, reply: Reply<Timing> },
}

/// A message from the display to the kernel's thread.
pub(crate) enum KernelMessage {
    /// Requests one snapshot of the scene, as soon as the scene has changed.
    WantSnapshot,
    ReadModel(RArc<ModelFile>, Reply<RArc<Model>>),
    /// Begins or ends bringing everyone to the user's view.
    Present(bool),
    HasWindow(bool),
    Resized(Size),
    CaptureAlignment,
    CancelAlignment,
    Command(Box<UserCommand>),
    Page(PageRequest),
    Posture(Box<Posture>),
    Warn(String),
    Quit,
}

#[derive(Clone)]
pub(crate) struct DisplaySender {
    sender: Sender<DisplayMessage>,
    /// Wakes the window's event loop, which waits on the window system and not on the channel.
    /// Unset until that loop exists.
    pub(crate) window_waker: Arc<OnceLock<Waker>>,
}

impl DisplaySender {
    pub(crate) fn channel() -> (Self, Receiver<DisplayMessage>) {
        let (sender, receiver) = mpsc::channel();
        (Self { sender, window_waker: Arc::default() }, receiver)
    }

    pub(crate) fn send(&self, message: DisplayMessage) {
        // If the display has ended, dropping the message fails any reply that it holds.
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

    pub(crate) fn converse(&self, command: ConversationCommand) {
        self.send_command(UserCommand::Conversation(command));
    }

    pub(crate) fn warn(&self, text: impl ToString) {
        self.send(KernelMessage::Warn(text.to_string()));
    }
}
