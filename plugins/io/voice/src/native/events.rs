//! The channel from a device's thread to the kernel's.

use crate::audio_event::AudioEvent;
use madake_module::Waker;
use std::sync::mpsc::{self, Receiver, Sender};

pub(super) struct EventSender {
    sender: Sender<AudioEvent>,
    waker: Waker,
}

impl EventSender {
    pub(super) fn channel(waker: Waker) -> (Self, Receiver<AudioEvent>) {
        let (sender, receiver) = mpsc::channel();
        (Self { sender, waker }, receiver)
    }

    /// Returns whether the module still listens.
    pub(super) fn send(&self, event: AudioEvent) -> bool {
        let is_sent = self.sender.send(event).is_ok();
        self.waker.wake();
        is_sent
    }
}
