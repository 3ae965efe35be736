//! The service `sounds/1`: where the participants are, and which sounds the objects play.

use crate::bundles::{Digest, Files};
use crate::{PeerId, environment::Posture};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{NodeId, interface};

/// A sound that an object has asked to have played.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Sound {
    /// The digest of the bundle that holds the WAV file.
    pub bundle: Digest,
    /// The bundle's files.
    pub files: Files,
    /// The file's path among `files`.
    pub path: RString,
    /// Where in the world it comes from.
    pub position: [f64; 3],
    /// From 0 to 1.
    pub volume: f32,
}

interface! {
    /// The sources of sound in the world, and their listener.
    pub struct Sounds = "sounds/1";
    pub trait SoundsProvider {
        /// Returns the callback that runs when objects have played sounds.
        fn node(&mut self) -> Result<NodeId>;
        /// Hands over the sounds that have been played since the last call.
        fn take_sounds(&mut self) -> Result<RVec<Sound>>;
        /// Returns the local user's posture, whether or not they have an avatar.
        fn listener(&mut self) -> Result<Posture>;
        /// Returns the present posture of a peer's avatar, with no pointer, if they have one in range.
        fn posture_of(&mut self, peer: PeerId) -> Result<ROption<Posture>>;
    }
}
