//! Coalesces frames into as few datagrams as will hold them, and seals the datagrams.

use crate::seal::SenderKey;
use crate::wire::{Flow, Frame, Header, MAX_FRAME_BYTES, Salt, VERSION};
use madake_crypto::SessionSecret;
use madake_module::Time;
use madake_world::Batch;
use madake_world::transport::{ChannelId, Destination};
use std::collections::BTreeMap;

pub(crate) struct Packer {
    open: BTreeMap<Flow, OpenDatagram>,
    /// Frame buffers of earlier turns, kept for reuse.
    spare: Vec<Vec<u8>>,
    sealer: Sealer,
}

/// The frames of a datagram that still has room.
struct OpenDatagram {
    frames: Vec<u8>,
    /// The time in the datagram's last `Timestamp` frame.
    stamp: Option<Time>,
}

/// Numbers and encrypts finished datagrams.
struct Sealer {
    salt: Salt,
    /// Our key under the newest session key. `None` while we know of a newer one than we have.
    key: Option<SenderKey>,
    /// Our key under the session's first key, which the access channel keeps for good.
    access_key: SenderKey,
    counter: u64,
    datagram: Vec<u8>,
    sealed: Batch<Destination>,
}

impl Sealer {
    fn seal(&mut self, flow: Flow, frames: &[u8]) {
        let key = if flow.channel == ChannelId::ACCESS {
            Some(&self.access_key)
        } else {
            self.key.as_ref()
        };
        let Some(key) = key else { return };
        let header = Header { version: VERSION, salt: self.salt, flow, counter: self.counter };
        self.counter += 1;
        key.seal(&header, frames, &mut self.datagram);
        self.sealed.push(flow.destination(), &self.datagram);
    }
}

impl Packer {
    /// `secret` is that of the session's first key.
    pub(crate) fn new(salt: Salt, secret: &SessionSecret) -> Self {
        let sealer = Sealer {
            salt,
            key: Some(SenderKey::new(secret, salt)),
            access_key: SenderKey::new(secret, salt),
            counter: 0,
            datagram: Vec::new(),
            sealed: Batch::default(),
        };
        Self { open: BTreeMap::new(), spare: Vec::new(), sealer }
    }

    /// With no secret, only the access channel's datagrams are sent.
    pub(crate) fn set_secret(&mut self, secret: Option<&SessionSecret>) {
        self.sealer.key = secret.map(|secret| SenderKey::new(secret, self.sealer.salt));
    }

    /// Adds a frame that was first sent at `stamp`, with a `Timestamp` frame before it if needed.
    pub(crate) fn push(&mut self, flow: Flow, stamp: Time, frame: Frame) {
        let blank = || OpenDatagram { frames: self.spare.pop().unwrap_or_default(), stamp: None };
        let open = self.open.entry(flow).or_insert_with(blank);
        let write = |open: &mut OpenDatagram| {
            if open.stamp.replace(stamp) != Some(stamp) {
                Frame::Timestamp(stamp).encode(&mut open.frames);
            }
            frame.encode(&mut open.frames);
        };
        let before = open.frames.len();
        write(open);
        if open.frames.len() > MAX_FRAME_BYTES {
            self.sealer.seal(flow, &open.frames[..before]);
            open.frames.clear();
            open.stamp = None;
            write(open);
        }
    }

    /// Seals the open datagrams, the presence channel's first, and appends all to `into`.
    pub(crate) fn finish(&mut self, into: &mut Batch<Destination>) {
        while let Some((flow, OpenDatagram { mut frames, .. })) = self.open.pop_first() {
            self.sealer.seal(flow, &frames);
            frames.clear();
            self.spare.push(frames);
        }
        into.append(&mut self.sealer.sealed);
    }
}
