//! The notifications that the GUI has to show: toasts, progress, and whatever a dialog is to ask or say.

use crate::user_command::{FilePurpose, TextPurpose};
use madake_kit::{OfferedObject, Reach, RecentSession, StartChoice, role_of_link};
use madake_module::{Level, Reply, Result, abi::RVec};
use madake_world::console::{Answer, Question, Word};
use madake_world::{editing::Direction, roles::Role, scans::Series, units::ModelSize};
use qrcodegen::{QrCode, QrCodeEcc};
use std::collections::VecDeque;
use std::path::PathBuf;
use web_time::{Duration, Instant};

const MAX_TOASTS: usize = 4;
const MAX_TOAST_CHARACTERS: usize = 300;
const CHARACTERS_READ_PER_SECOND: u64 = 20;

pub(crate) struct Toast {
    pub(crate) level: Level,
    pub(crate) text: String,
    pub(crate) expires_at: Instant,
}

pub(crate) struct ProgressToast {
    pub(crate) text: String,
    pub(crate) fraction: Option<f32>,
    /// When to remove the progress bar. A download that fails sends no final update.
    pub(crate) expires_at: Instant,
}

/// How far an attempt to have the link reach further has come.
pub(crate) enum InvitationStep {
    Choosing,
    Waiting,
    Failed(String),
}

pub(crate) struct Invitation {
    pub(crate) reach: Reach,
    pub(crate) role: Role,
    /// None if the link is too long for a QR code.
    pub(crate) code: Option<QrCode>,
    /// The relay's address as it has been typed, once the user has asked for a relay.
    pub(crate) relay: Option<String>,
    pub(crate) step: InvitationStep,
}

impl Invitation {
    pub(crate) fn of(link: &str) -> Self {
        Self {
            reach: Reach::of(link),
            role: role_of_link(link),
            code: QrCode::encode_text(link, QrCodeEcc::Low).ok(),
            relay: None,
            step: InvitationStep::Choosing,
        }
    }
}

pub(crate) enum RegistryListing {
    NotAsked,
    Waiting,
    Listed(Result<RVec<OfferedObject>>),
}

pub(crate) struct RegistryDialog {
    /// The registry's address, as it has been typed.
    pub(crate) address: String,
    pub(crate) listing: RegistryListing,
}

/// Says who can use a link that has been copied.
pub(crate) fn describe_copied(link: &str) -> String {
    format!("Copied. {}", Reach::of(link).describe())
}

#[derive(Default)]
pub(crate) struct Notifications {
    pub(crate) toasts: VecDeque<Toast>,
    pub(crate) progress: Option<ProgressToast>,
    pub(crate) questions: VecDeque<(Question, Reply<Answer>)>,
    pub(crate) failure: Option<String>,
    /// An undo or redo that awaits the user's decision, and what it would overwrite.
    pub(crate) undo_conflict: Option<(Direction, String)>,
    pub(crate) to_copy: Option<String>,
    /// The session's link, while the dialog that invites others is open.
    pub(crate) invitation: Option<Invitation>,
    pub(crate) registry: Option<RegistryDialog>,
    /// The address with which that dialog opens next.
    pub(crate) last_registry: String,
    /// The recent sessions, and the reply with the user's choice, while the start window shows.
    pub(crate) start: Option<(RVec<RecentSession>, Reply<StartChoice>)>,
    /// A text that the user is to type, and what it is so far.
    pub(crate) text_prompt: Option<(TextPurpose, String)>,
    /// What the user has chosen in the system's file dialog, which is nothing if they have cancelled.
    pub(crate) chosen_files: Option<(FilePurpose, Vec<PathBuf>)>,
    pub(crate) dropped_files: Vec<PathBuf>,
    /// The scans that wait for the user's choice of a series.
    pub(crate) series_choices: VecDeque<(RVec<Series>, Reply<u32>)>,
    /// A model file's path, and the size that it would have if added, or why it cannot be read.
    pub(crate) preview: Option<(PathBuf, Result<ModelSize>)>,
}

impl Notifications {
    pub(crate) fn receive(&mut self, word: Word) {
        match word {
            Word::Note(level, text) => self.toast(level, &text),
            Word::Progress(text, fraction) => {
                let fraction = fraction.into_option();
                let expires_at = Instant::now() + Duration::from_secs(15);
                self.progress = (fraction != Some(1.0)).then(|| ProgressToast {
                    text: text.into(),
                    fraction,
                    expires_at,
                });
            }
            Word::Ask(question, reply) => self.questions.push_back((question, reply)),
            Word::Failure(text) => self.failure = Some(text.into()),
        }
    }

    pub(crate) fn toast(&mut self, level: Level, text: &str) {
        let text = format!("{text:.MAX_TOAST_CHARACTERS$}");
        self.toasts.retain(|toast| toast.text != text);
        if self.toasts.len() == MAX_TOASTS {
            self.toasts.pop_front();
        }
        let seconds = if level == Level::Info { 4 } else { 10 }
            + text.len() as u64 / CHARACTERS_READ_PER_SECOND;
        self.toasts.push_back(Toast {
            level,
            text,
            expires_at: Instant::now() + Duration::from_secs(seconds),
        });
    }

    /// Removes the expired toasts and progress, and returns when the next one expires.
    pub(crate) fn expire(&mut self, now: Instant) -> Option<Instant> {
        self.toasts.retain(|toast| toast.expires_at > now);
        self.progress.take_if(|progress| progress.expires_at <= now);
        self.toasts
            .iter()
            .map(|toast| toast.expires_at)
            .chain(self.progress.as_ref().map(|progress| progress.expires_at))
            .min()
    }
}
