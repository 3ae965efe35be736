//! What a sound device does. Its methods block, and so pace the thread that calls them.

use madake_module::Result;
use madake_sound::{Block, InputBlock};

pub(super) const UNPLUGGED: &str = "the device has been unplugged; plug it in, or choose another";

pub(super) trait InputDevice {
    /// Waits until the next block has been recorded.
    fn read(&mut self) -> Result<InputBlock>;
}

pub(super) trait OutputDevice {
    /// Waits until the device needs the next block.
    fn await_room(&mut self) -> Result<()>;
    fn write(&mut self, block: &Block) -> Result<()>;
}

/// The samples of a block as devices take them: of 16 bits, with the two ears in turn.
pub(super) fn interleaved([left, right]: &Block) -> impl Iterator<Item = i16> {
    let samples = left.iter().zip(right).flat_map(|(left, right)| [left, right]);
    samples.map(|sample| (sample * f32::from(i16::MAX)).round() as i16)
}
