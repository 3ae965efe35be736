//! The reply to `stats`.

use crate::{Control, reports::length};
use madake_module::{Result, abi::RSome};
use madake_world::asa::{Asa, Path};
use madake_world::{PeerId, channels::Peer, environment::ObjectInfo};
use serde_json::{Value, json};

impl Control {
    pub(crate) fn stats(&self) -> Result<Value> {
        let (now, asa, traffic) =
            (self.host.now(), self.host.service::<Asa>()?, self.channels.traffic()?);
        let (objects, measured, peers) =
            (self.environment.objects()?, asa.paths()?, self.channels.peers()?);
        let paths: Vec<_> =
            peers.iter().map(|peer| measured.iter().find(|it| it.peer == peer.id)).collect();
        let ours = actions_per_second(&objects, self.channels.me()?.id);

        let describe_peer = |(peer, path): (&Peer, &Option<&Path>)| {
            let theirs = actions_per_second(&objects, peer.id);
            json!({
                "peer": peer.id.to_string(),
                "name": peer.name,
                "delay": path.map(|it| it.delay),
                "jitter": path.map(|it| it.jitter),
                "loss": path.map(|it| it.loss),
                "probes_per_second": path.map(|it| it.probe_rate),
                "probes_sent": path.map(|it| it.probes_sent),
                "actions_per_second": theirs,
                "upshot_frequency": path.map(|it| 1.0 / it.delay),
                "exceeds_upshot": path.map(|it| ours.max(theirs) * it.delay >= 1.0),
            })
        };
        let describe_drift = |object: &ObjectInfo| {
            let row = |speed: f64| {
                Value::from_iter(paths.iter().map(|path| path.map(|it| speed * it.delay)))
            };
            json!({
                "id": object.id.to_string(),
                "name": object.name,
                "metres": row(length(object.motion.velocity_at(now))),
                "degrees": row(length(object.motion.spin_at(now)).to_degrees()),
            })
        };
        let moving = objects.iter().filter(|object| !object.motion.rests_from(now));
        Ok(json!({
            "datagrams_sent": traffic.datagrams_sent,
            "bytes_sent": traffic.bytes_sent,
            "datagrams_received": traffic.datagrams_received,
            "bytes_received": traffic.bytes_received,
            "datagrams_dropped": traffic.datagrams_dropped,
            "requests_sent": traffic.requests_sent,
            "repairs_sent": traffic.repairs_sent,
            "sync": asa.method()?.to_string(),
            "actions_per_second": ours,
            "peers": Value::from_iter(peers.iter().zip(&paths).map(describe_peer)),
            "drift": Value::from_iter(moving.map(describe_drift)),
        }))
    }
}

/// On the busiest of a participant's objects.
fn actions_per_second(objects: &[ObjectInfo], owner: PeerId) -> f64 {
    let owned = objects.iter().filter(|object| object.ownership.owner == RSome(owner));
    owned.map(|object| object.actions_per_second).fold(0.0, f64::max)
}
