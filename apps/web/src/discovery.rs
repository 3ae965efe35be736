//! Asks the other participants for their gateways, so that the page has somewhere to go if its own goes. It
//! also learns from them when the session has gained a relay.

use crate::gateway_list::GatewayList;
use madake_gateway::{DiscoveryMessage, RelayAnnouncement};
use madake_module::{Host, NodeId, Place, Result, Time};
use madake_world::channels::{ChannelId, Channels, Delivery, Event};
use madake_world::{Batch, PeerId};
use std::{cell::RefCell, collections::BTreeSet, rc::Rc, time::Duration};

/// Nobody more is asked while this many present peers have offered a gateway.
const ENOUGH_GATEWAYS: usize = 4;
/// Past this many, the offers of absent peers are forgotten. They are kept until then, because it may be
/// the page that is cut off.
const MAX_OFFERS: usize = 24;
/// Other browsers do not answer, so this many peers are asked at a time.
const PEERS_PER_ROUND: usize = 16;
const ROUND_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct GatewayDiscovery {
    host: Host<Self>,
    channels: Channels,
    gateways: Rc<RefCell<GatewayList>>,
    asked: BTreeSet<PeerId>,
    ask: NodeId,
    next_round: Time,
}

impl GatewayDiscovery {
    pub(crate) fn start(host: Host<Self>, gateways: Rc<RefCell<GatewayList>>) -> Result<Self> {
        let channels: Channels = host.service()?;
        channels.subscribe(ChannelId::GATEWAYS, true)?;
        channels.subscribe(ChannelId::RELAY, true)?;
        host.add_callback("offers", Place::After(channels.node()?), Self::receive_offers)?;
        let ask = host.add_callback("ask", Place::Root, Self::ask_peers)?;
        Ok(Self { next_round: host.now(), host, channels, gateways, asked: BTreeSet::new(), ask })
    }

    fn receive_offers(&mut self) -> Result<()> {
        for event in self.channels.events()? {
            if let Event::PeerLeft(peer, _) = event {
                self.asked.remove(&peer.id);
            }
            self.host.wake_at(self.ask, Some(self.next_round));
        }
        let mut arrived = Batch::default();
        self.channels.receive(ChannelId::RELAY, &mut arrived)?;
        for (_, message) in arrived.iter() {
            if let Ok(RelayAnnouncement { url }) = postcard::from_bytes(message) {
                self.gateways.borrow_mut().follow(&url);
            }
        }
        arrived.clear();
        self.channels.receive(ChannelId::GATEWAYS, &mut arrived)?;
        for (envelope, message) in
            arrived.iter().filter(|(envelope, _)| self.asked.contains(&envelope.from))
        {
            let mut gateways = self.gateways.borrow_mut();
            if let Ok(DiscoveryMessage::Offer(authority)) = postcard::from_bytes(message)
                && let Some(url) = gateways.gateway_at(&authority)
            {
                let offered = &mut gateways.offered;
                if offered.len() >= MAX_OFFERS {
                    offered.retain(|peer, _| self.asked.contains(peer));
                }
                offered.insert(envelope.from, url);
            }
        }
        Ok(())
    }

    fn ask_peers(&mut self) -> Result<()> {
        let peers = self.channels.peers()?;
        let gateways = self.gateways.borrow();
        if gateways.live_link.is_relayed
            || peers.iter().filter(|peer| gateways.offered.contains_key(&peer.id)).count()
                >= ENOUGH_GATEWAYS
        {
            return Ok(());
        }
        let request = madake_kit::encoded(&DiscoveryMessage::Request);
        for peer in peers.iter().filter(|peer| self.asked.insert(peer.id)).take(PEERS_PER_ROUND) {
            self.channels.send(
                ChannelId::GATEWAYS,
                Delivery::ReliableTo(peer.id),
                request.as_slice().into(),
            )?;
            self.next_round = self.host.now() + ROUND_INTERVAL;
            self.host.wake_at(self.ask, Some(self.next_round));
        }
        Ok(())
    }
}
