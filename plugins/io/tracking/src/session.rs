//! The session's objects, as tracked tools move them and as registrations refer to them.

use crate::fingerprints::ModelFingerprints;
use crate::procedure::Fiducial;
use madake_module::abi::RSome;
use madake_module::{Host, NodeId, Reply, Result};
use madake_world::channels::{Channels, Peer};
use madake_world::directory::{Directory, Grip, ObjectId};
use madake_world::environment::{Action, Addition, Condition, Environment, Handle, Source, Tenure};
use madake_world::scene::{PieceId, Scene, Shape};
use madake_world::{Motion, Part, Pose};
use serde_json::json;
use std::collections::BTreeMap;

pub(crate) struct SessionObjects {
    pub(crate) environment: Environment,
    directory: Directory,
    scene: Scene,
    me: Peer,
    /// The id of each object that is not an avatar, by name.
    pub(crate) ids: BTreeMap<String, ObjectId>,
    pub(crate) fingerprints: ModelFingerprints,
}

impl SessionObjects {
    /// Looks up the session's services. None outside a session, where a pivot calibration can still
    /// run.
    pub(crate) fn find<M: 'static>(host: &Host<M>) -> Option<Self> {
        let me = host.find::<Channels>()?.me().ok()?;
        Some(Self {
            environment: host.find()?,
            directory: host.find()?,
            scene: host.find()?,
            me,
            ids: BTreeMap::new(),
            fingerprints: ModelFingerprints::default(),
        })
    }

    pub(crate) fn refresh_objects(&mut self) -> Result<()> {
        let objects = self
            .environment
            .objects()?
            .into_iter()
            .rev()
            .filter(|object| object.avatar_of.is_none());
        self.ids = objects.map(|object| (object.name.into(), object.id)).collect();
        Ok(())
    }

    /// Brings up to date the model fingerprint of the object `name`. `node` is woken when the
    /// object's model has been read.
    pub(crate) fn refresh_fingerprint<M: 'static>(
        &mut self,
        host: &Host<M>,
        node: NodeId,
        name: &str,
    ) {
        let Some(&id) = self.ids.get(name) else { return };
        let description = self.directory.description(id).ok().and_then(Option::from);
        let Some(description) = description.filter(|_| self.motion(id).is_some()) else {
            return self.fingerprints.forget(id);
        };
        let body = || {
            let pieces = self.scene.snapshot().ok()?;
            pieces.into_iter().find(|piece| piece.id() == PieceId { object: id, part: Part::BODY })
        };
        self.fingerprints.advance(host, node, id, &description, body);
    }

    /// The id and edition of the object `name`. They change when the object is replaced, upgraded
    /// or given another unit.
    pub(crate) fn edition_of(&self, name: &str) -> Option<(ObjectId, u32)> {
        let id = *self.ids.get(name)?;
        Some((id, self.directory.description(id).ok()?.into_option()?.edition))
    }

    /// Whether the object `name` runs in this process, or is still loading.
    pub(crate) fn is_live_or_loading(&self, name: &str) -> bool {
        let objects = self.environment.objects().unwrap_or_default();
        objects
            .iter()
            .any(|object| object.name == name && !matches!(object.condition, Condition::Failed(_)))
    }

    /// The motion of an object's body. None unless the object runs in this process.
    pub(crate) fn motion(&self, id: ObjectId) -> Option<Motion> {
        self.environment.onward(id, Part::BODY).ok()
    }

    pub(crate) fn handle(&self, id: ObjectId) -> Option<Handle> {
        self.environment.handle(id).ok()?.into()
    }

    /// The pose in the world of an object's handle. None if the object has no handle.
    pub(crate) fn pose_of_handle(&self, id: ObjectId) -> Option<Pose> {
        let handle = self.environment.onward(id, self.handle(id)?.part).ok()?;
        Some(self.motion(id)?.pose.then(handle.pose))
    }

    /// How this participant holds the object, or holds its handle if it has one.
    pub(crate) fn grip(&self, id: ObjectId) -> Grip {
        let as_owner = || Some(self.directory.ownership(id).ok()?.grip_of(self.me.id));
        self.handle(id).map(|handle| handle.grip).or_else(as_owner).unwrap_or_default()
    }

    /// Grabs an object if need be, and moves it to `to` in the world. If the object has a handle,
    /// the handle is moved instead.
    pub(crate) fn move_to(&self, id: ObjectId, to: Motion) -> Result<()> {
        let (part, motion) = match self.handle(id).zip(self.motion(id)) {
            Some((handle, body)) => (handle.part, Motion::still(body.pose.inverse().then(to.pose))),
            None => (Part::BODY, to),
        };
        if self.grip(id) == Grip::None {
            self.environment.act(id, Action::Grab(part, to.pose.position))?;
        }
        self.environment.act(id, Action::Move(part, motion))
    }

    /// Adds the object that shows `tool` as a pointer. The stylus stands along its Y axis, with its
    /// tip at its origin.
    pub(crate) fn add_stylus(&self, tool: &str, pose: Pose, reply: Reply<ObjectId>) -> Result<()> {
        let rod = |radius: f64, [from, to]: [f64; 2], colour: [f64; 4]| {
            let shape = json!({ "cylinder": { "radius": radius, "length": to - from } });
            json!({ "shape": shape, "position": [0.0, from.midpoint(to), 0.0], "colour": colour })
        };
        let green = [0.2, 0.8, 0.45, 1.0];
        let steel = [0.8, 0.82, 0.85, 1.0];
        let config = json!({
            "shape": { "sphere": { "radius": 0.0015 } },
            "colour": green,
            "parts": [rod(0.0008, [0.0, 0.06], steel), rod(0.003, [0.06, 0.12], green)],
            // A pointer must be precise, so it gets a tighter dead reckoning threshold than a
            // model, at the cost of more packets.
            "reckoning": { "millimetres": 0.5 },
        });
        let addition = Addition {
            name: format!("{:.80}'s {tool:.40}", self.me.name.as_str()).into(),
            source: Source::Module("madake/rigid".into(), config.to_string().into()),
            pose: RSome(pose),
            tenure: Tenure::Personal,
        };
        self.environment.add(addition, reply)
    }

    /// The pins on the body of `object`, in the order of the numbers in their names.
    pub(crate) fn fiducials(&self, object: &str) -> Result<Vec<Fiducial>> {
        let id =
            self.ids.get(object).ok_or_else(|| format!("the session has no object {object:?}"))?;
        let body = RSome(PieceId { object: *id, part: Part::BODY });
        let names = BTreeMap::from_iter(self.ids.iter().map(|(name, id)| (*id, name.as_str())));
        let mut pins = self.scene.snapshot()?;
        pins.retain(|piece| piece.anchor == body && matches!(piece.shape, RSome(Shape::Pin)));
        let name_of = |id| names.get(&id).copied().unwrap_or_default();
        pins.sort_by_key(|pin| (name_of(pin.object).len(), name_of(pin.object)));
        let fiducials = pins.iter().map(|pin| {
            let text = if pin.label.is_empty() { name_of(pin.object) } else { &pin.label };
            Fiducial { label: text.into(), position: pin.motion.pose.position.into() }
        });
        Ok(fiducials.collect())
    }
}
