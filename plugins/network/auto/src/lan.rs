//! What passes by multicast between a gateway, which has neighbours in a tree, and its mates.
//!
//! A gateway may forward only what it knows to be a member's and fresh, and only to a network that
//! hears it. So it and its mates send beacons, each echoes the other's, and the mates tag what they
//! send. Where there is no gateway, none of this is sent but a newcomer's first beacons.

use crate::neighbourhood::Roll;
use madake_cbt::{Core, Rank};
use madake_kit::ReplayWindow;
use madake_module::Time;
use madake_transport::{Beginning, Dialect, Key, Outbox, Parcel, Wants, sent_from};
use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) const KIND: u8 = 0xF2;
/// Of these packets. Its version follows the kind in every one, and its letter is not sent.
const DIALECT: Dialect = Dialect { letter: b'l', version: 1 };
/// A reply fits in this, and no beacon is shorter, so replaying one gains an outsider nothing.
const LEAST_BEACON: usize = 72;
const MAX_ECHOES: usize = 20;
const MAX_MATES: usize = 4096;
const INTERVAL: Duration = Duration::from_secs(1);
/// One beacon serves all the mates that turn up within this.
const GATHERING: Duration = Duration::from_millis(10);
/// A newcomer asks so many times whether there is a gateway.
const HAILS: u8 = 3;
const HAIL_INTERVAL: Duration = Duration::from_millis(250);
/// How long an echo proves that a mate is there, and how long it proves that multicast works.
const BELIEF: Duration = Duration::from_secs(10);
const RELIANCE: Duration = Duration::from_millis(2500);
/// After so many echoes in a row, multicast is trusted to replace a parent.
const STEADY: u8 = 3;

#[derive(Serialize, Deserialize)]
struct Packet<'a> {
    version: u8,
    from: PeerId,
    number: u64,
    #[serde(borrow)]
    body: Body<'a>,
}

#[derive(Serialize, Deserialize)]
enum Body<'a> {
    Data(#[serde(borrow)] Parcel<'a>),
    /// With no `about`, it is a reply to a stranger.
    Beacon {
        sent: Time,
        is_gateway: bool,
        echoes: Vec<(PeerId, Time)>,
        about: Option<About>,
    },
    Roll(Roll),
}

/// What a packet from a holder of the key turned out to be.
pub(crate) enum Heard<'a> {
    Parcel {
        sender: PeerId,
        parcel: Parcel<'a>,
        /// Whether a mate has just sent it. If not, it may be delivered, but not forwarded.
        is_proved: bool,
    },
    Roll(PeerId, Roll),
    /// The mates may have changed.
    Beacon,
    /// It is a repeat, or of another version.
    Nothing,
}

/// What a beacon says of its sender.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct About {
    pub(crate) rank: Option<Rank>,
    pub(crate) wants: Wants,
}

struct Mate {
    window: ReplayWindow,
    is_gateway: bool,
    about: About,
    /// When its last beacon was sent, until that has been echoed.
    to_echo: Option<Time>,
    last_echo: Time,
    echoes_in_a_row: u8,
}

pub(crate) struct Lan {
    me: PeerId,
    address: Address,
    key: Key,
    /// For beacons.
    group: Address,
    /// Once it is closed, nothing is sent or believed.
    is_open: bool,
    is_gateway: bool,
    mates: BTreeMap<PeerId, Mate>,
    next_number: u64,
    next_beacon: Option<Time>,
    hails_left: u8,
    scratch: Vec<u8>,
}

impl Lan {
    pub(crate) fn new(beginning: &Beginning, group: Address) -> Self {
        Self {
            me: beginning.me,
            address: beginning.address,
            key: Key::new(&beginning.secret),
            group,
            // Among cells, not to hear somebody says nothing of the network.
            is_open: beginning.address.ip().is_ipv4() && !beginning.has_cells,
            is_gateway: false,
            mates: BTreeMap::new(),
            next_number: 0,
            next_beacon: Some(beginning.now),
            hails_left: HAILS,
            scratch: Vec::new(),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(crate) fn close(&mut self) {
        self.is_open = false;
        self.mates.clear();
    }

    pub(crate) fn has_mates(&self) -> bool {
        !self.mates.is_empty()
    }

    pub(crate) fn wants(&self) -> Wants {
        self.mates.values().map(|mate| &mate.about.wants).fold(Wants::NONE, Wants::with)
    }

    /// The trees that we are in by way of a gateway.
    pub(crate) fn cores(&self, now: Time) -> Vec<Core> {
        self.gateways(now).map(|(_, rank)| rank.core).collect()
    }

    /// Whether another gateway to the same tree makes one of this rank needless.
    pub(crate) fn outranks(&self, now: Time, ours: Rank) -> bool {
        self.gateways(now).any(|(mate, theirs)| {
            mate.echoes_in_a_row >= STEADY && theirs.core == ours.core && theirs > ours
        })
    }

    /// Returns whether that is a change.
    pub(crate) fn set_gateway(&mut self, now: Time, is_gateway: bool) -> bool {
        let is_change = std::mem::replace(&mut self.is_gateway, is_gateway) != is_gateway;
        if is_change && is_gateway {
            self.hails_left = HAILS;
            self.beacon_by(now);
        }
        is_change
    }

    /// Lets the mates hear of a change without waiting.
    pub(crate) fn announce(&mut self, now: Time) {
        if self.has_mates() {
            self.beacon_by(now + GATHERING);
        }
    }

    pub(crate) fn send(&mut self, to: Address, parcel: Parcel, out: &mut Outbox) {
        self.write(to, Body::Data(parcel), 0, out);
    }

    pub(crate) fn call_roll(&mut self, roll: Roll, out: &mut Outbox) {
        self.write(self.group, Body::Roll(roll), 0, out);
    }

    /// None if the packet is of another kind.
    pub(crate) fn receive<'a>(
        &mut self,
        now: Time,
        source: Address,
        packet: &'a [u8],
        out: &mut Outbox,
    ) -> Option<Heard<'a>> {
        let context = sent_from(source);
        let read = self.key.read::<Packet>(KIND, &context, packet);
        let Some(Packet { from, number, body, .. }) =
            read.filter(|it| it.version == DIALECT.version)
        else {
            let version = self.key.read::<u8>(KIND, &context, packet);
            let version = version.filter(|it| *it != DIALECT.version)?;
            out.warnings.push(DIALECT.explain(Dialect { version, ..DIALECT }));
            return Some(Heard::Nothing);
        };
        let is_mate = self.mates.contains_key(&from);
        let is_repeat = self.mates.get_mut(&from).is_some_and(|mate| !mate.window.admit(number));
        Some(match body {
            _ if is_repeat || from == self.me => Heard::Nothing,
            Body::Data(parcel) => Heard::Parcel { sender: from, parcel, is_proved: is_mate },
            Body::Roll(roll) => Heard::Roll(from, roll),
            Body::Beacon { is_gateway, .. }
                if !self.is_open || !(is_gateway || self.is_gateway) =>
            {
                self.mates.remove(&from);
                Heard::Beacon
            }
            Body::Beacon { sent, is_gateway, echoes, about } => {
                let is_ours = |(peer, time): &(PeerId, Time)| {
                    *peer == self.me && *time <= now && now < *time + BELIEF
                };
                let is_echo = echoes.iter().any(is_ours);
                if is_echo && !is_mate {
                    self.enrol(now, from, number);
                }
                match self.mates.get_mut(&from) {
                    Some(mate) => mate.hear(now, sent, is_gateway, is_echo, about),
                    None if about.is_some() => self.beacon(now, vec![(from, sent)], None, out),
                    None => {}
                }
                Heard::Beacon
            }
        })
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        self.next_beacon.filter(|_| self.is_open)
    }

    pub(crate) fn poll(&mut self, now: Time, about: impl FnOnce() -> About, out: &mut Outbox) {
        if !self.is_open || self.next_beacon.take_if(|time| *time <= now).is_none() {
            return;
        }
        let is_of_use = |mate: &Mate| mate.is_gateway || self.is_gateway;
        self.mates.retain(|_, mate| now < mate.last_echo + BELIEF && is_of_use(mate));
        if self.hails_left == 0 && !self.is_gateway && !self.has_mates() {
            return;
        }
        self.hails_left = self.hails_left.saturating_sub(1);
        self.next_beacon = Some(now + if self.hails_left > 0 { HAIL_INTERVAL } else { INTERVAL });
        let echoes =
            self.mates.iter_mut().filter_map(|(peer, it)| Some((*peer, it.to_echo.take()?)));
        let (echoes, about): (Vec<_>, _) = (echoes.collect(), about());
        for some in echoes.chunks(MAX_ECHOES).chain(echoes.is_empty().then_some(&[][..])) {
            self.beacon(now, some.into(), Some(about.clone()), out);
        }
    }

    fn gateways(&self, now: Time) -> impl Iterator<Item = (&Mate, Rank)> {
        let reliable = self.mates.values().filter(move |it| now < it.last_echo + RELIANCE);
        reliable.filter(|mate| mate.is_gateway).filter_map(|mate| Some((mate, mate.about.rank?)))
    }

    fn enrol(&mut self, now: Time, peer: PeerId, number: u64) {
        if self.mates.len() < MAX_MATES {
            let mate = Mate {
                window: ReplayWindow::starting_at(number.saturating_add(1)),
                is_gateway: false,
                about: About { rank: None, wants: Wants::All },
                to_echo: None,
                last_echo: now,
                echoes_in_a_row: 0,
            };
            self.mates.insert(peer, mate);
            self.beacon_by(now + GATHERING);
        }
    }

    fn beacon_by(&mut self, time: Time) {
        self.next_beacon = Some(self.next_beacon.map_or(time, |due| due.min(time)));
    }

    fn beacon(
        &mut self,
        now: Time,
        echoes: Vec<(PeerId, Time)>,
        about: Option<About>,
        out: &mut Outbox,
    ) {
        let beacon = Body::Beacon { sent: now, is_gateway: self.is_gateway, echoes, about };
        self.write(self.group, beacon, LEAST_BEACON, out);
    }

    fn write(&mut self, to: Address, body: Body, least: usize, out: &mut Outbox) {
        let packet =
            Packet { version: DIALECT.version, from: self.me, number: self.next_number, body };
        self.next_number += 1;
        self.key.write(KIND, &sent_from(self.address), &packet, least, &mut self.scratch);
        out.packets.push(to, &self.scratch);
    }
}

impl Mate {
    fn hear(
        &mut self,
        now: Time,
        sent: Time,
        is_gateway: bool,
        is_echo: bool,
        about: Option<About>,
    ) {
        (self.to_echo, self.is_gateway) = (Some(sent), is_gateway);
        if let Some(about) = about {
            self.about = about;
        }
        if is_echo {
            let earlier = if now < self.last_echo + RELIANCE { self.echoes_in_a_row } else { 0 };
            (self.last_echo, self.echoes_in_a_row) = (now, earlier.saturating_add(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_transport::Origins;
    use madake_world::transport::Destination;

    #[test]
    fn packets_are_as_released() {
        let (from, sent) = (PeerId(300), Time::from_nanos(500));
        // Only a tree can make one.
        let rank = postcard::from_bytes(&[2, 1, 3, 4, 5, 6, 7, 8]).unwrap();
        let about = Some(About { rank: Some(rank), wants: Wants::All });
        let bodies = [
            ("data", Body::Data(Origins::new(from).wrap(Destination::Peer(from), b"bytes"))),
            ("beacon", Body::Beacon { sent, is_gateway: true, echoes: vec![(from, sent)], about }),
            ("roll", Body::Roll(Roll { sent, peers: vec![from] })),
        ];
        let packet = |body| Packet { version: DIALECT.version, from, number: 9, body };
        madake_fuzz::pin_serialised("src/lan.pinned", &bodies.map(|(name, it)| (name, packet(it))));
    }
}
