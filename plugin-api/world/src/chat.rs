//! The service `chat/1`: the session's text messages.

use crate::PeerId;
use abi_stable::StableAbi;
use madake_module::abi::{RStr, RString, RVec};
use madake_module::{NodeId, interface};

/// The longest text of a message, in characters.
pub const MAX_TEXT_CHARACTERS: usize = 2000;

/// Something that a participant has written. Its name and text hold no control characters.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct ChatMessage {
    /// Who wrote it. They may have left since.
    pub author: PeerId,
    /// The author's name at the time.
    pub name: RString,
    /// When it was written, on the author's clock, in seconds since the Unix epoch.
    pub unix_seconds: u64,
    /// One line of plain text.
    pub text: RString,
}

/// A message that is new to this run.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct ChatEvent {
    /// The message.
    pub message: ChatMessage,
    /// Whether it comes from the history, and not straight from its author.
    pub is_history: bool,
}

interface! {
    /// The chat, which every participant may write to, whatever their role.
    pub struct Chat = "chat/1";
    pub trait ChatProvider {
        /// Returns the callback that runs when there are new messages.
        fn node(&mut self) -> Result<NodeId>;
        /// Returns the messages of the current run of `node`, the local user's included.
        fn events(&mut self) -> Result<RVec<ChatEvent>>;
        /// Returns all the messages, in an order that is the same for every participant.
        fn messages(&mut self) -> Result<RVec<ChatMessage>>;
        /// Sends a message to everyone. Fails if it is empty or too long, or if too many have been sent.
        fn say(&mut self, text: RStr<'_>) -> Result<()>;
    }
}
