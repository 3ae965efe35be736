//! Builds the JSON of the control stream's events and replies.

use madake_kit::ClockReading;
use madake_module::{CallbackInfo, Clock, ModuleId, ModuleInfo, Place, Result, abi::RSome};
use madake_world::bundles::Standing;
use madake_world::directory::{Grip, ObjectId};
use madake_world::environment::{Condition, Event, ObjectInfo};
use madake_world::scene::{Piece, Shape};
use madake_world::{
    Part, PeerId, Pose,
    channels::{Channels, Peer},
    editing::{Membership, Overruled},
    roles::{Role, Roles},
};
use serde_json::{Value, json};

/// The version of the stream's format. It rises only when an existing field or event is changed or
/// removed.
const FORMAT_VERSION: u32 = 1;

pub(crate) fn event(event: &Event) -> Value {
    let peer = |peer: &Peer, state| json!({ "event": "peer", "peer": peer.id.to_string(), "name": peer.name, "state": state });
    let object = |id: String, name: &str, state| json!({ "event": "object", "id": id, "name": name, "state": state });
    match event {
        Event::Joined(me) => {
            json!({ "event": "joined", "format": FORMAT_VERSION, "peer": me.id.to_string() })
        }
        Event::PeerJoined(other) => peer(other, "joined"),
        Event::PeerLeft(other) => peer(other, "left"),
        Event::Added(id, name) => object(id.to_string(), name, "added"),
        Event::Removed(id, name) => object(id.to_string(), name, "removed"),
        Event::Log(id, text) => {
            json!({ "event": "object-log", "id": id.to_string(), "text": text })
        }
    }
}

pub(crate) fn lost_grab(id: ObjectId, name: &str, winner: PeerId) -> Value {
    json!({ "event": "grab-lost", "id": id.to_string(), "name": name, "by": winner.to_string() })
}

pub(crate) fn overruled(Overruled { id, name }: &Overruled) -> Value {
    json!({ "event": "overruled", "id": id.to_string(), "name": name })
}

/// `locked` and `memberships` are sorted by id.
pub(crate) fn objects(
    objects: &[ObjectInfo],
    locked: &[ObjectId],
    memberships: &[Membership],
    clock: Clock,
) -> Value {
    let ClockReading { now, unix } = ClockReading::of(clock);
    let describe = |object: &ObjectInfo| {
        let pose = object.motion.at(now);
        let membership =
            memberships.binary_search_by_key(&object.id, |membership| membership.object);
        let (state, reason) = match &object.condition {
            Condition::Waiting => ("waiting", None),
            Condition::Live => ("live", None),
            Condition::Failed(reason) => ("failed", Some(reason)),
        };
        json!({
            "id": object.id.to_string(),
            "name": object.name,
            "module": object.module,
            "owner": object.ownership.owner.map(|owner| owner.to_string()),
            "held": object.ownership.grip != Grip::None,
            "stale": object.ownership.grip == Grip::Stale,
            "locked": locked.binary_search(&object.id).is_ok(),
            "group": membership.ok().map(|index| &memberships[index].group),
            "avatar_of": object.avatar_of.map(|peer| peer.to_string()),
            "state": state,
            "reason": reason,
            "position": pose.position,
            "rotation": pose.rotation,
            "scale": object.motion.scale_at(now),
        })
    };
    json!({ "time": unix.as_secs_f64(), "objects": Value::from_iter(objects.iter().map(describe)) })
}

pub(crate) fn parts(object: ObjectId, pieces: &[Piece], clock: Clock) -> Value {
    let ClockReading { now, unix } = ClockReading::of(clock);
    let describe =
        |Piece { part, motion, colour, weights, shape, label, is_handle, .. }: &Piece| {
            let text = match shape {
                RSome(Shape::Text(text, ..)) => text,
                _ => label,
            };
            let Pose { position, rotation } = motion.at(now);
            json!({
                "part": part,
                "position": position,
                "rotation": rotation,
                "scale": motion.scale_at(now),
                "colour": colour,
                "weights": weights,
                "text": text,
                "handle": is_handle,
            })
        };
    let parts = pieces.iter().filter(|piece| piece.object == object && piece.part != Part::BODY);
    json!({ "time": unix.as_secs_f64(), "parts": Value::from_iter(parts.map(describe)) })
}

pub(crate) fn peers(channels: &Channels, roles: &Roles) -> Result<Value> {
    let rights = roles.rights()?;
    let describe = |peer: &Peer, role: Option<Role>| {
        let is_muted = rights.muted.contains(&peer.id);
        json!({ "peer": peer.id.to_string(), "name": peer.name, "role": role, "muted": is_muted })
    };
    let mut others = Vec::new();
    for peer in &channels.peers()? {
        others.push(describe(peer, roles.role_of(peer.id)?.into()));
    }
    Ok(json!({ "me": describe(&channels.me()?, Some(rights.role)), "peers": others }))
}

fn name_of(modules: &[ModuleInfo], id: ModuleId) -> Option<&str> {
    modules.iter().find(|module| module.id == id).map(|module| module.name.as_str())
}

pub(crate) fn modules(modules: &[ModuleInfo], standings: &[Standing]) -> Value {
    let describe = |module: &ModuleInfo| {
        let dependencies: Vec<_> =
            module.dependencies.iter().map(|id| name_of(modules, *id)).collect();
        let standing = standings.iter().find(|status| status.name == module.name);
        json!({
            "name": module.name,
            "version": module.version,
            "digest": module.digest,
            "signers": standing.and_then(|status| status.signers.clone().into_option()).unwrap_or_default(),
            "standard": standing.is_some_and(|status| status.is_standard),
            "dependencies": dependencies,
        })
    };
    let loaded = modules.iter().filter(|module| !module.digest.is_empty());
    let guests =
        standings.iter().filter(|status| status.is_sandboxed).map(|status| status.name.as_str());
    json!({ "modules": Value::from_iter(loaded.map(describe)), "sandboxed": Value::from_iter(guests) })
}

pub(crate) fn tree(callbacks: &[CallbackInfo], modules: &[ModuleInfo]) -> Value {
    fn at(place: Place, callbacks: &[CallbackInfo], modules: &[ModuleInfo]) -> Value {
        let describe = |callback: &CallbackInfo| {
            json!({
                "module": name_of(modules, callback.module),
                "name": callback.name,
                "paused": callback.is_paused,
                "runs": callback.runs,
                "before": at(Place::Before(callback.id), callbacks, modules),
                "after": at(Place::After(callback.id), callbacks, modules),
            })
        };
        callbacks.iter().filter(|callback| callback.place == place).map(describe).collect()
    }
    json!({ "tree": at(Place::Root, callbacks, modules) })
}
