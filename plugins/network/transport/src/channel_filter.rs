//! The summary of subscriptions that a participant sends to its neighbours, to prune what they forward.

use madake_world::transport::ChannelId;
use serde::{Deserialize, Serialize};

/// The most channels that a filter lists one by one, so that the filter fits in a packet.
const MAX_LISTED: usize = 64;
/// The bits in a bitmap filter. Nearby cells have channel ids that differ modulo this number.
const BITMAP_BITS: u64 = ChannelId::FIRST_OF_CELLS.0;

/// The channels that a participant, or anybody whom it forwards for, has subscribed to. A filter
/// may include a channel that nobody wants, and never leaves out a wanted one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChannelFilter {
    /// Exactly these channels, in ascending order.
    List(Vec<ChannelId>),
    /// One bit for each channel id modulo 4,096, used when there are too many channels to list.
    Bitmap(Vec<u8>),
    /// Every channel. This also stands for subscriptions that are not known yet.
    All,
}

/// The byte index and the mask of a channel's bit in a bitmap filter.
fn bitmap_position(channel: ChannelId) -> (usize, u8) {
    ((channel.0 % BITMAP_BITS / 8) as usize, 1 << (channel.0 % 8))
}

impl ChannelFilter {
    /// The filter that includes no channel.
    pub const NONE: Self = Self::List(Vec::new());

    /// The filter for `channels`: a list if they are few, and otherwise a bitmap.
    pub fn of<'a>(channels: impl IntoIterator<Item = &'a ChannelId>) -> Self {
        let mut channels: Vec<_> = channels.into_iter().copied().collect();
        channels.sort_unstable();
        channels.dedup();
        if channels.len() <= MAX_LISTED {
            return Self::List(channels);
        }
        Self::bitmap_of(&[&Self::List(channels)])
    }

    /// The filter that includes every channel of `self` and of `other`.
    pub fn union(self, other: &Self) -> Self {
        match (&self, other) {
            (Self::List(ours), Self::List(theirs)) => Self::of(ours.iter().chain(theirs)),
            (Self::All, _) | (_, Self::All) => Self::All,
            _ => Self::bitmap_of(&[&self, other]),
        }
    }

    /// Whether the datagrams of `channel` pass the filter.
    pub fn includes(&self, channel: ChannelId) -> bool {
        match self {
            Self::List(channels) => channels.binary_search(&channel).is_ok(),
            Self::Bitmap(bitmap) => {
                let (index, mask) = bitmap_position(channel);
                bitmap.get(index).is_some_and(|byte| byte & mask != 0)
            }
            Self::All => true,
        }
    }

    /// The union of `filters`, as a bitmap.
    fn bitmap_of(filters: &[&Self]) -> Self {
        let mut bitmap = vec![0; BITMAP_BITS as usize / 8];
        for filter in filters {
            match filter {
                Self::List(channels) => {
                    for channel in channels {
                        let (index, mask) = bitmap_position(*channel);
                        bitmap[index] |= mask;
                    }
                }
                Self::Bitmap(other) => {
                    for (byte, other_byte) in bitmap.iter_mut().zip(other) {
                        *byte |= other_byte;
                    }
                }
                Self::All => bitmap.fill(u8::MAX),
            }
        }
        Self::Bitmap(bitmap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_world::cells::Cell;

    #[test]
    fn a_bitmap_of_many_cells_excludes_the_cells_beside_them() {
        let column = |x| Vec::from_iter((0..32).map(|z| ChannelId::directory(Cell::at([x, z]))));
        let mut filter = ChannelFilter::NONE;
        for x in 0..4 {
            filter = filter.union(&ChannelFilter::of(&column(x)));
        }
        assert!(matches!(filter, ChannelFilter::Bitmap(_)));
        for x in 0..32 {
            assert!(column(x).iter().all(|channel| filter.includes(*channel) == (x < 4)));
        }
    }
}
