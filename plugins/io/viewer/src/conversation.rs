//! What the display knows of voice and chat, and the user's commands for them.

use crate::session_summary::service;
use madake_module::abi::{RString, RVec};
use madake_module::{Host, Reply, Result};
use madake_world::chat::{Chat, ChatMessage};
use madake_world::voice::{DeviceKind, Voice, VoiceStatus};
use madake_world::{PeerId, roles::Roles};

/// A minimised window draws no frames, so the GUI may not look for hours. Only the latest messages
/// would be shown as toasts.
const MAX_ARRIVALS: usize = 16;

#[derive(Default)]
pub(crate) struct Conversation {
    pub(crate) voice: VoiceStatus,
    pub(crate) messages: RVec<ChatMessage>,
    /// The others' messages that have come since the GUI last looked, apart from history.
    pub(crate) arrivals: Vec<ChatMessage>,
    pub(crate) is_push_to_talk: bool,
    /// Whether the voice module was last told to pause.
    is_paused: bool,
}

impl Conversation {
    /// Notes whether the key or the button for push to talk is held, and returns any command that follows.
    pub(crate) fn set_pushed(&mut self, is_pushed: bool) -> Option<ConversationCommand> {
        let is_paused = self.is_push_to_talk && !is_pushed;
        let has_changed = std::mem::replace(&mut self.is_paused, is_paused) != is_paused;
        has_changed.then_some(ConversationCommand::SetPaused(is_paused))
    }

    /// Takes all the chat's messages, and those that others have just written.
    pub(crate) fn update_chat(&mut self, messages: RVec<ChatMessage>, arrivals: Vec<ChatMessage>) {
        self.messages = messages;
        self.arrivals.extend(arrivals);
        let excess = self.arrivals.len().saturating_sub(MAX_ARRIVALS);
        self.arrivals.drain(..excess);
    }
}

pub(crate) enum ConversationCommand {
    Say(String),
    SetMicrophone(bool),
    SetPaused(bool),
    /// Sets the volume of a participant, or else of objects' sounds.
    SetVolume(Option<PeerId>, f32),
    SetMuted(PeerId, bool),
    ChooseDevice(DeviceKind, RString),
    FindDevices,
}

impl ConversationCommand {
    pub(crate) fn run<M: 'static>(self, host: &Host<M>, done: Reply<()>) -> Result<()> {
        let voice: Voice = service(host)?;
        let outcome = match self {
            Self::SetMicrophone(is_on) => return voice.set_microphone(is_on, done),
            Self::SetMuted(peer, is_muted) => {
                return service::<Roles>(host)?.set_muted(peer, is_muted, done);
            }
            Self::FindDevices => return voice.find_devices(done),
            Self::Say(text) => service::<Chat>(host)?.say(text.as_str().into()),
            Self::SetPaused(is_paused) => voice.set_paused(is_paused),
            Self::SetVolume(peer, volume) => voice.set_volume(peer.into(), volume),
            Self::ChooseDevice(kind, id) => voice.choose_device(kind, id.as_rstr()),
        };
        done.send(outcome);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_messages_wait_for_a_window_that_draws_nothing() {
        let mut conversation = Conversation::default();
        for unix_seconds in 1..=100 {
            let message = ChatMessage {
                author: PeerId(1),
                name: "Ann".into(),
                unix_seconds,
                text: "Hello".into(),
            };
            conversation.update_chat(RVec::new(), vec![message]);
        }
        assert_eq!(conversation.arrivals.len(), MAX_ARRIVALS);
        assert_eq!(conversation.arrivals[MAX_ARRIVALS - 1].unix_seconds, 100);
    }
}
