//! The state machine of the local user's `split` command, which replaces a model by its two pieces.
//!
//! The pieces are ordinary models, in the coordinates of the model's own file. Each starts where it
//! lay in the unmoved model, so that is where a reset puts it, and what its movement is measured from.

use crate::editing::{Editor, remove_with_marks};
use crate::history::{RemovedObject, Replacement};
use crate::{marks, model_config::model_config, object_table::ObjectTable, services::Services};
use madake_kit::{ModelConfig, PIECE_FILE, has_known_unit, has_own_conventions};
use madake_module::abi::{RSome, RString, RVec};
use madake_module::{Error, Reply, Result, Ticket};
use madake_world::bundles::{Files, Loaded};
use madake_world::directory::{Description, Grip, ObjectId};
use madake_world::environment::{Action, Condition};
use madake_world::models::{SplitModel, SplitPlane};
use madake_world::scene::{Piece, PieceId, Shape};
use madake_world::{
    Axes, Colour, Motion, Part, Pose, editing::Split, link::Listing, units::ModelSize,
};
use serde_json::{Value, json};

/// The second piece gets one of these, so that the cut shows.
const PIECE_COLOURS: [Colour; 4] = [
    [0.95, 0.68, 0.25, 1.0],
    [0.32, 0.58, 0.9, 1.0],
    [0.38, 0.72, 0.45, 1.0],
    [0.66, 0.47, 0.85, 1.0],
];

/// A piece on its way into the session.
struct NewPiece {
    name: RString,
    config: Value,
    /// The piece's origin in the frame of the model's body.
    offset: [f64; 3],
    packing: Ticket<Loaded>,
    /// Its bundle, while it waits for the other piece's.
    packed: Option<Loaded>,
    /// Its id, once it is in the directory.
    id: Option<ObjectId>,
}

struct PendingSplit {
    model: ObjectId,
    description: Description,
    config: ModelConfig,
    /// The plane in the frame of the model's body.
    plane: Pose,
    cutting: Ticket<SplitModel>,
    /// Empty until the model has been cut.
    pieces: Vec<NewPiece>,
    is_closed: bool,
}

#[derive(Default)]
pub(crate) struct Splits {
    pending: Vec<(PendingSplit, Reply<Split>)>,
}

/// The cutting plane that clips an object, in the frame of its body. `to_body` converts from the world.
fn cut_of(scene: &[Piece], body: PieceId, now: madake_module::Time, to_body: Pose) -> Option<Pose> {
    let cut_on = |anchor: Option<PieceId>| {
        let is_wanted = |piece: &&Piece| {
            matches!(piece.shape, RSome(Shape::Cut)) && piece.anchor.into_option() == anchor
        };
        scene.iter().rfind(is_wanted).map(|cut| cut.motion.at(now))
    };
    cut_on(Some(body)).or_else(|| Some(to_body.then(cut_on(None)?)))
}

fn expect_free(services: &Services, table: &ObjectTable, id: ObjectId) -> Result<()> {
    table.expect_live(id)?;
    table.expect_unlocked(services, id)?;
    if services.directory.ownership(id)?.grip != Grip::None {
        return Err("it is being held; try again when it is not".into());
    } else if table.onward(services, id, Part::BODY)?.scale != 1.0 {
        return Err(
            "it has been resized, so its pieces would measure wrongly; reset it first".into()
        );
    }
    Ok(())
}

impl Splits {
    /// Starts to split the model `id` along a plane in the world, or else along its cutting plane.
    pub(crate) fn begin(
        &mut self,
        services: &Services,
        table: &ObjectTable,
        id: ObjectId,
        plane: Option<Pose>,
        reply: Reply<Split>,
    ) -> Result<()> {
        expect_free(services, table, id)?;
        let description = table.description(id)?.clone();
        let scene = services.scene.snapshot()?;
        let body = PieceId { object: id, part: Part::BODY };
        let shape = scene
            .iter()
            .find(|piece| piece.id() == body)
            .and_then(|piece| piece.shape.clone().into_option());
        let (Some(config), Some(Shape::File(file)), false) =
            (model_config(&description), shape, table.is_personal(id))
        else {
            return Err("only a model file can be split".into());
        };
        if self.pending.iter().any(|(split, _)| split.model == id) {
            return Err("it is being split already".into());
        }
        let now = services.host.now();
        let to_body = table.onward(services, id, Part::BODY)?.at(now).inverse();
        let plane =
            plane.map(|plane| to_body.then(plane)).or_else(|| cut_of(&scene, body, now, to_body));
        let plane = plane
            .filter(|plane| plane.is_valid())
            .ok_or("it has no cutting plane; give it one first")?;
        let in_file = file.axes.rotation().inverse().then(plane);
        let split_plane = SplitPlane {
            origin: file.centre,
            point: in_file.position.map(|metres| metres / file.scale),
            normal: Pose { position: [0.0; 3], ..in_file }.place([0.0, file.scale.signum(), 0.0]),
        };
        let models = services.host.models()?;
        let cutting = services.request(|reply| {
            models.split(file.files.clone(), file.path.as_rstr(), split_plane, reply)
        })?;
        let split = PendingSplit {
            model: id,
            description,
            config,
            plane,
            cutting,
            pieces: Vec::new(),
            is_closed: false,
        };
        self.pending.push((split, reply));
        Ok(())
    }

    /// Advances every split, and answers those that have finished or failed.
    pub(crate) fn advance(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        editor: &mut Editor,
    ) {
        for (mut split, reply) in std::mem::take(&mut self.pending) {
            match split.advance(services, table, editor) {
                Ok(None) => self.pending.push((split, reply)),
                Ok(Some(done)) => reply.send(Ok(done)),
                Err(why) => {
                    for id in split.pieces.iter().filter_map(|piece| piece.id) {
                        let _ = table.remove(services, id);
                    }
                    reply.send(Err(
                        format!("cannot split {}: {why}", split.description.name).into()
                    ));
                }
            }
        }
    }
}

impl PendingSplit {
    fn advance(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        editor: &mut Editor,
    ) -> Result<Option<Split>> {
        if self.pieces.is_empty() {
            let Some(cut) = self.cutting.redeem() else { return Ok(None) };
            self.pack(services, table, cut?)?;
        }
        expect_free(services, table, self.model)?;
        if table.description(self.model)?.edition != self.description.edition {
            return Err("its unit or its module has changed meanwhile".into());
        }
        for piece in
            self.pieces.iter_mut().filter(|piece| piece.packed.is_none() && piece.id.is_none())
        {
            piece.packed = piece.packing.redeem().transpose()?;
        }
        if self.pieces.iter().any(|piece| piece.packed.is_none() && piece.id.is_none()) {
            return Ok(None);
        }
        let mut live = Vec::new();
        for piece in &mut self.pieces {
            if let Some(loaded) = piece.packed.take() {
                let description = Description {
                    assets: RSome(loaded.reference.clone()),
                    config: piece.config.to_string().into(),
                    pose: self.description.pose.then(Pose::at(piece.offset)),
                    ..Description::new(&piece.name, self.description.module.clone())
                };
                piece.id = Some(table.add(services, description, loaded)?);
            }
            if let Some(id) = piece.id
                && table.condition(id)? != Condition::Waiting
            {
                table.expect_live(id)?;
                live.push(id);
            }
        }
        let Ok(ids) = live.try_into() else { return Ok(None) };
        self.replace_model(services, table, editor, ids).map(Some)
    }

    /// Starts to pack each piece into a bundle.
    fn pack(&mut self, services: &Services, table: &ObjectTable, cut: SplitModel) -> Result<()> {
        let name = &self.description.name;
        if cut.has_lost_details {
            services.host.warn(format!(
                "the pieces of {name} have its colours, but no textures, lines or points"
            ));
        }
        self.is_closed = cut.is_closed;
        let ModelConfig { scale, unit_stated, axes, .. } = self.config;
        let size = ModelSize { edges: cut.edges, scale, is_unit_stated: unit_stated };
        let mut config: Value =
            serde_json::from_str(&self.description.config).map_err(Error::new)?;
        config["model"] = PIECE_FILE.into();
        config["shift"] = json!([0, 0, 0]);
        // A piece may be too small for its size to vouch for its unit.
        config["unit_stated"] = has_known_unit(size).into();
        if axes.is_none() && has_own_conventions(&self.config.model) {
            config["axes"] = json!(Axes::YUp);
        }
        let numbered = (1..).map(|number| RString::from(format!("{name}-{number}")));
        let names = numbered.filter(|name| services.names.find(name).is_none());
        for (piece, name) in cut.pieces.into_iter().zip(names) {
            config["centre"] = json!(piece.centre);
            if !self.pieces.is_empty() {
                config["colour"] = json!(
                    PIECE_COLOURS[table.models().len().saturating_sub(1) % PIECE_COLOURS.len()]
                );
            }
            let offset =
                self.config.to_world([0, 1, 2].map(|axis| piece.centre[axis] - cut.origin[axis]));
            let files = Files::new(move |_| Ok(piece.file.to_vec()));
            let paths = vec![PIECE_FILE.into()].into();
            let packing = services
                .request(|reply| services.bundles.pack(name.as_rstr(), paths, files, reply))?;
            self.pieces.push(NewPiece {
                name,
                config: config.clone(),
                offset,
                packing,
                packed: None,
                id: None,
            });
        }
        Ok(())
    }

    /// Puts the pieces where the model now is, and removes the model.
    fn replace_model(
        &self,
        services: &mut Services,
        table: &mut ObjectTable,
        editor: &mut Editor,
        ids: [ObjectId; 2],
    ) -> Result<Split> {
        table.prepare_for_change(services, self.model)?;
        let motion =
            table.onward(services, self.model, Part::BODY)?.stopped_at(services.host.now());
        for (piece, id) in self.pieces.iter().zip(ids) {
            let pose = motion.pose.then(Pose::at(piece.offset));
            table.act(services, id, Action::Move(Part::BODY, Motion { pose, ..motion }), true)?;
        }
        let scene = services.scene.snapshot()?;
        let removed = remove_with_marks(services, table, &[self.model])?;
        let mut present_marks = Vec::new();
        for mark in &removed[1..] {
            for description in self.marks_in_place_of(services, &scene, mark, ids) {
                let listing = |description| Listing {
                    description,
                    state: RVec::new(),
                    is_locked: mark.listing.is_locked,
                };
                match description.and_then(|description| {
                    table.add_again(services, mark.cell, listing(description)).ok()
                }) {
                    Some(id) => present_marks.push(id),
                    None => services.host.warn(format!(
                        "the mark {} fits neither piece; undo brings it back",
                        mark.listing.description.name
                    )),
                }
            }
        }
        let name = &self.description.name;
        editor
            .note_split(name, Replacement { present: ids.into(), present_marks, absent: removed });
        let names = [0, 1].map(|nth| self.pieces[nth].name.clone());
        services.host.info(format!("Split {name} into {} and {}", names[0], names[1]));
        if !self.is_closed {
            services
                .host
                .warn(format!("{name} was not a closed surface, so its pieces may be open too"));
        }
        Ok(Split { names, is_closed: self.is_closed })
    }

    /// The marks that carry on one of the model's. A point goes to the piece that it is on, a tint or a
    /// membership goes to both, and a cutting plane has done its work. `None` stands for a mark that cannot be carried on.
    fn marks_in_place_of(
        &self,
        services: &Services,
        scene: &[Piece],
        mark: &RemovedObject,
        ids: [ObjectId; 2],
    ) -> Vec<Option<Description>> {
        let part_of_mark =
            |part| scene.iter().find(|piece| piece.id() == PieceId { object: mark.id, part });
        let copy = |fixed_side: Option<usize>, points: Option<&[[f32; 3]]>| {
            let new_spot = |part| {
                let piece = part_of_mark(part)?;
                let anchor = piece.anchor.into_option()?;
                let pose = piece.motion.at(services.host.now());
                if anchor.object != self.model {
                    return services
                        .directory
                        .description(anchor.object)
                        .ok()?
                        .map(|_| (anchor, pose))
                        .into();
                }
                let side = fixed_side.unwrap_or(self.side_of(pose.position));
                Some((
                    PieceId { object: ids[side], ..anchor },
                    Pose::at(self.pieces[side].offset).inverse().then(pose),
                ))
            };
            let description = mark.listing.description.clone();
            let mut config: Value =
                serde_json::from_str(&description.config).ok().filter(Value::is_object)?;
            config["colour"] = json!(part_of_mark(Part::BODY)?.colour.into_option());
            if let Some(points) = points {
                config["points"] = json!(points);
            }
            marks::move_spots(services, &mut config, new_spot)
                .then(|| Description { config: config.to_string().into(), ..description })
        };
        let Some(body) = part_of_mark(Part::BODY) else { return vec![None] };
        match body.shape.as_ref().into_option() {
            Some(Shape::Cut) => Vec::new(),
            Some(Shape::Tint) | None => vec![copy(Some(0), None), copy(Some(1), None)],
            Some(Shape::Polyline(points)) => {
                let height =
                    |point: [f32; 3]| self.height_of(body.motion.pose.place(point.map(f64::from)));
                let runs = divide_polyline(points, height);
                runs.iter().map(|(side, run)| copy(Some(*side), Some(run))).collect()
            }
            _ => vec![copy(None, None)],
        }
    }

    /// The index of the piece that a point belongs to. The point is in the frame of the model's body.
    fn side_of(&self, point: [f64; 3]) -> usize {
        usize::from(self.height_of(point) > 0.0)
    }

    /// The signed distance from the plane of a point in the frame of the model's body.
    fn height_of(&self, point: [f64; 3]) -> f64 {
        self.plane.inverse().place(point)[1]
    }
}

/// Cuts a line where its `height` changes sign. Each part comes with the index of its piece.
fn divide_polyline(
    points: &[[f32; 3]],
    height: impl Fn([f32; 3]) -> f64,
) -> Vec<(usize, Vec<[f32; 3]>)> {
    let mut runs: Vec<(usize, Vec<[f32; 3]>)> = Vec::new();
    for &point in points {
        let side = usize::from(height(point) > 0.0);
        match runs.last_mut() {
            Some((last_side, run)) if *last_side == side => run.push(point),
            Some((_, run)) => {
                let last = run[run.len() - 1];
                let share = (height(last) / (height(last) - height(point))) as f32;
                let crossing =
                    [0, 1, 2].map(|axis| last[axis] + share * (point[axis] - last[axis]));
                run.push(crossing);
                runs.push((side, vec![crossing, point]));
            }
            None => runs.push((side, vec![point])),
        }
    }
    runs
}
