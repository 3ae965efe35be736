//! Puts trust questions in the window. An answer there holds for the signer's further bundles of the same
//! kind, and a question goes when nothing needs its bundle any longer.

use crate::{frontend::Notice, locking::lock, messenger::Messenger};
use anyhow::{Result, bail};
use madake_module::{Waker, abi::RString};
use madake_signing::{Contents, Digest, PublicKey, Question, Scope};
use madake_world::console::{self, Answer, Word};
use std::collections::HashSet;
use std::sync::{Mutex, mpsc};

/// A key, and the owner in whose name it signs. None stands for all unsigned bundles.
type Signer = Option<(PublicKey, Scope)>;

/// Past this many withdrawn bundles, the earlier ones are forgotten.
const MAX_WITHDRAWN: usize = 8192;

#[derive(Default)]
struct QuestionState {
    /// The signers that the user has answered with "load", and what the bundle held.
    loaded: Vec<(Signer, Contents)>,
    /// Those that the user has answered with "ignore".
    ignored: Vec<(Signer, Contents)>,
    withdrawn: HashSet<Digest>,
    /// The bundle that the window is asking about, and the question's headline.
    open: Option<(Digest, RString)>,
}

#[derive(Default)]
pub(crate) struct WindowQuestions(Mutex<QuestionState>);

impl WindowQuestions {
    /// Returns an earlier answer that covers the question, or else blocks until the user answers. It
    /// fails if the question is withdrawn.
    pub(crate) fn ask(
        &self,
        question: &Question,
        words: console::Question,
        messenger: &Messenger,
    ) -> Result<Answer> {
        let signer: Signer = question.trust().map(|trust| (trust.key, trust.scope));
        let contents = question.signed().manifest().least_contents();
        let digest = question.signed().digest();
        let (wake, woken) = mpsc::channel();
        let (reply, ticket) = madake_module::ticket(Waker::new(move || _ = wake.send(())));
        {
            let mut state = lock(&self.0);
            if state.loaded.iter().any(|(other, allowed)| *other == signer && contents <= *allowed)
            {
                return Ok(Answer::Once);
            } else if state
                .ignored
                .iter()
                .any(|(other, refused)| *other == signer && contents >= *refused)
            {
                return Ok(Answer::Ignore);
            }
            state.open = Some((digest, words.headline.clone()));
            messenger.frontend.notify(Notice::QuestionInWindow(&words.headline));
            messenger.show_in_window(Word::Ask(words, reply));
        }
        let answer = woken.recv().ok().and_then(|()| ticket.redeem()?.ok());
        let mut state = lock(&self.0);
        state.open = None;
        match answer {
            // Native code can do anything, so each such bundle gets a question of its own.
            Some(Answer::Once) if signer.is_some() && contents < Contents::Native => {
                state.loaded.push((signer, contents))
            }
            Some(Answer::Ignore) => state.ignored.push((signer, contents)),
            None if state.withdrawn.contains(&digest) => {
                bail!("nothing needs {} any longer", question.signed().name())
            }
            _ => {}
        }
        Ok(answer.unwrap_or(Answer::Ignore))
    }

    /// Notes that nothing needs a bundle. If the window is asking about it, returns that question's headline.
    pub(crate) fn withdraw(&self, digest: Digest) -> Option<RString> {
        let mut state = lock(&self.0);
        if state.withdrawn.len() >= MAX_WITHDRAWN {
            state.withdrawn.clear();
        }
        state.withdrawn.insert(digest);
        state.open.clone().filter(|(open, _)| *open == digest).map(|(_, headline)| headline)
    }

    pub(crate) fn note_needed(&self, digest: Digest) {
        lock(&self.0).withdrawn.remove(&digest);
    }

    pub(crate) fn is_withdrawn(&self, digest: Digest) -> bool {
        lock(&self.0).withdrawn.contains(&digest)
    }

    pub(crate) fn forget_all_but_loaded(&self) {
        lock(&self.0).withdrawn.clear();
        self.forget_ignored();
    }

    pub(crate) fn forget_ignored(&self) {
        lock(&self.0).ignored.clear();
    }
}
