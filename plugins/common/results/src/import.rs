//! The state machine that adds the marks of a markups file, each on the model that it lies on.

use crate::markups::{self, FileMark};
use crate::nearest_surface::{self, NearestSurface};
use crate::placed_model::{ModelPlace, ModelReader, PlacedModel, build_meshes, similarity};
use crate::snapshot::SceneSnapshot;
use madake_module::{Host, NodeId, Result, Ticket, abi::RSome};
use madake_world::bundles::{Bundles, LocalFile};
use madake_world::editing::{Editing, NewMark};
use madake_world::scene::{Piece, Shape};
use madake_world::{MAX_POLYLINE_POINTS, Pose, environment::Environment};
use nalgebra::{Point3, Vector3};
use serde_json::{Value, json};

/// A point that is further than this from every model stays where it is in the world. In metres.
const MAX_DISTANCE_TO_MODEL: f64 = 0.005;
const MAX_MARKS: usize = 1000;

/// The marks of a file, and the types of the markups that are left out.
type PlacedMarks = (Vec<NewMark>, Vec<String>);

enum ImportStep {
    ReadingModels(ModelReader),
    Placing(Ticket<PlacedMarks>),
}

/// An import of 3D Slicer's markups in progress.
pub struct MarkupsImport {
    file: LocalFile,
    /// The rotation from the file's coordinates to the world's.
    to_world: Pose,
    node: NodeId,
    step: ImportStep,
}

impl MarkupsImport {
    /// Starts to read the file at `path`. `node` is woken when [`poll`](Self::poll) can go on.
    pub fn begin<M: 'static>(
        host: &Host<M>,
        environment: &Environment,
        node: NodeId,
        path: &str,
    ) -> Result<Self> {
        let scene = SceneSnapshot::take(host, environment)?;
        let is_placeholder = |piece: &Piece| matches!(piece.shape, RSome(Shape::Placeholder));
        if scene.models().next().is_none() && scene.pieces.iter().any(is_placeholder) {
            return Err(
                "the marks need their model, which is not loaded yet; add them when it is".into()
            );
        }
        host.wake(node);
        Ok(Self {
            file: host.service::<Bundles>()?.local_file(path.into())?,
            to_world: scene.space().rotation_from_world().inverse(),
            node,
            step: ImportStep::ReadingModels(ModelReader::begin(host, node, &scene, None)?),
        })
    }

    /// Goes on as far as it can. Returns the number of marks once they have been added.
    pub fn poll<M: 'static>(&mut self, host: &Host<M>) -> Result<Option<usize>> {
        let path = &self.file.path;
        match &mut self.step {
            ImportStep::ReadingModels(reader) => {
                if let Some(models) = reader.poll()? {
                    let file = self.file.clone();
                    let to_world = self.to_world;
                    let work = move || read_and_place(&file, to_world, &build_meshes(models));
                    self.step =
                        ImportStep::Placing(madake_kit::in_background(host, self.node, work)?);
                }
                Ok(None)
            }
            ImportStep::Placing(ticket) => {
                let Some(placed) = ticket.redeem() else { return Ok(None) };
                let (marks, mut left_out) =
                    placed.map_err(|why| format!("cannot read {path}: {why}"))?;
                left_out.sort();
                left_out.dedup();
                if !left_out.is_empty() {
                    host.warn(format!("{path} has markups that are unfinished or that Madake lacks, and they are left out: {}", left_out.join(", ")));
                }
                let count = marks.len();
                host.find::<Editing>().ok_or("the session has ended")?.add_marks(marks.into())?;
                Ok(Some(count))
            }
        }
    }
}

fn read_and_place(file: &LocalFile, to_world: Pose, models: &[PlacedModel]) -> Result<PlacedMarks> {
    let (marks, left_out) = markups::decode(&file.files.read(&file.path)?)?;
    if marks.len() > MAX_MARKS || marks.iter().any(|mark| mark.points.len() > MAX_POLYLINE_POINTS) {
        return Err(format!("a file may have {MAX_MARKS} marks, and a curve {MAX_POLYLINE_POINTS} points; save fewer").into());
    }
    let in_world = |point: &[f64; 3]| Point3::from(to_world.place(*point));
    let points = Vec::from_iter(marks.iter().flat_map(|mark| &mark.points).map(in_world));
    let surfaces = nearest_surface::find(&points, models, MAX_DISTANCE_TO_MODEL);
    let mut rest = points.into_iter().zip(surfaces);
    let new_mark = |mark: &FileMark| {
        let points = Vec::from_iter(rest.by_ref().take(mark.points.len()));
        NewMark {
            name: mark.kind.into(),
            config: config_of(mark, &points, models).to_string().into(),
        }
    };
    Ok((marks.iter().map(new_mark).collect(), left_out))
}

/// A mark is either on objects or not, so a point that is on no model joins the first that is on one.
fn config_of(
    mark: &FileMark,
    points: &[(Point3<f64>, Option<NearestSurface>)],
    models: &[PlacedModel],
) -> Value {
    let first_model = points.iter().find_map(|(_, surface)| Some(surface.as_ref()?.model));
    let frame_of = |model: Option<usize>| {
        let place = model.map(|model| &models[model].place);
        place
            .map_or(similarity(Pose::default(), 1.0), |place| similarity(place.pose, place.scale))
            .inverse()
    };
    let spot = |point: Point3<f64>, model: Option<usize>, normal: Option<Vector3<f64>>| {
        let to_part = frame_of(model);
        let mut spot = json!({ "position": (to_part * point).coords.as_slice() });
        if let Some(ModelPlace { piece, .. }) = model.map(|model| &models[model].place) {
            spot["object"] = piece.object.to_string().into();
            spot["part"] = json!(piece.part);
        }
        if let Some(normal) = normal {
            spot["normal"] = (to_part * normal).as_slice().into();
        }
        spot
    };
    let mut config = json!({ "kind": mark.kind, "text": format!("{:.120}", mark.text) });
    let fields: &[&str] = match mark.kind {
        "drawing" => {
            let start = points[0].0;
            let offset = |(point, _): &(Point3<f64>, _)| {
                <[f32; 3]>::from((frame_of(first_model) * (point - start)).cast())
            };
            config["at"] = spot(start, first_model, None);
            config["points"] = json!(Vec::from_iter(points.iter().map(offset)));
            &[]
        }
        "angle" => &["at", "vertex", "to"],
        _ => &["at", "to"],
    };
    for (field, (point, surface)) in fields.iter().zip(points) {
        let model = surface.map(|surface| surface.model).or(first_model);
        config[*field] = spot(*point, model, surface.map(|surface| surface.normal));
    }
    config
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_world::bundles::Files;

    /// Imports a file of one markup that has this many points.
    fn import(kind: &str, points: usize) -> Result<PlacedMarks> {
        let points = vec![json!({ "position": [1, 2, 3] }); points];
        let text = json!({ "markups": [{ "type": kind, "controlPoints": points }] }).to_string();
        let files = Files::new(move |_| Ok(text.clone().into_bytes()));
        read_and_place(&LocalFile { files, path: "a.mrk.json".into() }, Pose::default(), &[])
    }

    #[test]
    fn a_file_has_up_to_a_thousand_marks_and_a_curve_as_many_points() {
        for (kind, marks) in [("Fiducial", 1000), ("Curve", 1)] {
            assert_eq!(import(kind, 1000).unwrap().0.len(), marks);
            assert!(import(kind, 1001).err().unwrap().to_string().contains("save fewer"));
        }
    }
}
