//! Maps a session's channels to IPv4 multicast groups.

use madake_world::{transport::ChannelId, udp::Address};
use std::net::{Ipv4Addr, SocketAddr};

/// The UDP port of every group. All sessions share it, so that one firewall rule serves them all.
const PORT: u16 = 23253;
/// The first address of 239.192.0.0/14, the organisation-local scope (RFC 2365).
const SCOPE_START: Ipv4Addr = Ipv4Addr::new(239, 192, 0, 0);
/// The number of addresses in the scope.
const SCOPE_SIZE: u32 = 1 << 18;
/// The groups in a session's pool, kept few because switches and network cards track only so many.
/// A world with cells also uses the 4,096 groups after its pool.
const POOL_SIZE: u32 = 16;

/// A session's block of multicast groups. Two sessions may collide on one block, which is harmless:
/// neither can decrypt the other's datagrams.
#[derive(Clone, Copy)]
pub struct GroupPool {
    /// The offset of the pool's first group in the scope.
    offset: u32,
}

impl GroupPool {
    /// The pool of the session with this id.
    pub fn of(session_id: [u8; 16]) -> Self {
        let offset = u128::from_be_bytes(session_id) as u32 % SCOPE_SIZE;
        Self { offset: offset - offset % POOL_SIZE }
    }

    /// The group that carries `channel`.
    pub fn group(self, channel: ChannelId) -> Address {
        let slot = match channel.cell() {
            None => (channel.0 % u64::from(POOL_SIZE)) as u32,
            Some(_) => POOL_SIZE + (channel.0 % ChannelId::FIRST_OF_CELLS.0) as u32,
        };
        let ip = Ipv4Addr::from_bits(SCOPE_START.to_bits() + (self.offset + slot) % SCOPE_SIZE);
        SocketAddr::from((ip, PORT)).into()
    }

    /// The pool's 16 groups, in order. The groups of cells are not included.
    pub fn groups(self) -> impl Iterator<Item = Address> {
        (0..POOL_SIZE).map(move |slot| self.group(ChannelId(slot.into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_group_is_in_the_organisation_local_scope() {
        let group = |session_id, channel| {
            GroupPool::of(session_id).group(ChannelId(channel)).ip().to_string()
        };
        assert_eq!(group([0; 16], 16), "239.192.0.0");
        assert_eq!(group([255; 16], 4095), "239.195.255.255");
        assert_eq!(group([255; 16], u64::MAX), "239.192.15.255");
    }

    #[test]
    fn groups_are_as_released() {
        let pool = GroupPool::of(std::array::from_fn(|index| index as u8));
        let groups = [1, 4096 + 300]
            .map(|channel| SocketAddr::from(pool.group(ChannelId(channel))).to_string());
        assert_eq!(groups, ["239.193.14.1:23253", "239.193.15.60:23253"]);
    }
}
