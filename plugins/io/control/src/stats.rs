//! The reply to `stats`: the transport's status, traffic counters, and each peer's delay, jitter
//! and loss.

use madake_kit::length;
use madake_module::{Host, Result, abi::RSome};
use madake_world::asa::{Asa, Path};
use madake_world::channels::{Channels, Peer};
use madake_world::counters::Counters;
use madake_world::environment::{Environment, ObjectInfo};
use madake_world::{PeerId, relays::Relays, transport::Transport};
use serde_json::{Value, json};

pub(crate) fn stats<M: 'static>(
    host: &Host<M>,
    environment: &Environment,
    channels: &Channels,
) -> Result<Value> {
    let now = host.now();
    let asa: Asa = host.service()?;
    let traffic = channels.traffic()?;
    let objects = environment.objects()?;
    let measured = asa.paths()?;
    let peers = channels.peers()?;
    let paths: Vec<_> =
        peers.iter().map(|peer| measured.iter().find(|path| path.peer == peer.id)).collect();
    let ours = actions_per_second(&objects, channels.me()?.id);

    let describe_peer = |(peer, path): (&Peer, &Option<&Path>)| {
        let theirs = actions_per_second(&objects, peer.id);
        json!({
            "peer": peer.id.to_string(),
            "name": peer.name,
            "delay": path.map(|path| path.delay),
            "jitter": path.map(|path| path.jitter),
            "loss": path.map(|path| path.loss),
            "probes_per_second": path.map(|path| path.probe_rate),
            "probes_sent": path.map(|path| path.probes_sent),
            "actions_per_second": theirs,
            "upshot_frequency": path.map(|path| 1.0 / path.delay),
            "exceeds_upshot": path.map(|path| ours.max(theirs) * path.delay >= 1.0),
        })
    };
    let describe_drift = |object: &ObjectInfo| {
        let row = |speed: f64| {
            Value::from_iter(paths.iter().map(|path| path.map(|path| speed * path.delay)))
        };
        json!({
            "id": object.id.to_string(),
            "name": object.name,
            "metres": row(length(object.motion.velocity_at(now))),
            "degrees": row(length(object.motion.spin_at(now)).to_degrees()),
        })
    };
    let moving = objects.iter().filter(|object| !object.motion.rests_from(now));
    // A transport that is built on another starts after it, so the last provider is the
    // session's transport.
    let transport = host.providers::<Transport>().pop().ok_or("the transport has stopped")?;
    let status = host.service_of::<Transport>(transport)?.status()?;
    let place = status.place.into_option();
    let attachment = host.find::<Relays>().map(|relays| relays.attachment()).transpose()?;
    let attachment = attachment.and_then(|attachment| attachment.into_option());
    Ok(json!({
        "path": status.path,
        "relay": attachment.as_ref().map(|attachment| &attachment.relay),
        "relay_load": attachment.as_ref().and_then(|attachment| attachment.load.into_option()),
        "active": status.role.is_active,
        "forwarder": status.role.is_forwarder,
        "parent": place.and_then(|place| place.parent.into_option()).map(|peer| peer.to_string()),
        "core": place.map(|place| place.core.to_string()),
        "depth": place.map(|place| place.depth),
        "delay_to_core": place.map(|place| place.delay),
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
        "counters": counters(host),
    }))
}

/// The counters of every module that offers any, by the module's name.
fn counters<M: 'static>(host: &Host<M>) -> Value {
    let counters = host.modules().into_iter().filter_map(|module| {
        let counts = host.service_of::<Counters>(module.id).ok()?.counts().ok()?;
        Some((
            module.name,
            Value::from_iter(counts.into_iter().map(|count| (count.name, count.value))),
        ))
    });
    counters.collect()
}

/// The message rate of the busiest object that `owner` owns.
fn actions_per_second(objects: &[ObjectInfo], owner: PeerId) -> f64 {
    let owned = objects.iter().filter(|object| object.ownership.owner == RSome(owner));
    owned.map(|object| object.actions_per_second).fold(0.0, f64::max)
}
