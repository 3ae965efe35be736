//! The sound devices of a browser, which the page's script drives.

use crate::audio_event::AudioEvent;
use madake_kit::{AudioMessage, PageAudio};
use madake_module::{Error, Host, NodeId, Result};
use madake_sound::MixerCommand;

pub(crate) struct SoundDevices {
    page: PageAudio,
    node: NodeId,
}

impl SoundDevices {
    /// `node` is woken when there are events.
    pub(crate) fn new<M: 'static>(host: &Host<M>, node: NodeId) -> Result<Self> {
        Ok(Self { page: host.service()?, node })
    }

    pub(crate) fn set_output(&mut self, id: Option<&str>) -> Result<()> {
        id.map_or(Ok(()), |id| self.send("setOutput", id, Vec::new()))
    }

    pub(crate) fn mix(&self, command: MixerCommand) -> Result<()> {
        self.send("mix", "", madake_kit::encoded(&command))
    }

    pub(crate) fn start_microphone(&mut self, id: &str) -> Result<()> {
        self.send("startMicrophone", id, Vec::new())
    }

    pub(crate) fn stop_microphone(&mut self) -> Result<()> {
        self.send("stopMicrophone", "", Vec::new())
    }

    pub(crate) fn find_devices(&mut self) -> Result<()> {
        self.send("findDevices", "", Vec::new())
    }

    pub(crate) fn take_events(&mut self) -> Result<Vec<AudioEvent>> {
        Ok(self.page.take_events(self.node)?.into_iter().filter_map(parse).collect())
    }

    fn send(&self, kind: &str, text: &str, bytes: Vec<u8>) -> Result<()> {
        self.page.send(AudioMessage { kind: kind.into(), text: text.into(), bytes: bytes.into() })
    }
}

fn parse(AudioMessage { kind, text, bytes }: AudioMessage) -> Option<AudioEvent> {
    Some(match kind.as_str() {
        "microphoneOpened" => AudioEvent::MicrophoneOpened,
        "microphoneFailed" => AudioEvent::MicrophoneFailed(text.into()),
        "captured" => AudioEvent::Captured(postcard::from_bytes(&bytes).ok()?),
        "outputProblem" => AudioEvent::OutputProblem(Some(text.into())),
        "outputWorks" => AudioEvent::OutputProblem(None),
        "devices" => AudioEvent::Devices(serde_json::from_str(&text).map_err(Error::new)),
        _ => return None,
    })
}
