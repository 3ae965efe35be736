//! Changing the session key, and the access channel over which the new key comes.

use super::Endpoint;
use crate::drops::DropReason;
use crate::seal::SenderKey;
use crate::wire::{self, Frame, Header, Salt, VERSION};
use madake_crypto::SessionSecret;
use madake_module::Time;
use madake_world::PeerId;

impl Endpoint {
    /// Seals and opens all later datagrams under `secret`. Peers and streams go on as they were.
    pub(crate) fn set_secret(&mut self, secret: SessionSecret) {
        self.packer.set_secret(Some(&secret));
        self.peer_table.set_secret(secret);
    }

    /// Sends nothing but the access channel's datagrams until [`set_secret`](Self::set_secret).
    pub(crate) fn mute(&mut self) {
        self.packer.set_secret(None);
    }

    /// Drops a peer as if it had said goodbye.
    pub(crate) fn expel(&mut self, now: Time, peer: PeerId) {
        if let Some(remote) = self.peer_table.get_mut(peer) {
            remote.liveness.handle_goodbye(now);
            self.deadline = now;
        }
    }

    pub(crate) fn has_access_messages(&self) -> bool {
        !self.access_inbox.is_empty()
    }

    pub(crate) fn take_access_messages(&mut self) -> Vec<(Salt, Vec<u8>)> {
        std::mem::take(&mut self.access_inbox)
    }

    /// Anyone who has been dismissed can forge such a datagram, so it leaves the peer table alone.
    pub(super) fn handle_access_datagram(
        &mut self,
        header: &Header,
        clear: &[u8],
        sealed: &[u8],
    ) -> Result<(), DropReason> {
        let mut sealed = sealed.to_vec();
        let key = SenderKey::new(&self.first_secret, header.salt);
        let frames = key.open(header, clear, &mut sealed).ok_or(DropReason::DecryptionFailed)?;
        if header.version != VERSION {
            return Err(DropReason::OtherVersion(header.version));
        }
        for frame in wire::frames(frames) {
            if let Frame::Message(bytes) = frame {
                self.access_inbox.push((header.salt, bytes.into()));
            }
        }
        Ok(())
    }
}
