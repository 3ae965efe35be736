//! Which channels of voice a participant listens to. In a world with cells, they follow the user.

use madake_module::Result;
use madake_world::cells::{Cell, Grid};
use madake_world::channels::{ChannelId, Channels};
use std::collections::BTreeSet;

pub(crate) struct VoiceChannels {
    /// The cell that the user speaks in.
    cell: Cell,
    pub(crate) subscribed: BTreeSet<ChannelId>,
}

impl VoiceChannels {
    pub(crate) fn new() -> Self {
        Self { cell: Cell::WHOLE, subscribed: BTreeSet::new() }
    }

    /// The channel to send on.
    pub(crate) fn own(&self) -> ChannelId {
        ChannelId::voice(self.cell)
    }

    /// Subscribes to the cells around `focus` if `is_listening`, and to nothing else.
    pub(crate) fn update(
        &mut self,
        channels: &Channels,
        grid: Option<Grid>,
        focus: [f64; 3],
        is_listening: bool,
    ) -> Result<()> {
        self.cell = grid.map_or(Cell::WHOLE, |grid| grid.cell_at(focus));
        let wanted = BTreeSet::from_iter(
            self.cell.neighbourhood().filter(|_| is_listening).map(ChannelId::voice),
        );
        for channel in wanted.symmetric_difference(&self.subscribed) {
            channels.subscribe(*channel, wanted.contains(channel))?;
        }
        self.subscribed = wanted;
        Ok(())
    }
}
