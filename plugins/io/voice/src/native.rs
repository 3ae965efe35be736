//! The sound devices of a native participant. The output and the microphone each have a thread.

mod capture;
#[cfg(not(target_os = "linux"))]
mod cpal_devices;
mod device;
mod events;
mod playback;
#[cfg(target_os = "linux")]
mod pulse;
#[cfg(target_os = "linux")]
mod pulse_connection;
mod wav_files;

#[cfg(not(target_os = "linux"))]
use cpal_devices as system;
#[cfg(target_os = "linux")]
use pulse as system;

use crate::audio_event::AudioEvent;
use events::EventSender;
use madake_module::{Host, NodeId, Result, Waker};
use madake_sound::MixerCommand;
use playback::PlaybackMessage;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

/// How many blocks of output may wait for the echo canceller.
const MAX_WAITING_BLOCKS: usize = 100;

/// A thread ends when its channel is dropped, and what it had yet to report is dropped too.
pub(crate) struct SoundDevices {
    waker: Waker,
    playback: Option<(Sender<PlaybackMessage>, Receiver<AudioEvent>)>,
    microphone: Option<Receiver<AudioEvent>>,
    device_search: Option<Receiver<AudioEvent>>,
}

impl SoundDevices {
    /// `node` is woken when there are events.
    pub(crate) fn new<M: 'static>(host: &Host<M>, node: NodeId) -> Result<Self> {
        Ok(Self { waker: host.waker(node), playback: None, microphone: None, device_search: None })
    }

    /// Chooses the output, or none. An open microphone must then be started again, for its echo canceller.
    pub(crate) fn set_output(&mut self, id: Option<&str>) -> Result<()> {
        self.playback = None;
        if let Some(id) = id.map(String::from) {
            let (sender, messages) = mpsc::channel();
            let events =
                self.spawn("playback", move |events| playback::run(&id, &messages, events))?;
            self.playback = Some((sender, events));
        }
        Ok(())
    }

    pub(crate) fn mix(&self, command: MixerCommand) -> Result<()> {
        self.tell_playback(PlaybackMessage::Mix(command));
        Ok(())
    }

    pub(crate) fn start_microphone(&mut self, id: &str) -> Result<()> {
        let id = id.to_owned();
        let (sender, played) = mpsc::sync_channel(MAX_WAITING_BLOCKS);
        self.tell_playback(PlaybackMessage::EchoReference(sender));
        self.microphone =
            Some(self.spawn("microphone", move |events| capture::run(&id, &played, events))?);
        Ok(())
    }

    pub(crate) fn stop_microphone(&mut self) -> Result<()> {
        self.microphone = None;
        Ok(())
    }

    pub(crate) fn find_devices(&mut self) -> Result<()> {
        let search =
            |events: &EventSender| _ = events.send(AudioEvent::Devices(system::find_devices()));
        self.device_search = Some(self.spawn("devices", search)?);
        Ok(())
    }

    pub(crate) fn take_events(&mut self) -> Result<Vec<AudioEvent>> {
        let of_playback = self.playback.iter().map(|(_, events)| events);
        let all = of_playback.chain(&self.microphone).chain(&self.device_search);
        Ok(all.flat_map(Receiver::try_iter).collect())
    }

    fn tell_playback(&self, message: PlaybackMessage) {
        if let Some((sender, _)) = &self.playback {
            // The thread ends early only when its file cannot be written, and has then said so.
            let _ = sender.send(message);
        }
    }

    fn spawn(
        &self,
        name: &str,
        work: impl FnOnce(&EventSender) + Send + 'static,
    ) -> Result<Receiver<AudioEvent>> {
        let (sender, events) = EventSender::channel(self.waker.clone());
        thread::Builder::new().name(name.into()).spawn(move || work(&sender))?;
        Ok(events)
    }
}
