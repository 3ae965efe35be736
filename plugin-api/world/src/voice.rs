//! The service `voice/1`: the user's microphone, and what they hear of the others.

use crate::PeerId;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RStr, RString, RVec};
use madake_module::{NodeId, Reply, interface};
use serde::{Deserialize, Serialize};

/// The greatest volume. 1 leaves a sound as it is.
pub const MAX_VOLUME: f32 = 4.0;
/// The id that stands for the system's own choice of a device.
pub const DEFAULT_DEVICE: &str = "default";

/// Which way sound goes through a device.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, StableAbi)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    /// A microphone.
    Input,
    /// Speakers or headphones.
    Output,
}

/// A sound device of this machine.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, StableAbi)]
pub struct Device {
    /// Whether it records or plays.
    pub kind: DeviceKind,
    /// The text by which it is chosen.
    pub id: RString,
    /// What the system calls it, for the user.
    pub name: RString,
}

/// Whether the microphone is in use.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
pub enum Microphone {
    /// The device is closed.
    #[default]
    Off,
    /// The device is being opened. A browser may be asking the user.
    Opening,
    /// The device is open.
    On,
}

/// How loud the user has made one other participant.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct PeerVolume {
    /// Whose voice it is.
    pub peer: PeerId,
    /// From 0 to [`MAX_VOLUME`].
    pub volume: f32,
}

/// All that a user interface shows of voice.
#[repr(C)]
#[derive(Clone, Debug, Default, PartialEq, StableAbi)]
pub struct VoiceStatus {
    /// Whether the microphone is in use.
    pub microphone: Microphone,
    /// Whether nothing is sent even while the microphone is on, as between two pushes to talk.
    pub is_paused: bool,
    /// What the microphone hears, from 0 to 1, for a level meter.
    pub level: f32,
    /// Who is speaking, the local participant included, in the order of their ids.
    pub speaking: RVec<PeerId>,
    /// The volumes that the user has set for other participants.
    pub volumes: RVec<PeerVolume>,
    /// The volume of objects' sounds.
    pub sounds_volume: f32,
    /// The id of the chosen microphone.
    pub input: RString,
    /// The id of the chosen speakers.
    pub output: RString,
    /// What the last [`find_devices`](VoiceProvider::find_devices) found.
    pub devices: RVec<Device>,
    /// Why nothing can be heard, if the last attempt to play has failed.
    pub output_problem: ROption<RString>,
}

impl VoiceStatus {
    /// The volume at which the user hears `peer`.
    pub fn volume_of(&self, peer: PeerId) -> f32 {
        self.volumes.iter().find(|entry| entry.peer == peer).map_or(1.0, |entry| entry.volume)
    }
}

interface! {
    /// Carries the participants' voices, and plays them with the objects' sounds.
    pub struct Voice = "voice/1";
    pub trait VoiceProvider {
        /// Returns the callback that runs when the status has changed.
        fn node(&mut self) -> Result<NodeId>;
        /// Returns the present status.
        fn status(&mut self) -> Result<VoiceStatus>;
        /// Turns the microphone on or off. Call this only at the local user's request. The reply comes
        /// once the device is open. Fails if the owner has muted the user.
        fn set_microphone(&mut self, is_on: bool, done: Reply<()>) -> Result<()>;
        /// Stops sending without closing the microphone, or goes on.
        fn set_paused(&mut self, is_paused: bool) -> Result<()>;
        /// Sets the volume of a peer's voice, or with none of objects' sounds, from 0 to [`MAX_VOLUME`].
        fn set_volume(&mut self, peer: ROption<PeerId>, volume: f32) -> Result<()>;
        /// Chooses a device, as the settings `voice.input` and `voice.output` do.
        fn choose_device(&mut self, kind: DeviceKind, id: RStr<'_>) -> Result<()>;
        /// Brings the status's list of devices up to date.
        fn find_devices(&mut self, done: Reply<()>) -> Result<()>;
    }
}
