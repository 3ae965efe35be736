//! The `scene` module: stores the shape and motion of every part of every object, for readers such
//! as the viewer.

use madake_module::abi::{RArc, ROption, RSome, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Result};
use madake_object::service::PrefetchingHashMap;
use madake_world::scene::{Anchor, Change, Geometry, Piece, PieceId, Scene, SceneProvider, Shape};
use madake_world::{MAX_PARTS, Motion, Part, PeerId, Pose, directory::ObjectId};
use std::collections::{BTreeMap, HashMap};

/// Labels and text shapes are truncated to this many characters.
const MAX_CHARACTERS: usize = 120;

fn truncate(text: &str) -> RString {
    text.chars().take(MAX_CHARACTERS).collect()
}

/// A piece's geometry, which must have this many vertices. Snapshots keep the geometry as it was.
fn geometry_of(piece: &mut Piece, vertices: usize) -> Result<&mut Geometry> {
    match &mut piece.shape {
        RSome(Shape::Geometry(geometry)) if geometry.positions.len() == vertices => {
            Ok(RArc::make_mut(geometry))
        }
        _ => Err(format!("its part {} has no shape of {vertices} vertices", piece.part.0).into()),
    }
}

/// The parts of one object. A `Piece` is one part's shape, colour and motion.
#[derive(Default)]
struct SceneObject {
    name: RString,
    avatar_of: ROption<PeerId>,
    is_personal: bool,
    start: Pose,
    handle: Option<Part>,
    /// The body is stored inline, apart from the other parts, since most changes are to it and each
    /// indirection is a cache miss.
    body: Option<Piece>,
    other_parts: BTreeMap<Part, Box<Piece>>,
    /// The object and part that each attached part moves with. These are resolved for each
    /// snapshot, since the other object may be added later.
    attachments: BTreeMap<Part, (Anchor, Part)>,
}

impl SceneObject {
    /// The piece for `part`, which is created if need be. Fails past the limit on parts.
    fn piece(&mut self, object: ObjectId, part: Part) -> Result<&mut Piece> {
        if part == Part::BODY {
            Ok(self.body.get_or_insert_with(|| Piece::new(object, part)))
        } else if self.other_parts.len() + 1 < MAX_PARTS || self.other_parts.contains_key(&part) {
            Ok(self.other_parts.entry(part).or_insert_with(|| Box::new(Piece::new(object, part))))
        } else {
            Err(format!("an object may have {MAX_PARTS} parts").into())
        }
    }
}

/// The provider of the `scene` service.
struct SceneStore {
    host: Host<Self>,
    objects: PrefetchingHashMap<ObjectId, SceneObject>,
    /// The callback that runs at the end of a turn in which the scene changed. Readers place their
    /// callbacks after it.
    changed: NodeId,
    has_changed: bool,
    /// The parts that have been given a motion in this turn.
    moved_this_turn: Vec<PieceId>,
    /// The parts that were given a motion in the last turn that changed anything, for `moved`.
    moved_last_turn: Vec<PieceId>,
}

impl Module for SceneStore {
    fn start(host: Host<Self>) -> Result<Self> {
        let changed = host.add_callback("changed", Place::Root, |this| {
            this.has_changed = false;
            std::mem::swap(&mut this.moved_this_turn, &mut this.moved_last_turn);
            this.moved_this_turn.clear();
            Ok(())
        })?;
        host.offer::<Scene>()?;
        Ok(Self {
            host,
            objects: PrefetchingHashMap::default(),
            changed,
            has_changed: false,
            moved_this_turn: Vec::new(),
            moved_last_turn: Vec::new(),
        })
    }
}

impl SceneStore {
    fn note_change(&mut self) {
        if !std::mem::replace(&mut self.has_changed, true) {
            self.host.wake_last(self.changed);
        }
    }
}

impl SceneProvider for SceneStore {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.changed)
    }

    fn change(&mut self, object: ObjectId, part: Part, change: Change) -> Result<()> {
        change.check()?;
        self.note_change();
        let entry = self.objects.get_or_insert_with(object, SceneObject::default);
        let piece = entry.piece(object, part)?;
        match change {
            Change::Shape(Shape::Text(text, height, align)) => {
                piece.shape = RSome(Shape::Text(truncate(&text), height, align))
            }
            Change::Shape(shape) => piece.shape = RSome(shape),
            Change::Positions(positions) => {
                let geometry = geometry_of(piece, positions.len())?;
                geometry.positions = positions;
            }
            Change::VertexColours(colours) => {
                let geometry = geometry_of(piece, colours.len())?;
                geometry.colours = colours;
            }
            Change::Colour(colour) => piece.colour = RSome(colour),
            Change::Label(text) => piece.label = truncate(&text),
            Change::Motion(motion) => {
                piece.motion = motion;
                self.moved_this_turn.push(PieceId { object, part });
            }
            Change::Weights(weights) => piece.weights = weights,
            Change::Attach(other, to) => _ = entry.attachments.insert(part, (other, to)),
            Change::Identity { name, avatar_of, is_personal } => {
                entry.name = name;
                entry.avatar_of = avatar_of;
                entry.is_personal = is_personal;
            }
            Change::Start(pose) => entry.start = pose,
            Change::Handle => entry.handle = Some(part),
            Change::Remove if part == Part::BODY => _ = self.objects.remove(object),
            Change::Remove => {
                entry.other_parts.remove(&part);
                entry.attachments.remove(&part);
            }
        }
        Ok(())
    }

    fn rest(&mut self, object: ObjectId, part: Part, pose: &Pose) -> Result<()> {
        if !pose.is_valid() {
            return Change::Motion(Motion::still(*pose)).check();
        }
        self.note_change();
        let piece =
            self.objects.get_or_insert_with(object, SceneObject::default).piece(object, part)?;
        piece.motion = Motion::still(*pose);
        self.moved_this_turn.push(PieceId { object, part });
        Ok(())
    }

    fn moved(&mut self) -> Result<RVec<PieceId>> {
        self.moved_last_turn.sort_unstable();
        self.moved_last_turn.dedup();
        Ok(self.moved_last_turn.as_slice().into())
    }

    fn motion(&mut self, object: ObjectId, part: Part) -> Result<ROption<Motion>> {
        let piece = self.objects.get(object).and_then(|entry| match part {
            Part::BODY => entry.body.as_ref(),
            _ => entry.other_parts.get(&part).map(Box::as_ref),
        });
        Ok(piece.map(|piece| piece.motion).into())
    }

    fn snapshot(&mut self) -> Result<RVec<Piece>> {
        let mut objects = Vec::from_iter(self.objects.iter());
        objects.sort_unstable_by_key(|(id, _)| *id);
        // Of several objects with one name, the least id is inserted last, and so wins.
        let names = std::cell::LazyCell::new(|| {
            let non_avatars = objects.iter().rev().filter(|(_, entry)| entry.avatar_of.is_none());
            HashMap::<_, _>::from_iter(non_avatars.map(|(id, entry)| (&entry.name, *id)))
        });
        let find = |anchor: &Anchor| match anchor {
            Anchor::Object(id) => self.objects.get(*id).map(|_| *id),
            Anchor::Named(name) => names.get(name).copied(),
        };
        let mut pieces = RVec::with_capacity(objects.len());
        for (
            _,
            SceneObject {
                avatar_of,
                is_personal,
                start,
                handle,
                body,
                other_parts,
                attachments,
                ..
            },
        ) in &objects
        {
            pieces.extend(body.iter().chain(other_parts.values().map(Box::as_ref)).filter_map(
                |piece| {
                    let anchor = match attachments.get(&piece.part) {
                        Some((anchor, part)) => {
                            Some(PieceId { object: find(anchor)?, part: *part })
                        }
                        None => None,
                    };
                    Some(Piece {
                        anchor: anchor.into(),
                        avatar_of: *avatar_of,
                        is_personal: *is_personal,
                        start: *start,
                        is_handle: *handle == Some(piece.part),
                        ..Piece::clone(piece)
                    })
                },
            ));
        }
        Ok(pieces)
    }
}

madake_module::export_module!(SceneStore);
