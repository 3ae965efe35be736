//! The state machine of one export: gathers what the file needs, and then writes it.

use crate::measurements::{Measurement, Measurer};
use crate::placed_model::{ModelReader, SceneModel, build_meshes};
use crate::{glb, markups, snapshot::SceneSnapshot, stl, table};
use madake_files::{FileKind, write_private_file};
use madake_kit::{Page, has_extension};
use madake_module::{Error, Host, NodeId, Result, Ticket, abi::RSome};
use madake_world::controls::{ControlKind, Controls};
use madake_world::{Part, directory::ObjectId, environment::Environment};
use madake_world::{models::Elements, scene::Shape};
use std::{collections::BTreeMap, path::PathBuf};

/// An object that is within this many metres and radians of where it began has not been moved.
const MIN_MOVEMENT: f64 = 1e-7;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Stl,
    Glb,
    Table,
    Markups,
}

enum ExportStep {
    Measuring(Measurer),
    Reading(ModelReader),
    Writing(Ticket<()>),
}

/// An export in progress.
pub struct Export {
    path: String,
    format: Format,
    node: NodeId,
    step: ExportStep,
}

impl Export {
    /// Starts to export in the format that `path` ends in. `node` is woken when [`poll`](Self::poll) can go on.
    pub fn begin<M: 'static>(
        host: &Host<M>,
        environment: &Environment,
        node: NodeId,
        object: Option<ObjectId>,
        path: String,
    ) -> Result<Self> {
        let formats = [
            (".stl", Format::Stl),
            (".glb", Format::Glb),
            (".csv", Format::Table),
            (".mrk.json", Format::Markups),
        ];
        let found = formats.into_iter().find(|(extension, _)| has_extension(&path, &[extension]));
        let (_, format) =
            found.ok_or("the file's name must end in .stl, .glb, .csv or .mrk.json")?;
        let step = match (format, object) {
            (Format::Stl, None) => {
                return Err("an STL file holds one object; name that object".into());
            }
            (Format::Table | Format::Markups, Some(_)) => {
                return Err("that file holds all the marks; name no object".into());
            }
            (Format::Table | Format::Markups, None) => ExportStep::Measuring(Measurer::default()),
            (Format::Stl | Format::Glb, _) => {
                let scene = SceneSnapshot::take(host, environment)?;
                if object.is_none() {
                    warn_of_omissions(host, &scene, &path);
                }
                ExportStep::Reading(ModelReader::begin(host, node, &scene, object)?)
            }
        };
        host.wake(node);
        Ok(Self { path, format, node, step })
    }

    /// The path that the user gave.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Goes on as far as it can, and returns whether the file has been written.
    pub fn poll<M: 'static>(&mut self, host: &Host<M>, environment: &Environment) -> Result<bool> {
        match &mut self.step {
            ExportStep::Measuring(measurer) => {
                let Some(mut rows) = measurer.poll(host, environment, self.node)? else {
                    return Ok(false);
                };
                let scene = SceneSnapshot::take(host, environment)?;
                if self.format == Format::Table {
                    rows.extend(movements(&scene));
                    rows.extend(readouts(host, &scene)?);
                }
                let rotation = scene.space().rotation_from_world();
                for point in rows.iter_mut().flat_map(|row| &mut row.points) {
                    *point = rotation.place(*point).map(|metres| metres * 1e3);
                }
                match self.format {
                    Format::Table => self.write(host, table::KIND, move || table::encode(&rows)),
                    _ => self.write(host, markups::KIND, move || Ok(markups::encode(&rows))),
                }
            }
            ExportStep::Reading(reader) => {
                let Some(mut models) = reader.poll()? else { return Ok(false) };
                models.retain(SceneModel::has_triangles);
                if models.is_empty() {
                    return Err(
                        "only a model or a mesh with triangles can be exported, once it has loaded here"
                            .into(),
                    );
                }
                match self.format {
                    Format::Stl => {
                        self.write(host, stl::KIND, move || Ok(stl::encode(&build_meshes(models))))
                    }
                    _ => self.write(host, glb::KIND, move || glb::encode(&build_meshes(models))),
                }
            }
            ExportStep::Writing(ticket) => Ok(ticket.redeem().transpose()?.is_some()),
        }
    }

    /// A page offers the file as a download. Elsewhere a thread writes it, so that the session never waits.
    fn write<M: 'static>(
        &mut self,
        host: &Host<M>,
        kind: FileKind,
        encode: impl FnOnce() -> Result<Vec<u8>> + Send + 'static,
    ) -> Result<bool> {
        if let Some(page) = host.find::<Page>() {
            return page
                .download(self.path.as_str().into(), encode()?.as_slice().into())
                .map(|()| true);
        }
        let path = PathBuf::from(&self.path);
        let write = move || {
            kind.check(&path).map_err(Error::new)?;
            write_private_file(&path, &encode()?).map_err(Error::new)
        };
        self.step = ExportStep::Writing(madake_kit::in_background(host, self.node, write)?);
        Ok(false)
    }
}

fn warn_of_omissions<M: 'static>(host: &Host<M>, scene: &SceneSnapshot, path: &str) {
    let mut omitted = BTreeMap::new();
    for piece in scene.pieces.iter().filter(|piece| !piece.is_personal) {
        let why = match &piece.shape {
            RSome(Shape::Placeholder) => "has not loaded here",
            RSome(Shape::Scan(..)) => "is a scan",
            RSome(Shape::Geometry(geometry)) => match *geometry.elements {
                Elements::Triangles(_) => continue,
                Elements::Lines(_) | Elements::Points => "is made of lines or points",
            },
            _ => continue,
        };
        omitted.insert(piece.object, why);
    }
    for (id, why) in omitted {
        let name = scene.names.get(&id).map_or("an object", String::as_str);
        host.warn(format!("{name} {why}, so {path} will lack it"));
    }
}

/// A row for each model that has been moved, with where its centre began and where it is.
fn movements(scene: &SceneSnapshot) -> impl Iterator<Item = Measurement> {
    scene.models().filter(|(piece, _)| piece.part == Part::BODY).filter_map(|(piece, _)| {
        let (pose, _) = scene.locate(piece)?;
        let metres = pose.distance_to(piece.start);
        let radians = pose.angle_to(piece.start);
        let name = scene.names.get(&piece.object)?;
        (metres.max(radians) > MIN_MOVEMENT).then(|| Measurement {
            id: piece.object.to_string(),
            name: name.clone(),
            kind: "movement",
            text: String::new(),
            objects: vec![Some(name.clone())],
            points: vec![piece.start.position, pose.position],
            metres: Some(metres),
            degrees: Some(radians.to_degrees()),
        })
    })
}

/// A row for each readout among the objects' controls, which is how an object reports a result.
fn readouts<M: 'static>(host: &Host<M>, scene: &SceneSnapshot) -> Result<Vec<Measurement>> {
    let Some(controls) = host.find::<Controls>() else { return Ok(Vec::new()) };
    let rows = controls.list()?.into_iter().filter_map(|control| {
        let ControlKind::Readout(text) = control.kind else { return None };
        Some(Measurement {
            id: control.object.to_string(),
            name: control.name.into(),
            kind: "readout",
            text: text.into(),
            objects: vec![scene.names.get(&control.object).cloned()],
            points: Vec::new(),
            metres: None,
            degrees: None,
        })
    });
    Ok(rows.collect())
}
