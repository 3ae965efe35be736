//! A Zenoh session with one relay, and the key expressions that datagrams are published under.

use madake_kit::RelayLocator;
use madake_module::{Error, Result};
use madake_world::transport::Destination;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use tracing::debug;
use zenoh::key_expr::KeyExpr;
use zenoh::pubsub::Subscriber;
use zenoh::sample::{Locality, Sample};
use zenoh::{Config, Session, Wait, session::ZenohId};

/// Zenoh's lease: after this much silence, each end of a connection takes the other for dead.
const LEASE: Duration = Duration::from_secs(3);

/// Opens a Zenoh session with scouting turned off, since Zenoh would scout on every interface.
pub(super) fn open_session(mut config: Value) -> Result<Session> {
    config["scouting"] =
        json!({ "multicast": { "enabled": false }, "gossip": { "enabled": false } });
    config["timestamping"] = json!({ "enabled": false });
    let queue = json!({ "size": { "data": 16 } });
    config["transport"]["link"] = json!({ "tx": { "lease": LEASE.as_millis(), "queue": queue } });
    let config = Config::from_json5(&config.to_string()).map_err(strip_source_location)?;
    zenoh::open(config).wait().map_err(strip_source_location)
}

/// Makes one attempt to connect to `relay` as a client, which blocks for up to `timeout`.
pub(super) fn connect_client(relay: &RelayLocator, timeout: Duration) -> Result<Session> {
    let config = json!({
        "mode": "client",
        "connect": { "endpoints": [relay.to_string()], "timeout_ms": 0 },
        "transport": { "unicast": { "open_timeout": timeout.as_millis() } },
    });
    open_session(config).map_err(|error| {
        debug!(%relay, %error, "cannot connect to a relay");
        format!("the relay {relay} does not answer").into()
    })
}

/// Converts one of Zenoh's errors, dropping the source file and line that end its text.
pub(super) fn strip_source_location(error: zenoh::Error) -> Error {
    let mut text = error.to_string();
    let starts_path = |index: &usize| Path::new(&text[index + " at ".len()..]).has_root();
    let end = text.match_indices(" at ").map(|(index, _)| index).find(starts_path);
    text.truncate(end.unwrap_or(text.len()));
    text.into()
}

/// The key expression under which the relay with this id publishes its load.
pub(super) fn load_key(relay: ZenohId) -> String {
    format!("madake/relays/{relay}/load")
}

/// A participant's connection to one relay, with its subscriptions there.
pub(super) struct RelayConnection {
    pub(super) relay: RelayLocator,
    /// The relay's Zenoh id, which changes when the relay restarts.
    router: ZenohId,
    /// The session's key prefix. It is declared to the relay, so that messages carry a short id
    /// in its place.
    prefix: KeyExpr<'static>,
    subscribers: BTreeMap<Destination, Subscriber<()>>,
    pub(super) session: Session,
}

impl RelayConnection {
    /// Connects to `relay`, blocking for up to `timeout`. `on_load_report` gets each sample that is
    /// published under the relay's load key.
    pub(super) fn new(
        relay: RelayLocator,
        timeout: Duration,
        session_id: [u8; 16],
        on_load_report: impl Fn(Sample) + Send + Sync + 'static,
    ) -> Result<Self> {
        let session = connect_client(&relay, timeout)?;
        let router = session.info().routers_zid().wait().next();
        let router = router.ok_or_else(|| format!("{relay} is no Zenoh router"))?;
        session
            .declare_subscriber(load_key(router))
            .callback(on_load_report)
            .background()
            .wait()
            .map_err(strip_source_location)?;
        // The prefix is short because routers spell it out to each other in every subscription.
        // Two sessions that collide on a prefix still cannot decrypt each other's datagrams.
        let prefix = format!("madake/{}", hex::encode(&session_id[..6]));
        let prefix = session.declare_keyexpr(prefix).wait().map_err(strip_source_location)?;
        Ok(Self { relay, router, prefix, subscribers: BTreeMap::new(), session })
    }

    /// Whether the same run of the relay is still connected. A restarted relay does not count.
    pub(super) fn is_alive(&self) -> bool {
        self.session.info().routers_zid().wait().any(|router| router == self.router)
    }

    pub(super) fn subscribe(
        &mut self,
        to: Destination,
        on_sample: impl Fn(Sample) + Send + Sync + 'static,
    ) -> zenoh::Result<()> {
        let builder =
            self.session.declare_subscriber(self.key(to)?).allowed_origin(Locality::Remote);
        self.subscribers.insert(to, builder.callback(on_sample).wait()?);
        Ok(())
    }

    pub(super) fn unsubscribe(&mut self, to: Destination) {
        self.subscribers.remove(&to);
    }

    /// Publishes a datagram. Zenoh drops it if the connection is congested, as a network would.
    pub(super) fn send(&self, to: Destination, datagram: Vec<u8>) -> zenoh::Result<()> {
        self.session.put(self.key(to)?, datagram).allowed_destination(Locality::Remote).wait()
    }

    /// The key expression for a destination. A router compares each new key with all its siblings,
    /// so the id is split over three levels to keep the siblings few.
    fn key(&self, to: Destination) -> zenoh::Result<KeyExpr<'static>> {
        let (tier, id) = match to {
            Destination::Peer(peer) => ("peer", peer.0),
            Destination::Channel(channel) if channel.is_for_objects() => ("object", channel.0),
            Destination::Channel(channel) => ("environment", channel.0),
        };
        let [first, second, rest] = [id >> 6 & 63, id & 63, id >> 12];
        self.prefix.join(&format!("{tier}/{first:x}/{second:x}/{rest:x}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_loses_its_source_location_on_every_system() {
        let file = if cfg!(windows) { r"C:\Users\A B\link.rs" } else { "/home/a/link.rs" };
        let text = format!("cannot listen at tcp/a:1 at {file}:12. - Caused by b at {file}:3.");
        assert_eq!(strip_source_location(text.into()).to_string(), "cannot listen at tcp/a:1");
    }
}
