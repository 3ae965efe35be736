//! Keeps a module's channel subscriptions equal to a wanted set.

use madake_module::Result;
use madake_world::channels::{ChannelId, Channels};
use std::collections::BTreeSet;

/// The channels that one module subscribes to.
#[derive(Default)]
pub struct Subscriptions(BTreeSet<ChannelId>);

impl Subscriptions {
    /// Subscribes to exactly the channels in `wanted`, changing only those that differ.
    pub fn set(&mut self, channels: &Channels, wanted: BTreeSet<ChannelId>) -> Result<()> {
        for channel in self.0.symmetric_difference(&wanted) {
            channels.subscribe(*channel, wanted.contains(channel))?;
        }
        self.0 = wanted;
        Ok(())
    }

    /// The subscribed channels, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = ChannelId> {
        self.0.iter().copied()
    }
}
