//! Makes this participant a gateway for browsers. It tells the server how to start their transports,
//! and offers itself to browsers that ask, so that they can move here if their own gateway goes.

use crate::browser_site::{Gateway, TransportRequest, TransportSetup};
use crate::{runtime::Runtime, shared::SharedState};
use madake_crypto::SessionSecret;
use madake_gateway::DiscoveryMessage;
use madake_kernel_native::Plan;
use madake_module::{Host, Place, Result};
use madake_signing::Digest;
use madake_world::channels::{ChannelId, Channels, Delivery};
use madake_world::transport::{Carriage, Transport};
use madake_world::{Batch, link::Link};
use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};

/// The settings that name this participant's own port, which a browser's transport must not take.
const PORT_SETTINGS: [&str; 2] = ["udp.port", "udp.preferred_port"];

struct GatewayOffers {
    shared: Arc<SharedState>,
    /// The session's bundle, which a page that has moved here needs in order to load again.
    session: Digest,
    channels: Channels,
    transport: Transport,
    plan: Plan,
    settings: BTreeMap<String, String>,
    /// The session's parameters, with the contacts of the link that this participant opened.
    carriage: Carriage,
    requests: mpsc::Receiver<TransportRequest>,
}

/// `plan` is that of the session's transport.
pub(crate) fn start(runtime: &mut Runtime, plan: Plan) -> anyhow::Result<()> {
    let channels: Channels = runtime.service()?;
    let transport: Transport = runtime.service()?;
    let invitation = runtime.service::<Link>()?.invitation()?;
    let secret = SessionSecret::new(&invitation.digest, invitation.key.into());
    let carriage = Carriage {
        environment: secret.environment(),
        key: secret.transport_key(),
        me: channels.me()?.id,
        contacts: invitation.contacts,
        has_cells: invitation.grid.is_some(),
    };
    let mut settings = runtime.settings.clone();
    settings.retain(|key, _| !PORT_SETTINGS.contains(&key.as_str()));
    let session = Digest(invitation.digest);
    let shared = runtime.shared.clone();
    let slot = runtime.gateway.clone();
    runtime.adopt("gateway", |host: Host<GatewayOffers>| {
        channels.subscribe(ChannelId::GATEWAYS, true)?;
        host.add_callback(
            "offers",
            Place::After(channels.node()?),
            GatewayOffers::answer_browsers,
        )?;
        let setups = host.add_callback("setups", Place::Root, GatewayOffers::answer_server)?;
        let (sender, requests) = mpsc::channel();
        slot.get_or_init(|| Gateway::new(carriage.key, sender, host.waker(setups)).into());
        Ok(GatewayOffers {
            shared,
            session,
            channels,
            transport,
            plan,
            settings,
            carriage,
            requests,
        })
    })?;
    Ok(())
}

impl GatewayOffers {
    fn answer_browsers(&mut self) -> Result<()> {
        let mut arrived = Batch::default();
        self.channels.receive(ChannelId::GATEWAYS, &mut arrived)?;
        for (envelope, message) in arrived.iter() {
            // A browser asks each peer once, so one that has not read our answer gets no other.
            if postcard::from_bytes(message) == Ok(DiscoveryMessage::Request)
                && self.channels.backlog(ChannelId::GATEWAYS, envelope.from)? == 0
                && let Ok(url) = self.shared.sharing.serve(self.session)
            {
                let offer = madake_kit::encoded(&DiscoveryMessage::Offer(url.authority().into()));
                let delivery = Delivery::ReliableTo(envelope.from);
                self.channels.send(ChannelId::GATEWAYS, delivery, offer.as_slice().into())?;
            }
        }
        Ok(())
    }

    fn answer_server(&mut self) -> Result<()> {
        for request in self.requests.try_iter() {
            // This participant may have changed network since it started.
            let mut settings = self.settings.clone();
            settings.insert("udp.interface".into(), self.shared.sharing.interface().to_string());
            let mut contacts = self.transport.contacts()?;
            if contacts.is_empty() {
                contacts.clone_from(&self.carriage.contacts);
            }
            let carriage = Carriage { contacts, ..self.carriage.clone() };
            // The browser may have gone.
            let _ = request.send(TransportSetup { plan: self.plan.clone(), settings, carriage });
        }
        Ok(())
    }
}
