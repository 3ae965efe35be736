//! The reply to `stats`.

use crate::Control;
use madake_kit::length;
use madake_module::{Result, abi::RSome};
use madake_world::asa::{Asa, Path};
use madake_world::counters::Counters;
use madake_world::{
    PeerId, channels::Peer, environment::ObjectInfo, relays::Relays, transport::Transport,
};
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
        // One that builds on another starts after it.
        let transport =
            self.host.providers::<Transport>().pop().ok_or("the transport has stopped")?;
        let status = self.host.service_of::<Transport>(transport)?.status()?;
        let place = status.place.into_option();
        let attachment = self.host.find::<Relays>().map(|it| it.attachment()).transpose()?;
        let attachment = attachment.and_then(|it| it.into_option());
        Ok(json!({
            "path": status.path,
            "relay": attachment.as_ref().map(|it| &it.relay),
            "relay_load": attachment.as_ref().and_then(|it| it.load.into_option()),
            "active": status.role.is_active,
            "forwarder": status.role.is_forwarder,
            "parent": place.and_then(|it| it.parent.into_option()).map(|it| it.to_string()),
            "core": place.map(|it| it.core.to_string()),
            "depth": place.map(|it| it.depth),
            "delay_to_core": place.map(|it| it.delay),
            "neighbours": Value::from_iter(status.neighbours.iter().map(PeerId::to_string)),
            "packets_sent": status.packets_sent,
            "packets_forwarded": status.packets_forwarded,
            "datagrams_sent": traffic.datagrams_sent,
            "bytes_sent": traffic.bytes_sent,
            "datagrams_received": traffic.datagrams_received,
            "bytes_received": traffic.bytes_received,
            "datagrams_dropped": traffic.datagrams_dropped,
            "requests_sent": traffic.requests_sent,
            "repairs_sent": traffic.repairs_sent,
            "gaps": traffic.gaps,
            "sync": asa.method()?.to_string(),
            "actions_per_second": ours,
            "peers": Value::from_iter(peers.iter().zip(&paths).map(describe_peer)),
            "drift": Value::from_iter(moving.map(describe_drift)),
            "counters": self.counters(),
        }))
    }

    /// By module.
    fn counters(&self) -> Value {
        let counters = self.host.modules().into_iter().filter_map(|module| {
            let counts = self.host.service_of::<Counters>(module.id).ok()?.counts().ok()?;
            Some((module.name, Value::from_iter(counts.into_iter().map(|it| (it.name, it.value)))))
        });
        counters.collect()
    }
}

/// On the busiest of a participant's objects.
fn actions_per_second(objects: &[ObjectInfo], owner: PeerId) -> f64 {
    let owned = objects.iter().filter(|object| object.ownership.owner == RSome(owner));
    owned.map(|object| object.actions_per_second).fold(0.0, f64::max)
}
