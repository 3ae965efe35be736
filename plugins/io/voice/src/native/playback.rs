//! The output's thread. A device is open only while there is something to play, or an echo to cancel.

use super::{device::OutputDevice, events::EventSender, system::Loudspeakers, wav_files};
use crate::audio_event::AudioEvent;
use madake_module::Result;
use madake_sound::{Block, Mixer, MixerCommand};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, TrySendError};
use std::time::{Duration, Instant};

/// After a device has failed, sound is dropped for this long before it is tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

pub(super) enum PlaybackMessage {
    Mix(MixerCommand),
    /// Asks for a copy of each block that is played, until the receiver is dropped.
    EchoReference(SyncSender<Block>),
}

struct Playback<'a> {
    messages: &'a Receiver<PlaybackMessage>,
    events: &'a EventSender,
    mixer: Mixer,
    echo_reference: Option<SyncSender<Block>>,
}

/// Returns when the sender of `messages` has been dropped.
pub(super) fn run(id: &str, messages: &Receiver<PlaybackMessage>, events: &EventSender) {
    let mut playback = Playback { messages, events, mixer: Mixer::default(), echo_reference: None };
    if !wav_files::is_file(id) {
        playback.play_on_demand(id);
    } else if let Err(why) = playback.write_file(id) {
        events.send(AudioEvent::OutputProblem(Some(why.to_string())));
    }
}

impl Playback<'_> {
    fn write_file(&mut self, path: &str) -> Result<()> {
        let mut file = wav_files::FileOutput::create(path)?;
        while self.play_block(&mut file)? {}
        Ok(())
    }

    fn play_on_demand(&mut self, id: &str) {
        let mut next_attempt = Instant::now();
        while let Ok(message) = self.messages.recv() {
            self.handle(message);
            if Instant::now() >= next_attempt
                && let Err(why) = self.play_until_idle(id)
            {
                self.events.send(AudioEvent::OutputProblem(Some(why.to_string())));
                next_attempt = Instant::now() + RETRY_INTERVAL;
            }
            self.mixer = Mixer::default();
        }
    }

    fn play_until_idle(&mut self, id: &str) -> Result<()> {
        let mut device = Loudspeakers::open(id)?;
        self.events.send(AudioEvent::OutputProblem(None));
        while (!self.mixer.is_idle() || self.echo_reference.is_some())
            && self.play_block(&mut device)?
        {}
        Ok(())
    }

    /// Returns whether the module still wants this output.
    fn play_block(&mut self, device: &mut impl OutputDevice) -> Result<bool> {
        device.await_room()?;
        loop {
            match self.messages.try_recv() {
                Ok(message) => self.handle(message),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return Ok(false),
            }
        }
        // The decoder runs on peers' packets, and a fault in it must not end all sound.
        let Ok(block) = catch_unwind(AssertUnwindSafe(|| self.mixer.next_block())) else {
            self.mixer = Mixer::default();
            return Ok(true);
        };
        self.echo_reference
            .take_if(|sender| matches!(sender.try_send(block), Err(TrySendError::Disconnected(_))));
        device.write(&block)?;
        Ok(true)
    }

    fn handle(&mut self, message: PlaybackMessage) {
        match message {
            PlaybackMessage::Mix(command) => self.mixer.handle(command),
            PlaybackMessage::EchoReference(sender) => self.echo_reference = Some(sender),
        }
    }
}
