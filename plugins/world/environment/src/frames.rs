//! Holds objects' frames until each peer's connection has room for them, and drops those that a later frame
//! has made needless. So a slow peer gets the newest frame, and delays nobody else.

use madake_module::Result;
use madake_object::FrameKind;
use madake_world::channels::{ChannelId, Channels, Delivery};
use madake_world::{PeerId, directory::ObjectId};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

/// A frame is sent while no more than this many of its size are unacknowledged.
const FRAMES_IN_FLIGHT: usize = 2;
/// A small frame is sent while no more than this many bytes are unacknowledged.
const MIN_WINDOW: usize = 8 << 10;

#[derive(Clone)]
pub(crate) struct Frame {
    pub(crate) object: ObjectId,
    pub(crate) kind: FrameKind,
    pub(crate) channel: ChannelId,
    /// The object's header and its bytes.
    pub(crate) message: Rc<[u8]>,
}

/// For each peer, at most a key frame and then a delta frame of each object.
#[derive(Default)]
pub(crate) struct FrameQueues(BTreeMap<PeerId, VecDeque<Frame>>);

impl FrameQueues {
    /// A frame takes the place of the one that it replaces, so that no object's frames starve another's.
    pub(crate) fn push(&mut self, peer: PeerId, frame: Frame) {
        let queue = self.0.entry(peer).or_default();
        let is_replaced = |old: &Frame| {
            old.object == frame.object
                && (frame.kind == FrameKind::Key || old.kind == FrameKind::Delta)
        };
        let place = queue.iter().position(is_replaced).unwrap_or(queue.len());
        queue.retain(|old| !is_replaced(old));
        queue.insert(place, frame);
    }

    pub(crate) fn forget(&mut self, peer: PeerId) {
        self.0.remove(&peer);
    }

    /// Sends the frames for which there is room. Call this again after the channels' node has run.
    pub(crate) fn send_due(&mut self, channels: &Channels) -> Result<()> {
        for (&peer, queue) in &mut self.0 {
            while let Some(Frame { channel, message, .. }) = queue.front()
                && channels.backlog(*channel, peer)?
                    <= MIN_WINDOW.max(FRAMES_IN_FLIGHT * message.len())
            {
                channels.send(*channel, Delivery::ReliableTo(peer), message[..].into())?;
                queue.pop_front();
            }
        }
        self.0.retain(|_, queue| !queue.is_empty());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use FrameKind::{Delta, Key};

    #[test]
    fn a_delta_replaces_a_delta_and_a_key_replaces_both_each_in_its_place() {
        let mut queues = FrameQueues::default();
        let mut after = |frames: &[(u64, FrameKind, u8)]| {
            for &(object, kind, number) in frames {
                let channel = ChannelId::FIRST_FREE;
                queues.push(
                    PeerId(1),
                    Frame { object: ObjectId(object), kind, channel, message: [number].into() },
                );
            }
            Vec::from_iter(queues.0[&PeerId(1)].iter().map(|frame| frame.message[0]))
        };
        assert_eq!(after(&[(1, Key, 1), (1, Delta, 2), (2, Delta, 3), (1, Delta, 4)]), [1, 4, 3]);
        assert_eq!(after(&[(1, Key, 5), (1, Delta, 6)]), [5, 3, 6]);
    }
}
