//! A Zenoh session with one relay, and the key expressions that it uses.

use crate::locator::RelayLocator;
use madake_module::{Error, Result};
use madake_world::transport::{ChannelId, Destination};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Duration;
use zenoh::key_expr::KeyExpr;
use zenoh::pubsub::Subscriber;
use zenoh::sample::{Locality, Sample};
use zenoh::{Config, Session, Wait, session::ZenohId};

/// After this much silence, each end takes the other for dead.
const LEASE: Duration = Duration::from_secs(3);

/// Opens a session that never scouts: Zenoh would otherwise call out on every interface.
pub(super) fn open(mut config: Value) -> Result<Session> {
    config["scouting"] =
        json!({ "multicast": { "enabled": false }, "gossip": { "enabled": false } });
    config["timestamping"] = json!({ "enabled": false });
    let queue = json!({ "size": { "data": 16 } });
    config["transport"]["link"] = json!({ "tx": { "lease": LEASE.as_millis(), "queue": queue } });
    let config = Config::from_json5(&config.to_string()).map_err(strip_source_location)?;
    zenoh::open(config).wait().map_err(strip_source_location)
}

/// Tries once, for so long.
pub(super) fn connect(relay: &RelayLocator, patience: Duration) -> Result<Session> {
    let config = json!({
        "mode": "client",
        "connect": { "endpoints": [relay.to_string()], "timeout_ms": 0 },
        "transport": { "unicast": { "open_timeout": patience.as_millis() } },
    });
    open(config).map_err(|_| format!("the relay {relay} does not answer").into())
}

/// Zenoh's errors end with the place in its source.
pub(super) fn strip_source_location(error: zenoh::Error) -> Error {
    error.to_string().split(" at /").take(1).collect::<String>().into()
}

/// Where a relay says how busy it is.
pub(super) fn load_key(relay: ZenohId) -> String {
    format!("madake/relays/{relay}/load")
}

pub(super) struct RelayConnection {
    pub(super) relay: RelayLocator,
    /// It changes when the relay starts again.
    router: ZenohId,
    /// Declared, so that it is not spelt out in each message.
    prefix: KeyExpr<'static>,
    subscribers: BTreeMap<Destination, Subscriber<()>>,
    pub(super) session: Session,
}

impl RelayConnection {
    /// `note_load` is given whatever is said about the relay's load.
    pub(super) fn new(
        relay: RelayLocator,
        patience: Duration,
        environment: [u8; 16],
        note_load: impl Fn(Sample) + Send + Sync + 'static,
    ) -> Result<Self> {
        let session = connect(&relay, patience)?;
        let router = session.info().routers_zid().wait().next();
        let router = router.ok_or_else(|| format!("{relay} is no Zenoh router"))?;
        session
            .declare_subscriber(load_key(router))
            .callback(note_load)
            .background()
            .wait()
            .map_err(strip_source_location)?;
        // Routers spell it out to each other in every subscription. Sessions that share it are still sealed.
        let prefix = format!("madake/{}", hex::encode(&environment[..6]));
        let prefix = session.declare_keyexpr(prefix).wait().map_err(strip_source_location)?;
        Ok(Self { relay, router, prefix, subscribers: BTreeMap::new(), session })
    }

    pub(super) fn is_alive(&self) -> bool {
        self.session.info().routers_zid().wait().any(|router| router == self.router)
    }

    pub(super) fn subscribe(
        &mut self,
        to: Destination,
        take: impl Fn(Sample) + Send + Sync + 'static,
    ) -> zenoh::Result<()> {
        let builder =
            self.session.declare_subscriber(self.key(to)?).allowed_origin(Locality::Remote);
        self.subscribers.insert(to, builder.callback(take).wait()?);
        Ok(())
    }

    pub(super) fn unsubscribe(&mut self, to: Destination) {
        self.subscribers.remove(&to);
    }

    /// It is dropped if the way is congested, like any datagram.
    pub(super) fn send(&self, to: Destination, datagram: Vec<u8>) -> zenoh::Result<()> {
        self.session.put(self.key(to)?, datagram).allowed_destination(Locality::Remote).wait()
    }

    /// A router compares a new key with every sibling, so numbers are cut into three levels.
    fn key(&self, to: Destination) -> zenoh::Result<KeyExpr<'static>> {
        let (tier, number) = match to {
            Destination::Peer(peer) => ("peer", peer.0),
            Destination::Channel(it @ ChannelId(id)) if it.is_for_objects() => ("object", id),
            Destination::Channel(ChannelId(id)) => ("environment", id),
        };
        let [first, second, rest] = [number >> 6 & 63, number & 63, number >> 12];
        self.prefix.join(&format!("{tier}/{first:x}/{second:x}/{rest:x}"))
    }
}
