//! Finds the triangles for each shape in the scene, and has model files read.

use crate::layout::{Figure, Item, Stance};
use crate::{View, primitives};
use madake_module::abi::{RArc, RString};
use madake_module::{Host, NodeId, Ticket};
use madake_world::bundles::Digest;
use madake_world::models::{Model, Models};
use madake_world::scene::{ModelFile, Piece, Shape, Triangles};
use madake_world::{Motion, Part};
use std::collections::HashMap;
use std::sync::Arc;

enum File {
    Reading(Ticket<RArc<Model>>),
    Read(Arc<Figure>),
    Unreadable,
}

/// What the last snapshot used. Whatever the next one does not use is dropped.
#[derive(Default)]
struct InUse {
    files: HashMap<(Digest, RString), File>,
    /// By address, which stays unique while the mesh is held here.
    meshes: HashMap<*const Triangles, (RArc<Triangles>, Arc<Figure>)>,
}

pub(crate) struct Figures {
    models: Models,
    cube: Arc<Figure>,
    sphere: Arc<Figure>,
    cylinder: Arc<Figure>,
    frame: Arc<Figure>,
    in_use: InUse,
}

impl Figures {
    pub(crate) fn new(models: Models) -> Self {
        use primitives::{cube, cylinder, frame, sphere};
        let [cube, sphere, cylinder, frame] = [cube(), sphere(), cylinder(), frame()];
        Self { models, cube, sphere, cylinder, frame, in_use: InUse::default() }
    }

    pub(crate) fn is_reading(&self) -> bool {
        self.in_use.files.values().any(|file| matches!(file, File::Reading(_)))
    }

    /// Takes in the models that have been read, and says whether there were any.
    pub(crate) fn take_in(&mut self, host: &Host<View>) -> bool {
        let mut has_news = false;
        for file in self.in_use.files.values_mut() {
            let File::Reading(ticket) = file else { continue };
            *file = match ticket.redeem() {
                None => continue,
                Some(Ok(model)) => {
                    model.warnings.iter().for_each(|warning| host.warn(warning));
                    File::Read(Figure::new(model))
                }
                Some(Err(error)) => {
                    host.warn(error);
                    File::Unreadable
                }
            };
            has_news = true;
        }
        has_news
    }

    /// What to draw for these pieces. `node` is woken when a model that they wait for is read.
    pub(crate) fn dress(&mut self, pieces: &[Piece], host: &Host<View>, node: NodeId) -> Vec<Item> {
        let mut before = std::mem::take(&mut self.in_use);
        let mut items = Vec::new();
        for parts in pieces.chunk_by(|a, b| a.object == b.object) {
            let body = parts
                .iter()
                .find(|it| it.part == Part::BODY)
                .map_or_else(Motion::default, |it| it.motion);
            for piece in parts {
                let mut label = piece.label.to_string();
                let scaled = |figure: &Arc<Figure>, size: [f32; 3]| {
                    Some((
                        figure.clone(),
                        Stance::Scaled { scale: size.map(f64::from), offset: [0.0; 3] },
                    ))
                };
                let placeholder = Some((self.frame.clone(), Stance::Placeholder));
                let figure = match piece.shape.as_ref().into_option() {
                    None => None,
                    Some(Shape::Placeholder) => placeholder,
                    Some(Shape::Cuboid(size)) => scaled(&self.cube, *size),
                    Some(Shape::Sphere(radius)) => scaled(&self.sphere, [*radius; 3]),
                    Some(&Shape::Cylinder(radius, length)) => {
                        scaled(&self.cylinder, [radius, length, radius])
                    }
                    Some(Shape::Mesh(mesh)) => scaled(&self.mesh(mesh, &mut before), [1.0; 3]),
                    Some(Shape::File(file)) => match self.file(file, &mut before, host, node) {
                        File::Read(figure) => {
                            let offset =
                                if file.centred { [0.0; 3] } else { figure.model.centre() };
                            Some((
                                figure.clone(),
                                Stance::Scaled { scale: [file.scale; 3], offset },
                            ))
                        }
                        unread => {
                            let why = if matches!(unread, File::Unreadable) {
                                "unreadable"
                            } else {
                                "loading"
                            };
                            label = format!("{} ({why})", file.path);
                            placeholder
                        }
                    },
                };
                let motion = (piece.part != Part::BODY).then_some(piece.motion);
                let (object, part, colour) = (piece.object, piece.part, piece.colour.into());
                items.push(Item { object, part, body, motion, figure, colour, label });
            }
        }
        items
    }

    fn mesh(&mut self, mesh: &RArc<Triangles>, before: &mut InUse) -> Arc<Figure> {
        let address: *const Triangles = &**mesh;
        let convert = || (mesh.clone(), primitives::smooth(&mesh.positions, &mesh.triangles));
        let entry = self.in_use.meshes.entry(address);
        entry.or_insert_with(|| before.meshes.remove(&address).unwrap_or_else(convert)).1.clone()
    }

    fn file(
        &mut self,
        file: &ModelFile,
        before: &mut InUse,
        host: &Host<View>,
        node: NodeId,
    ) -> &File {
        self.in_use.files.entry((file.bundle, file.path.clone())).or_insert_with_key(|key| {
            before.files.remove(key).unwrap_or_else(|| {
                let (reply, ticket) = host.ticket(node);
                // If the call fails, the dropped reply says so.
                let _ = self.models.read(file.files.clone(), file.path.as_rstr(), reply);
                File::Reading(ticket)
            })
        })
    }
}
