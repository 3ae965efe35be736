//! What the program has said to the user, and is still to be shown or answered.

use madake_module::{Level, Reply, Result};
use madake_world::console::{Answer, Question, Word};
use madake_world::units::ModelSize;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const MAX_NOTES: usize = 4;
const MAX_NOTE_CHARACTERS: usize = 300;

pub(crate) struct Note {
    pub(crate) level: Level,
    pub(crate) text: String,
    pub(crate) until: Instant,
}

pub(crate) struct Progress {
    pub(crate) text: String,
    pub(crate) share: Option<f32>,
    /// A download that fails says no more.
    pub(crate) until: Instant,
}

#[derive(Default)]
pub(crate) struct Notices {
    pub(crate) notes: VecDeque<Note>,
    pub(crate) progress: Option<Progress>,
    pub(crate) questions: VecDeque<(Question, Reply<Answer>)>,
    pub(crate) failure: Option<String>,
    pub(crate) to_copy: Option<String>,
    /// How large the model file at this path would be if it were added, or why it cannot be read.
    pub(crate) preview: Option<(PathBuf, Result<ModelSize>)>,
}

impl Notices {
    pub(crate) fn take_in(&mut self, word: Word) {
        match word {
            Word::Note(level, text) => self.note(level, &text),
            Word::Progress(text, share) => {
                let (share, until) =
                    (share.into_option(), Instant::now() + Duration::from_secs(15));
                self.progress =
                    (share != Some(1.0)).then(|| Progress { text: text.into(), share, until });
            }
            Word::Ask(question, reply) => self.questions.push_back((question, reply)),
            Word::Failure(text) => self.failure = Some(text.into()),
        }
    }

    pub(crate) fn note(&mut self, level: Level, text: &str) {
        let text = format!("{text:.MAX_NOTE_CHARACTERS$}");
        self.notes.retain(|note| note.text != text);
        if self.notes.len() == MAX_NOTES {
            self.notes.pop_front();
        }
        let seconds = if level == Level::Info { 4 } else { 12 };
        self.notes.push_back(Note {
            level,
            text,
            until: Instant::now() + Duration::from_secs(seconds),
        });
    }

    /// Drops what is out of date, and returns when there will be more to drop.
    pub(crate) fn expire(&mut self, now: Instant) -> Option<Instant> {
        self.notes.retain(|note| note.until > now);
        self.progress.take_if(|progress| progress.until <= now);
        self.notes
            .iter()
            .map(|note| note.until)
            .chain(self.progress.as_ref().map(|it| it.until))
            .min()
    }
}
