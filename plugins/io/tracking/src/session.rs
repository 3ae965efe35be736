//! The session, as tools act on it. A calibration may also run with none.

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
    pub(crate) ids: BTreeMap<String, ObjectId>,
    pub(crate) fingerprints: ModelFingerprints,
}

impl SessionObjects {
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
        let things =
            self.environment.objects()?.into_iter().rev().filter(|it| it.avatar_of.is_none());
        self.ids = things.map(|it| (it.name.into(), it.id)).collect();
        Ok(())
    }

    /// `node` is woken when there is more to find out about the object with this name.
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

    /// It changes when the object of this name is replaced, upgraded or given another unit.
    pub(crate) fn edition_of(&self, name: &str) -> Option<(ObjectId, u32)> {
        let id = *self.ids.get(name)?;
        Some((id, self.directory.description(id).ok()?.into_option()?.edition))
    }

    /// Whether an object of this name runs here, or is loading.
    pub(crate) fn is_live_or_loading(&self, name: &str) -> bool {
        let objects = self.environment.objects().unwrap_or_default();
        objects.iter().any(|it| it.name == name && !matches!(it.condition, Condition::Failed(_)))
    }

    /// None unless it runs here.
    pub(crate) fn motion(&self, id: ObjectId) -> Option<Motion> {
        self.environment.onward(id, Part::BODY).ok()
    }

    pub(crate) fn handle(&self, id: ObjectId) -> Option<Handle> {
        self.environment.handle(id).ok()?.into()
    }

    /// In the world.
    pub(crate) fn pose_of_handle(&self, id: ObjectId) -> Option<Pose> {
        let handle = self.environment.onward(id, self.handle(id)?.part).ok()?;
        Some(self.motion(id)?.pose.then(handle.pose))
    }

    /// How we hold it.
    pub(crate) fn grip(&self, id: ObjectId) -> Grip {
        let as_owner = || Some(self.directory.ownership(id).ok()?.grip_of(self.me.id));
        self.handle(id).map(|it| it.grip).or_else(as_owner).unwrap_or_default()
    }

    /// Takes an object, or its handle if it has one, to a place in the world.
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

    /// It stands along Y, with its tip at the origin.
    pub(crate) fn add_stylus(&self, tool: &str, pose: Pose, reply: Reply<ObjectId>) -> Result<()> {
        let rod = |radius: f64, [from, to]: [f64; 2], colour: [f64; 4]| {
            let shape = json!({ "cylinder": { "radius": radius, "length": to - from } });
            json!({ "shape": shape, "position": [0.0, from.midpoint(to), 0.0], "colour": colour })
        };
        let (green, steel) = ([0.2, 0.8, 0.45, 1.0], [0.8, 0.82, 0.85, 1.0]);
        let config = json!({
            "shape": { "sphere": { "radius": 0.0015 } },
            "colour": green,
            "parts": [rod(0.0008, [0.0, 0.06], steel), rod(0.003, [0.06, 0.12], green)],
            // A tip is pointed with, so it is worth more packets than a model.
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

    /// The pins on an object's body, in the order in which they are numbered.
    pub(crate) fn fiducials(&self, object: &str) -> Result<Vec<Fiducial>> {
        let id =
            self.ids.get(object).ok_or_else(|| format!("the session has no object {object:?}"))?;
        let body = RSome(PieceId { object: *id, part: Part::BODY });
        let names = BTreeMap::from_iter(self.ids.iter().map(|(name, id)| (*id, name.as_str())));
        let mut pins = self.scene.snapshot()?;
        pins.retain(|it| it.anchor == body && matches!(it.shape, RSome(Shape::Pin)));
        let name_of = |id| names.get(&id).copied().unwrap_or_default();
        pins.sort_by_key(|pin| (name_of(pin.object).len(), name_of(pin.object)));
        let fiducials = pins.iter().map(|pin| {
            let text = if pin.label.is_empty() { name_of(pin.object) } else { &pin.label };
            (text.into(), pin.motion.pose.position.into())
        });
        Ok(fiducials.collect())
    }
}
