//! A machine behind a router of its own.

use super::{User, systems::Lan};

/// A home network of one machine, whose router is a machine of an outer network.
pub(crate) struct HomeNetwork {
    pub(crate) lan: Lan,
    pub(crate) router: User,
    pub(crate) subnet: String,
}

impl HomeNetwork {
    pub(crate) fn behind(outer: &Lan, router: usize, label: &str) -> Self {
        let lan = Lan::of(1, label);
        let subnet = format!("10.78.{router}");
        let inside = &lan.names[0];
        let router = outer.user(router);
        router.shell(&format!(
            "ip link add inside type veth peer name uplink netns {inside}
            ip address add {subnet}.1/24 dev inside; ip link set inside up
            echo 1 > /proc/sys/net/ipv4/ip_forward"
        ));
        lan.user(0).shell(&format!(
            "ip link delete cable; ip address add {subnet}.2/24 dev uplink; ip link set uplink up
            ip route add default via {subnet}.1"
        ));
        Self { lan, router, subnet }
    }

    /// Adds symmetric NAT, the strictest kind: a new port for each destination, and no unsolicited
    /// packet gets in.
    pub(crate) fn with_nat(self) -> Self {
        self.router.shell(
            "nft 'add table ip nat
            add chain ip nat out { type nat hook postrouting priority srcnat; }
            add chain ip nat in { type nat hook prerouting priority dstnat; }
            add rule ip nat out oifname cable masquerade fully-random'",
        );
        self
    }

    pub(crate) fn user(&self) -> User {
        self.lan.user(0)
    }
}
