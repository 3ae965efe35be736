//! What the standard modules and the command line share. No third party sees it, so it may change.

mod impairment;
mod lag;
mod lengths;
mod names;
mod placement;
mod rulers;
mod sizes;
mod stereo;
mod stopwatch;
mod subscriptions;

pub use impairment::Impairment;
pub use lag::LagChoice;
pub use lengths::{Length, Unit, length};
pub use names::number_namesakes;
pub use placement::{Conventions, ModelConfig, has_own_conventions};
pub use rulers::{NoLength, RulerEnd, ruler_length};
pub use sizes::{describe_model, describe_size, follows_example, has_known_unit, is_plausible};
pub use stereo::Stereo;
pub use stopwatch::{Stopwatch, StopwatchProvider, Timing};
pub use subscriptions::Subscriptions;

use madake_module::{Reply, abi::RString};
use serde::Serialize;

/// What a relay's address starts with.
pub const RELAY_PREFIX: &str = "tcp/";
/// Of a session.
pub const MAX_RELAYS: usize = 64;

/// Appends a value as it goes on the wire.
pub fn encode(value: &impl Serialize, onto: &mut Vec<u8>) {
    postcard::to_io(value, onto).expect("our types serialise, and a vector takes any length");
}

/// A value as it goes on the wire.
pub fn encoded(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes);
    bytes
}

/// A command's arguments, and its reply back. For `--help` and wrong usage, it prints and replies.
pub fn parse_command<T: clap::Parser>(
    words: &[RString],
    done: Reply<u8>,
) -> Option<(T, Reply<u8>)> {
    match T::try_parse_from(words.iter().map(RString::as_str)) {
        Ok(arguments) => Some((arguments, done)),
        Err(usage) => {
            done.send(usage.print().map(|()| usage.exit_code() as u8).map_err(Into::into));
            None
        }
    }
}

/// One channel of an sRGB colour, in linear light.
pub fn to_linear(srgb: f32) -> f32 {
    if srgb <= 0.04045 { srgb / 12.92 } else { ((srgb + 0.055) / 1.055).powf(2.4) }
}
