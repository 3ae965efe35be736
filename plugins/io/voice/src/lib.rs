//! The `voice` module: sends what the microphone hears, and plays the others' voices and the objects' sounds.
//!
//! This file runs on the kernel's thread, and moves packets between the channels and the devices. The
//! signal processing is the library `madake-sound`, which runs on the devices' threads or in the page.

mod audio_event;
#[cfg(target_family = "wasm")]
mod browser;
mod clips;
mod message;
#[cfg(not(target_family = "wasm"))]
mod native;
mod spatial;
mod speakers;
mod transmitter;
mod voice_channels;

use audio_event::AudioEvent;
#[cfg(target_family = "wasm")]
use browser::SoundDevices;
use clips::Clips;
use madake_module::abi::{ROption, RSome, RStr, RString};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Time};
use madake_sound::{CapturedFrame, MixerCommand};
use madake_world::channels::{Channels, Delivery, Envelope};
use madake_world::voice::{
    DEFAULT_DEVICE, DeviceKind, MAX_VOLUME, Microphone, PeerVolume, Voice, VoiceProvider,
    VoiceStatus,
};
use madake_world::{Batch, PeerId, cells::Grid, link::Link, roles::Roles, sounds::Sounds};
use message::VoiceMessage;
#[cfg(not(target_family = "wasm"))]
use native::SoundDevices;
use speakers::ActiveSpeakers;
use std::time::Duration;
use transmitter::Transmitter;
use voice_channels::VoiceChannels;

/// The output that plays nothing, and so has no voices sent to it.
const NO_OUTPUT: &str = "none";
/// How often the level and the list of speakers are refreshed, while there is any sound.
const STATUS_INTERVAL: Duration = Duration::from_millis(100);
/// In a world with cells, how often the channels are made to follow the user.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(500);
/// The level meter shows this many decibels below full scale, in this many steps.
const METER_RANGE: f32 = 60.0;
const METER_STEPS: f32 = 20.0;
const MUTED: &str = "the session's owner has muted you; you can still write in the chat";

struct VoiceModule {
    host: Host<Self>,
    channels: Channels,
    sounds: Sounds,
    grid: Option<Grid>,
    me: PeerId,
    audio: SoundDevices,
    voice_channels: VoiceChannels,
    speakers: ActiveSpeakers,
    transmitter: Transmitter,
    clips: Clips,
    /// The participants whom the owner has muted.
    muted: Vec<PeerId>,
    status: VoiceStatus,
    /// The status that consumers were last told of.
    published: VoiceStatus,
    /// The highest level since the status was last refreshed, from 0 to 1.
    peak_level: f32,
    next_refresh: Option<Time>,
    has_warned_of_output: bool,
    microphone_replies: Vec<Reply<()>>,
    device_replies: Vec<Reply<()>>,
    nodes: CallbackNodes,
    arrived: Batch<Envelope>,
}

/// The callbacks that are woken by name.
struct CallbackNodes {
    devices: NodeId,
    follow: NodeId,
    refresh: NodeId,
    /// Consumers place their callbacks after this one.
    changed: NodeId,
}

impl Module for VoiceModule {
    fn start(host: Host<Self>) -> Result<Self> {
        let channels: Channels = host.service()?;
        let sounds: Sounds = host.service()?;
        let roles: Roles = host.service()?;
        host.add_callback("receive", Place::After(channels.node()?), Self::receive)?;
        host.add_callback("sounds", Place::After(sounds.node()?), Self::play_sounds)?;
        host.add_callback("muting", Place::After(roles.node()?), Self::follow_muting)?;
        let nodes = CallbackNodes {
            devices: host.add_callback("devices", Place::Root, Self::poll_devices)?,
            follow: host.add_callback("follow", Place::Root, Self::follow_listener)?,
            refresh: host.add_callback("refresh", Place::Root, Self::refresh_status)?,
            changed: host.add_callback("changed", Place::Root, |_| Ok(()))?,
        };
        host.wake(nodes.devices);
        host.offer::<Voice>()?;
        let device =
            |key| -> Result<RString> { Ok(host.setting(key)?.unwrap_or(DEFAULT_DEVICE.into())) };
        let status = VoiceStatus {
            input: device("voice.input")?,
            output: device("voice.output")?,
            sounds_volume: 1.0,
            ..VoiceStatus::default()
        };
        let me = channels.me()?.id;
        let mut module = Self {
            grid: host.service::<Link>()?.invitation()?.grid.into(),
            audio: SoundDevices::new(&host, nodes.devices)?,
            muted: roles.rights()?.muted.into(),
            host,
            channels,
            sounds,
            me,
            voice_channels: VoiceChannels::new(),
            speakers: ActiveSpeakers::default(),
            transmitter: Transmitter::new(me),
            clips: Clips::default(),
            published: status.clone(),
            status,
            peak_level: 0.0,
            next_refresh: None,
            has_warned_of_output: false,
            microphone_replies: Vec::new(),
            device_replies: Vec::new(),
            nodes,
            arrived: Batch::default(),
        };
        module.open_output()?;
        Ok(module)
    }
}

impl VoiceModule {
    fn has_output(&self) -> bool {
        self.status.output != NO_OUTPUT
    }

    fn open_output(&mut self) -> Result<()> {
        self.status.output_problem = ROption::RNone;
        self.has_warned_of_output = false;
        self.host.wake(self.nodes.follow);
        self.audio.set_output(self.has_output().then_some(self.status.output.as_str()))
    }

    /// Somebody with no output still listens while they speak, to know whether others are louder.
    fn follow_listener(&mut self) -> Result<()> {
        let is_listening = self.has_output() || self.status.microphone != Microphone::Off;
        if self.grid.is_some() && is_listening {
            self.host.wake_at(self.nodes.follow, Some(self.host.now() + FOLLOW_INTERVAL));
        }
        self.voice_channels.update(
            &self.channels,
            self.grid,
            self.sounds.listener()?.focus(),
            is_listening,
        )
    }

    fn follow_muting(&mut self) -> Result<()> {
        let was_muted = self.muted.contains(&self.me);
        self.muted = self.host.service::<Roles>()?.rights()?.muted.into();
        match (was_muted, self.muted.contains(&self.me)) {
            (false, true) => {
                self.host.warn(MUTED);
                self.close_microphone(MUTED)?;
            }
            (true, false) => self.host.info("You may turn your microphone on again."),
            _ => {}
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<()> {
        let mut arrived = std::mem::take(&mut self.arrived);
        for channel in &self.voice_channels.subscribed {
            self.channels.receive(*channel, &mut arrived)?;
        }
        for (envelope, bytes) in arrived.iter() {
            if let Some(message) = VoiceMessage::parse(bytes)
                && !self.muted.contains(&envelope.from)
            {
                self.hear(envelope.from, message)?;
            }
        }
        arrived.clear();
        self.arrived = arrived;
        Ok(())
    }

    fn hear(&mut self, from: PeerId, message: VoiceMessage) -> Result<()> {
        let listener = self.sounds.listener()?;
        let (pan, attenuation) = match self.sounds.posture_of(from)?.into_option() {
            Some(speaker) => (
                spatial::pan(&listener, speaker.head.pose.position),
                spatial::attenuation(self.grid, &listener, speaker.focus()),
            ),
            // Distant cells share channels with near ones, and only those who are near are peers.
            None if self.grid.is_some()
                && self.channels.peers()?.iter().all(|peer| peer.id != from) =>
            {
                return Ok(());
            }
            None => ([1.0; 2], 1.0),
        };
        let loudness = (f32::from(message.loudness) + 20.0 * attenuation.log10()) as u8;
        if attenuation == 0.0 || !self.speakers.hear(self.host.now(), from, loudness) {
            return Ok(());
        }
        self.refresh_soon();
        if !self.has_output() {
            return Ok(());
        }
        let gain = attenuation * self.status.volume_of(from);
        self.audio.mix(MixerCommand::Voice(from.0, message.packet, pan.map(|ear| ear * gain)))?;
        if let RSome(why) = &self.status.output_problem
            && !std::mem::replace(&mut self.has_warned_of_output, true)
        {
            self.host.warn(format!("somebody is speaking, but you cannot hear them: {why}"));
        }
        Ok(())
    }

    fn play_sounds(&mut self) -> Result<()> {
        let listener = self.sounds.listener()?;
        for sound in self.sounds.take_sounds()? {
            let attenuation = spatial::attenuation(self.grid, &listener, sound.position);
            let gain = sound.volume * self.status.sounds_volume * attenuation;
            let gains = spatial::pan(&listener, sound.position).map(|ear| ear * gain);
            if gain > 0.0
                && self.has_output()
                && let Some(command) =
                    self.clips.play(&self.host, self.nodes.devices, sound, gains)?
            {
                self.audio.mix(command)?;
            }
        }
        Ok(())
    }

    fn poll_devices(&mut self) -> Result<()> {
        for command in self.clips.poll(&self.host) {
            self.audio.mix(command)?;
        }
        for event in self.audio.take_events()? {
            self.handle_audio_event(event)?;
            self.refresh_soon();
        }
        Ok(())
    }

    fn handle_audio_event(&mut self, event: AudioEvent) -> Result<()> {
        match event {
            AudioEvent::OutputProblem(problem) => {
                self.has_warned_of_output &= problem.is_some();
                self.status.output_problem = problem.map(RString::from).into();
            }
            AudioEvent::Devices(found) => {
                for reply in self.device_replies.drain(..) {
                    reply.send(found.clone().map(drop));
                }
                self.status.devices = found.unwrap_or_default().into();
            }
            // A browser's events may come after the microphone has been turned off.
            _ if self.status.microphone == Microphone::Off => {}
            AudioEvent::MicrophoneOpened => {
                self.status.microphone = Microphone::On;
                for reply in self.microphone_replies.drain(..) {
                    reply.send(Ok(()));
                }
            }
            AudioEvent::MicrophoneFailed(why) => {
                if self.microphone_replies.is_empty() {
                    self.host.warn(format!("your microphone is off: {why}"));
                }
                self.close_microphone(&format!("the microphone cannot be used: {why}"))?;
            }
            AudioEvent::Captured(frame) => self.transmit(frame)?,
        }
        Ok(())
    }

    fn transmit(&mut self, mut frame: CapturedFrame) -> Result<()> {
        self.peak_level = self.peak_level.max(1.0 + frame.level / METER_RANGE);
        if self.status.is_paused {
            frame.opus = None;
        }
        for message in self.transmitter.handle_frame(self.host.now(), frame, &self.speakers) {
            let bytes = madake_kit::encoded(&message);
            self.channels.send(
                self.voice_channels.own(),
                Delivery::Unreliable,
                bytes.as_slice().into(),
            )?;
        }
        Ok(())
    }

    /// `why` is the answer to any request that waits for the microphone to open.
    fn close_microphone(&mut self, why: &str) -> Result<()> {
        for reply in self.microphone_replies.drain(..) {
            reply.send(Err(why.into()));
        }
        self.status.microphone = Microphone::Off;
        self.peak_level = 0.0;
        self.transmitter.stop();
        self.host.wake(self.nodes.follow);
        self.host.wake(self.nodes.refresh);
        self.audio.stop_microphone()
    }

    fn refresh_soon(&mut self) {
        if self.next_refresh.is_none() {
            self.host.wake(self.nodes.refresh);
        }
    }

    fn refresh_status(&mut self) -> Result<()> {
        let now = self.host.now();
        let me = self.transmitter.is_speaking(now).then_some(self.me);
        self.status.speaking = self.speakers.speaking(now).chain(me).collect();
        self.status.speaking.sort();
        self.status.level =
            (std::mem::take(&mut self.peak_level).min(1.0) * METER_STEPS).round() / METER_STEPS;
        if self.status != self.published {
            self.published = self.status.clone();
            self.host.wake(self.nodes.changed);
        }
        let is_active =
            !self.status.speaking.is_empty() || self.status.microphone != Microphone::Off;
        self.next_refresh = is_active.then_some(now + STATUS_INTERVAL);
        self.host.wake_at(self.nodes.refresh, self.next_refresh);
        Ok(())
    }
}

impl VoiceProvider for VoiceModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.nodes.changed)
    }

    fn status(&mut self) -> Result<VoiceStatus> {
        Ok(self.status.clone())
    }

    fn set_microphone(&mut self, is_on: bool, done: Reply<()>) -> Result<()> {
        if !is_on {
            done.send(self.close_microphone("the microphone has been turned off again"));
            return Ok(());
        }
        if self.muted.contains(&self.me) {
            return Err(MUTED.into());
        }
        match self.status.microphone {
            Microphone::On => done.send(Ok(())),
            Microphone::Opening => self.microphone_replies.push(done),
            Microphone::Off => {
                self.audio.start_microphone(&self.status.input)?;
                self.status.microphone = Microphone::Opening;
                self.microphone_replies.push(done);
                self.host.wake(self.nodes.follow);
                self.refresh_soon();
            }
        }
        Ok(())
    }

    fn set_paused(&mut self, is_paused: bool) -> Result<()> {
        self.status.is_paused = is_paused;
        self.host.wake(self.nodes.refresh);
        Ok(())
    }

    fn set_volume(&mut self, peer: ROption<PeerId>, volume: f32) -> Result<()> {
        if !(0.0..=MAX_VOLUME).contains(&volume) {
            return Err(format!("a volume is from 0 to {MAX_VOLUME}, and 1 is the usual").into());
        }
        if let RSome(peer) = peer {
            self.status.volumes.retain(|entry| entry.peer != peer);
            self.status.volumes.push(PeerVolume { peer, volume });
        } else {
            self.status.sounds_volume = volume;
        }
        self.host.wake(self.nodes.refresh);
        Ok(())
    }

    fn choose_device(&mut self, kind: DeviceKind, id: RStr<'_>) -> Result<()> {
        match kind {
            DeviceKind::Input => self.status.input = id.into(),
            DeviceKind::Output => {
                self.status.output = id.into();
                self.open_output()?;
            }
        }
        self.host.wake(self.nodes.refresh);
        if self.status.microphone == Microphone::Off {
            return Ok(());
        }
        self.audio.start_microphone(&self.status.input)
    }

    fn find_devices(&mut self, done: Reply<()>) -> Result<()> {
        self.device_replies.push(done);
        self.audio.find_devices()
    }
}

impl Drop for VoiceModule {
    fn drop(&mut self) {
        // A page outlives its participant, and must not go on recording.
        let _ = self.audio.stop_microphone();
    }
}

madake_module::export_module!(VoiceModule);
