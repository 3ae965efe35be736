//! The service `page-audio/1`: the sound devices of a browser, through `apps/web/page/audio.js`.

use abi_stable::StableAbi;
use madake_module::abi::{RString, RVec};
use madake_module::{NodeId, interface};

/// A request to the page's script, or an event from it.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct AudioMessage {
    /// What is asked for, or what has happened.
    pub kind: RString,
    /// A device's id, a reason or a list in JSON, if the kind has one.
    pub text: RString,
    /// A mixer's command or a captured frame in postcard, if the kind has one.
    pub bytes: RVec<u8>,
}

interface! {
    /// Exchanges messages with the script that plays and records.
    pub struct PageAudio = "page-audio/1";
    pub trait PageAudioProvider {
        /// Passes a request on.
        fn send(&mut self, request: AudioMessage) -> Result<()>;
        /// Takes the events that have come. `reader` is woken when there are more.
        fn take_events(&mut self, reader: NodeId) -> Result<RVec<AudioMessage>>;
    }
}
