use madake_world::{transport::ChannelId, udp::Address};
use std::net::{Ipv4Addr, SocketAddr};

/// One port for all sessions, so that one firewall rule serves.
const PORT: u16 = 23253;
/// 239.192.0.0/14, the scope for use within an organisation (RFC 2365).
const SCOPE: Ipv4Addr = Ipv4Addr::new(239, 192, 0, 0);
const SCOPE_SIZE: u32 = 1 << 18;
/// Switches and network cards track only so many groups. A world with cells has 4,096 more.
const POOL_SIZE: u32 = 16;

/// A session's groups. Two sessions may draw the same pool; neither can open the other's datagrams.
#[derive(Clone, Copy)]
pub struct GroupPool {
    first: u32,
}

impl GroupPool {
    /// That of the session with this id.
    pub fn of(environment: [u8; 16]) -> Self {
        let drawn = u128::from_be_bytes(environment) as u32 % SCOPE_SIZE;
        Self { first: drawn - drawn % POOL_SIZE }
    }

    /// The one that carries a channel.
    pub fn group(self, channel: ChannelId) -> Address {
        let slot = match channel.cell() {
            None => (channel.0 % u64::from(POOL_SIZE)) as u32,
            Some(_) => POOL_SIZE + (channel.0 % ChannelId::FIRST_OF_CELLS.0) as u32,
        };
        let ip = Ipv4Addr::from_bits(SCOPE.to_bits() + (self.first + slot) % SCOPE_SIZE);
        SocketAddr::from((ip, PORT)).into()
    }

    /// Those that are not for cells, in order.
    pub fn groups(self) -> impl Iterator<Item = Address> {
        (0..POOL_SIZE).map(move |slot| self.group(ChannelId(slot.into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_group_is_in_the_organisation_local_scope() {
        let group = |environment, channel| {
            GroupPool::of(environment).group(ChannelId(channel)).ip().to_string()
        };
        assert_eq!(group([0; 16], 16), "239.192.0.0");
        assert_eq!(group([255; 16], 4095), "239.195.255.255");
        assert_eq!(group([255; 16], u64::MAX), "239.192.15.255");
    }

    #[test]
    fn groups_are_as_released() {
        let pool = GroupPool::of(std::array::from_fn(|nth| nth as u8));
        let groups =
            [1, 4096 + 300].map(|it| SocketAddr::from(pool.group(ChannelId(it))).to_string());
        assert_eq!(groups, ["239.193.14.1:23253", "239.193.15.60:23253"]);
    }
}
