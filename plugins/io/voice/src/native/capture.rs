//! The microphone's thread: it reads, cleans and encodes, until the module stops listening.

use super::{device::InputDevice, events::EventSender, system::Microphone, wav_files};
use crate::audio_event::AudioEvent;
use madake_module::Result;
use madake_sound::{Block, INPUT_RATE, Preprocessor, VoiceEncoder};
use std::sync::mpsc::Receiver;

/// `played` brings each block that goes to the speakers.
pub(super) fn run(id: &str, played: &Receiver<Block>, events: &EventSender) {
    if let Err(why) = capture(id, played, events) {
        events.send(AudioEvent::MicrophoneFailed(why.to_string()));
    }
}

fn capture(id: &str, played: &Receiver<Block>, events: &EventSender) -> Result<()> {
    let mut preprocessor = Preprocessor::default();
    let mut encoder = VoiceEncoder::new(INPUT_RATE);
    let mut device: Box<dyn InputDevice> = if wav_files::is_file(id) {
        Box::new(wav_files::FileInput::open(id)?)
    } else {
        Box::new(Microphone::open(id)?)
    };
    let mut next_block = || -> Result<_> {
        let recorded = device.read()?;
        for block in played.try_iter() {
            preprocessor.add_output(&block);
        }
        Ok(preprocessor.process(&recorded))
    };
    let mut event = AudioEvent::MicrophoneOpened;
    while events.send(event) {
        event = AudioEvent::Captured(encoder.encode([next_block()?, next_block()?].as_flattened()));
    }
    Ok(())
}
