//! A stock Zenoh router, which is what a relay runs.

use super::connection::{load_key, open_session, strip_source_location};
use madake_kit::RelayLocator;
use madake_module::{Result, abi::RString};
use serde_json::json;
use zenoh::{Session, Wait, qos::Priority};

const MAX_CLIENTS: usize = 16_384;
/// The backlog of connections being accepted. All the clients of a failed relay reconnect at once.
const MAX_PENDING_CONNECTIONS: usize = 1024;

pub(super) struct ZenohRouter(Session);

impl ZenohRouter {
    pub(super) fn open(listen: &[RString], connect: &[RString]) -> Result<Self> {
        let config = json!({
            "mode": "router",
            "listen": { "endpoints": endpoints(listen)? },
            "connect": {
                "endpoints": endpoints(connect)?,
                "retry": { "period_init_ms": 250, "period_max_ms": 2000 },
            },
            "transport": {
                "unicast": { "max_sessions": MAX_CLIENTS, "accept_pending": MAX_PENDING_CONNECTIONS },
            },
        });
        open_session(config).map(Self)
    }

    pub(super) fn publish_load(&self, load: f64) -> Result<()> {
        let report = self.0.put(load_key(self.0.zid()), format!("{load:.3}"));
        report.priority(Priority::InteractiveHigh).wait().map_err(strip_source_location)
    }

    pub(super) fn connected_relays(&self) -> usize {
        self.0.info().routers_zid().wait().count()
    }
}

fn endpoints(addresses: &[RString]) -> Result<Vec<String>> {
    addresses.iter().map(|address| Ok(address.parse::<RelayLocator>()?.to_string())).collect()
}
