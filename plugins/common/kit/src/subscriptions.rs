use madake_module::Result;
use madake_world::channels::{ChannelId, Channels};
use std::collections::BTreeSet;

/// The channels that one consumer takes.
#[derive(Default)]
pub struct Subscriptions(BTreeSet<ChannelId>);

impl Subscriptions {
    /// Takes these and no others.
    pub fn set(&mut self, channels: &Channels, wanted: BTreeSet<ChannelId>) -> Result<()> {
        let mut changed = self.0.symmetric_difference(&wanted);
        changed.try_for_each(|channel| channels.subscribe(*channel, wanted.contains(channel)))?;
        self.0 = wanted;
        Ok(())
    }

    /// In order.
    pub fn iter(&self) -> impl Iterator<Item = ChannelId> {
        self.0.iter().copied()
    }
}
