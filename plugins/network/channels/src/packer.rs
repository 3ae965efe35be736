//! Gathers frames into as few datagrams as will hold them, and seals those.

use crate::seal::SenderKey;
use crate::wire::{self, Frame, Header, Lane, MAX_FRAMES, Salt, VERSION};
use madake_module::Time;
use madake_world::{Batch, transport::Destination};
use std::collections::BTreeMap;

pub(crate) struct Packer {
    open: BTreeMap<Lane, Open>,
    sealer: Sealer,
}

#[derive(Default)]
struct Open {
    frames: Vec<u8>,
    stamp: Option<Time>,
}

struct Sealer {
    salt: Salt,
    key: SenderKey,
    counter: u64,
    datagram: Vec<u8>,
    sealed: Batch<Destination>,
}

impl Sealer {
    fn seal(&mut self, lane: Lane, frames: &[u8]) {
        let header = Header { version: VERSION, salt: self.salt, lane, counter: self.counter };
        self.counter += 1;
        self.key.seal(&header, frames, &mut self.datagram);
        self.sealed.push(lane.destination(), &self.datagram);
    }
}

impl Packer {
    pub(crate) fn new(salt: Salt, key: SenderKey) -> Self {
        let (datagram, sealed) = Default::default();
        Self { open: BTreeMap::new(), sealer: Sealer { salt, key, counter: 0, datagram, sealed } }
    }

    /// Adds a frame that was first sent at `stamp`.
    pub(crate) fn push(&mut self, lane: Lane, stamp: Time, frame: Frame) {
        let open = self.open.entry(lane).or_default();
        let write = |open: &mut Open| {
            if open.stamp.replace(stamp) != Some(stamp) {
                wire::encode(&Frame::Stamp(stamp), &mut open.frames);
            }
            wire::encode(&frame, &mut open.frames);
        };
        let before = open.frames.len();
        write(open);
        if open.frames.len() > MAX_FRAMES {
            self.sealer.seal(lane, &open.frames[..before]);
            open.frames.clear();
            open.stamp = None;
            write(open);
        }
    }

    /// Seals what has gathered, presence first, and hands over every datagram.
    pub(crate) fn finish(&mut self, into: &mut Batch<Destination>) {
        // A lane keeps its buffer while it is busy, and gives it up after one idle turn.
        self.open.retain(|lane, open| {
            let is_busy = open.stamp.take().is_some();
            if is_busy {
                self.sealer.seal(*lane, &open.frames);
                open.frames.clear();
            }
            is_busy
        });
        into.append(&mut self.sealer.sealed);
    }
}
