//! One message of the chat, as it is sent and kept.

use madake_kit::is_control;
use madake_module::Result;
use madake_world::PeerId;
use madake_world::chat::{ChatMessage, MAX_TEXT_CHARACTERS};
use serde::{Deserialize, Serialize};

const MAX_NAME_CHARACTERS: usize = 64;
/// The most that a line's encoding takes besides its name and text.
const OVERHEAD_BYTES: usize = 36;

/// Lines are shown in the order of their fields.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Line {
    /// A Lamport clock, so that an answer comes after its question whatever the authors' clocks say.
    pub(crate) clock: u64,
    pub(crate) unix_seconds: u64,
    pub(crate) author: PeerId,
    pub(crate) name: String,
    pub(crate) text: String,
}

impl Line {
    pub(crate) fn is_valid(&self) -> bool {
        let is_clean = |text: &str, max_characters| {
            text.chars().count() <= max_characters && !text.contains(is_control)
        };
        is_clean(&self.name, MAX_NAME_CHARACTERS) && is_clean(&self.text, MAX_TEXT_CHARACTERS)
    }

    pub(crate) fn bytes(&self) -> usize {
        OVERHEAD_BYTES + self.name.len() + self.text.len()
    }
}

impl From<&Line> for ChatMessage {
    fn from(line: &Line) -> Self {
        Self {
            author: line.author,
            name: line.name.as_str().into(),
            unix_seconds: line.unix_seconds,
            text: line.text.as_str().into(),
        }
    }
}

/// Puts a space for each control character.
pub(crate) fn as_plain_text(text: &str) -> String {
    text.replace(is_control, " ").trim().into()
}

/// The text of a line for what the user has typed.
pub(crate) fn text_of(typed: &str) -> Result<String> {
    let text = as_plain_text(typed);
    match text.chars().count() {
        0 => Err("the message is empty; write something".into()),
        1..=MAX_TEXT_CHARACTERS => Ok(text),
        count => Err(format!(
            "the message has {count} characters, and the limit is {MAX_TEXT_CHARACTERS}; send it in parts"
        )
        .into()),
    }
}
