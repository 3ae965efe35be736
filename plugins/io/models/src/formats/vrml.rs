//! Static VRML97 worlds.
//!
//! [`syntax`] reads each file into a [`graph`], and [`walk`] finds where the shapes are. Only then,
//! with their number known, do they become triangles.

mod appearance;
mod faces;
mod files;
mod graph;
mod primitives;
mod syntax;
#[cfg(test)]
mod tests;
mod tokens;
mod walk;

use crate::{folder::Folder, surface::Surface};
use appearance::Look;
use madake_module::Result;
use std::collections::{BTreeSet, HashMap};
use walk::{Geometry, Shape};

/// The kinds of node that were left out.
type Unsupported = BTreeSet<String>;

pub(super) fn parse(bytes: Vec<u8>, folder: &mut Folder) -> Result<Vec<Surface>> {
    let (shapes, mut unsupported) = walk::shapes(&bytes, folder)?;
    let (mut surfaces, mut places) = (Vec::<Surface>::new(), HashMap::new());
    for Shape { node, geometry, transform } in shapes {
        let mut surface = match geometry {
            Geometry::Faces(faces) => faces::surface(&faces, &mut folder.warnings)?,
            Geometry::Primitive(primitive) => primitive.surface(),
        };
        surface.place(&transform);
        let look = Look::of(&node, &mut surface, folder, &mut unsupported)?;
        // CAD programs write a shape for each face, and each mesh costs a draw call.
        match places.get(&look) {
            Some(&nth) => Surface::append(&mut surfaces[nth], surface),
            None => {
                places.insert(look, surfaces.len());
                surfaces.push(surface);
            }
        }
    }
    folder.warnings.sort();
    folder.warnings.dedup();
    if !unsupported.is_empty() {
        let kinds = Vec::from_iter(unsupported.iter().take(40).map(|it| format!("{it:.40}")));
        folder.warnings.insert(0, format!("these nodes are left out: {}", kinds.join(", ")));
    }
    Ok(surfaces)
}
