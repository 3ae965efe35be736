//! Builds scene nodes from a snapshot's pieces, and applies tints and cuts to their objects.

use super::scans::ScanNode;
use crate::mesh_cache::{LoadStatus, MeshCache};
use crate::render_model::RenderModel;
use crate::text_raster;
use madake_kit::has_known_unit;
use madake_module::abi::{RArc, RSome, RString, RVec};
use madake_world::scene::{ModelFile, Piece, PieceId, Shape, Weights};
use madake_world::{
    Align, Axes, Colour, Motion, Part, PeerId, Pose, directory::ObjectId, units::ModelSize,
};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub(crate) const UNTINTED: Colour = [1.0; 4];
const INVISIBLE: Colour = [1.0, 1.0, 1.0, 0.0];

pub(crate) enum NodeShape {
    Nothing,
    /// A mesh. It is translated by `offset` in model units, scaled by `scale`, and then rotated
    /// from `axes` to the part's axes.
    Solid {
        render_model: Arc<RenderModel>,
        scale: [f64; 3],
        offset: [f64; 3],
        axes: Axes,
    },
    /// A wire cube for an object that is not loaded, sized in proportion to the rest of the scene.
    Placeholder(Arc<RenderModel>),
    Pin,
    Ruler(Part),
    /// An angle, with the parts that are its vertex and its far end.
    Angle(Part, Part),
    Polyline(RArc<RVec<[f32; 3]>>),
    Cut,
    Tint,
    /// A camera viewpoint, with the radius around the part to keep in view.
    Viewpoint(f64),
}

impl NodeShape {
    pub(crate) fn render_model(&self) -> Option<&Arc<RenderModel>> {
        match self {
            Self::Solid { render_model, .. } | Self::Placeholder(render_model) => {
                Some(render_model)
            }
            _ => None,
        }
    }
}

/// One part of one object, as the viewer draws it.
pub(crate) struct SceneNode {
    pub(crate) id: PieceId,
    pub(crate) shape: NodeShape,
    /// The model's size and unit, if the shape is a model file that has loaded.
    pub(crate) model: Option<ModelSize>,
    /// The scan, if the piece is one that has loaded. The shape then only gives its size, and is not drawn.
    pub(crate) scan: Option<ScanNode>,
    pub(crate) colour: Option<Colour>,
    /// The opacity after tinting, which is used instead of the alpha of `colour`.
    pub(crate) opacity: f32,
    pub(crate) label: RString,
    pub(crate) weights: Weights,
    pub(crate) motion: Motion,
    /// The pose at which the body of the node's object began.
    pub(crate) start: Pose,
    /// The object that this part is attached to, as a mark is.
    pub(crate) anchor: Option<ObjectId>,
    pub(crate) avatar_of: Option<PeerId>,
    pub(super) is_personal: bool,
    /// Whether the shape is a scan or a model file in patient space, even if it is hidden.
    pub(super) is_patient: bool,
    pub(super) is_handle: bool,
    /// Whether the shape is text. Text casts no shadow, since the shadow would be that of its quad.
    pub(crate) is_text: bool,
    /// Whether the part is attached to a placeholder, or to a model whose unit is not known.
    pub(crate) is_on_unknown_unit: bool,
    /// Whether a drawing or an end of a ruler is attached to this node's model.
    pub(super) has_ruler: bool,
    /// The index of the node that `motion` is relative to. If that node is missing, this is the
    /// node's own index, and the resulting cycle leaves the node unplaced.
    pub(super) parent: Option<usize>,
    /// The index of the cutting plane's node, if a plane clips this node.
    pub(super) cut: Option<usize>,
}

impl SceneNode {
    /// Whether the node has geometry and is shared content, as opposed to an avatar or a stylus.
    pub(crate) fn is_content(&self) -> bool {
        self.shape.render_model().is_some() && !self.is_personal
    }

    fn tint(&mut self, tint: Colour) {
        self.opacity *= tint[3];
        if tint[..3] != UNTINTED[..3] {
            self.colour = Some(tint);
        }
        if tint[3] <= 0.0 {
            self.shape = NodeShape::Nothing;
            self.label = RString::new();
        }
    }
}

/// Whether two snapshots would be drawn alike. Meshes and model files are compared by address.
pub(crate) fn snapshots_equal(these: &[Piece], those: &[Piece]) -> bool {
    let is_same_shape = |a: Option<&Shape>, b: Option<&Shape>| match (a, b) {
        (Some(Shape::File(a)), Some(Shape::File(b))) => std::ptr::eq(&**a, &**b),
        (Some(Shape::Scan(a, c)), Some(Shape::Scan(b, d))) => {
            (a.bundle, &a.path, a.centre, c) == (b.bundle, &b.path, b.centre, d)
        }
        (Some(Shape::Voxels(a)), Some(Shape::Voxels(b))) => {
            (a.bundle, &a.path) == (b.bundle, &b.path)
        }
        (Some(Shape::Geometry(a)), Some(Shape::Geometry(b))) => std::ptr::eq(&**a, &**b),
        (Some(Shape::Cuboid(a)), Some(Shape::Cuboid(b))) => a == b,
        (Some(Shape::Sphere(a)), Some(Shape::Sphere(b))) => a == b,
        (Some(Shape::Viewpoint(a)), Some(Shape::Viewpoint(b))) => a == b,
        (Some(Shape::Text(a, c, e)), Some(Shape::Text(b, d, f))) => (a, c, e) == (b, d, f),
        (Some(Shape::Cylinder(a, c)), Some(Shape::Cylinder(b, d))) => (a, c) == (b, d),
        (Some(Shape::Angle(a, c)), Some(Shape::Angle(b, d))) => (a, c) == (b, d),
        (Some(Shape::Polyline(a)), Some(Shape::Polyline(b))) => std::ptr::eq(&**a, &**b),
        (Some(Shape::Ruler(a)), Some(Shape::Ruler(b))) => a == b,
        _ => a.map(std::mem::discriminant) == b.map(std::mem::discriminant),
    };
    let rest = |piece: &Piece| {
        (
            piece.id(),
            piece.colour,
            piece.motion,
            piece.weights,
            piece.anchor,
            piece.avatar_of,
            piece.is_handle,
            piece.start,
        )
    };
    let is_same = |(a, b): (&Piece, &Piece)| {
        rest(a) == rest(b)
            && a.label == b.label
            && is_same_shape(a.shape.as_ref().into(), b.shape.as_ref().into())
    };
    these.len() == those.len() && these.iter().zip(those).all(is_same)
}

/// `hidden` are the objects that the user has hidden from themselves.
pub(super) fn build_nodes(
    pieces: &[Piece],
    hidden: &BTreeSet<ObjectId>,
    mesh_cache: &mut MeshCache,
) -> Vec<SceneNode> {
    let index_of = |id| pieces.binary_search_by_key(&id, Piece::id).ok();
    let node = |(index, piece): (usize, &Piece)| {
        let anchor = piece.anchor.into_option();
        let body = (piece.part != Part::BODY).then_some(PieceId { part: Part::BODY, ..piece.id() });
        let scan = scan_node(piece, pieces, mesh_cache);
        let (shape, label) = match &scan {
            Some(scan) => (ellipsoid_in(scan, mesh_cache), piece.label.clone()),
            None => shape_and_label(piece, mesh_cache),
        };
        let model = match (&piece.shape, &shape) {
            (RSome(Shape::File(file)), NodeShape::Solid { render_model, .. }) => {
                Some(file.size(&render_model.model))
            }
            _ => None,
        };
        SceneNode {
            id: piece.id(),
            shape,
            model,
            scan,
            colour: piece.colour.into(),
            opacity: piece.colour.map_or(1.0, |[.., opacity]| opacity),
            label,
            weights: piece.weights,
            motion: piece.motion,
            start: piece.start,
            anchor: anchor.map(|anchor| anchor.object),
            avatar_of: piece.avatar_of.into(),
            is_personal: piece.is_personal,
            is_patient: matches!(&piece.shape, RSome(Shape::File(file) | Shape::Scan(file, _)) if file.axes.is_patient_space()),
            is_handle: piece.is_handle,
            is_text: matches!(piece.shape, RSome(Shape::Text(..))),
            is_on_unknown_unit: false,
            has_ruler: false,
            parent: anchor.or(body).map(|id| index_of(id).unwrap_or(index)),
            cut: None,
        }
    };
    let mut nodes = Vec::from_iter(pieces.iter().enumerate().map(node));
    mesh_cache.evict_unused();
    for (index, piece) in pieces.iter().enumerate() {
        let Some(anchor) = piece.anchor.into_option().and_then(index_of) else { continue };
        nodes[index].is_on_unknown_unit = matches!(pieces[anchor].shape, RSome(Shape::Placeholder));
        if let RSome(Shape::File(file)) = &pieces[anchor].shape {
            let is_known = nodes[anchor].model.map_or(file.is_unit_stated, has_known_unit);
            nodes[index].is_on_unknown_unit = !is_known;
            let body = index_of(PieceId { part: Part::BODY, ..piece.id() });
            nodes[anchor].has_ruler |= body.is_some_and(|body| {
                matches!(nodes[body].shape, NodeShape::Ruler(_) | NodeShape::Polyline(_))
            });
        }
    }

    // Of two cuts or two tints on one object, the one with the higher id wins, so that every
    // participant sees the same.
    let mut cuts = HashMap::new();
    let mut tints = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        match node.shape {
            NodeShape::Cut => {
                cuts.insert(node.anchor, index);
            }
            NodeShape::Tint => tints.extend(node.anchor.zip(node.colour)),
            _ => {}
        }
    }
    tints.extend(hidden.iter().map(|object| (*object, INVISIBLE)));
    for node in nodes.iter_mut().filter(|node| node.is_content()) {
        node.cut = cuts.get(&Some(node.id.object)).or(cuts.get(&None)).copied();
        if let Some(tint) = tints.get(&node.id.object) {
            node.tint(*tint);
        }
    }
    nodes
}

/// The best of a scan that has loaded: its whole voxels, or else its preview.
fn scan_node(piece: &Piece, pieces: &[Piece], mesh_cache: &mut MeshCache) -> Option<ScanNode> {
    let RSome(Shape::Scan(preview, view)) = &piece.shape else { return None };
    let voxels = pieces.iter().find_map(|mark| match &mark.shape {
        RSome(Shape::Voxels(file)) if mark.anchor == RSome(piece.id()) => Some(file),
        _ => None,
    });
    let mut loaded = |file: &RArc<ModelFile>| match mesh_cache.volume(file) {
        LoadStatus::Loaded(volume) => Some(volume),
        _ => None,
    };
    let coarse = loaded(preview);
    let whole = voxels.and_then(loaded);
    Some(ScanNode {
        is_coarse: whole.as_ref().is_none_or(|volume| volume.is_reduced),
        volume: whole.or(coarse)?,
        view: *view,
        centre: preview.centre.unwrap_or_default().into(),
    })
}

/// The corners of a scan are mostly air, so a view is framed on this.
fn ellipsoid_in(scan: &ScanNode, mesh_cache: &MeshCache) -> NodeShape {
    let radii = scan.volume.bounds[1] - scan.volume.centre();
    NodeShape::Solid {
        render_model: mesh_cache.primitives.sphere.clone(),
        scale: (radii * 1e-3).into(),
        offset: (scan.volume.centre().coords - scan.centre).component_div(&radii).into(),
        axes: Axes::Lps,
    }
}

fn shape_and_label(piece: &Piece, mesh_cache: &mut MeshCache) -> (NodeShape, RString) {
    let solid = |render_model: &Arc<RenderModel>, size: [f32; 3]| NodeShape::Solid {
        render_model: render_model.clone(),
        scale: size.map(f64::from),
        offset: [0.0; 3],
        axes: Axes::YUp,
    };
    let placeholder =
        |mesh_cache: &MeshCache| NodeShape::Placeholder(mesh_cache.primitives.wire_cube.clone());
    let shape = match piece.shape.as_ref().into_option() {
        None => NodeShape::Nothing,
        // An avatar gets no placeholder, which would not be at its participant's position.
        Some(Shape::Placeholder) if piece.avatar_of.is_some() => {
            return (NodeShape::Nothing, RString::new());
        }
        Some(Shape::Placeholder) => placeholder(mesh_cache),
        Some(Shape::Cuboid(size)) => solid(&mesh_cache.primitives.cube, *size),
        Some(Shape::Sphere(radius)) => solid(&mesh_cache.primitives.sphere, [*radius; 3]),
        Some(&Shape::Cylinder(radius, length)) => {
            solid(&mesh_cache.primitives.cylinder, [radius, length, radius])
        }
        Some(Shape::Geometry(geometry)) if geometry.positions.is_empty() => NodeShape::Nothing,
        Some(Shape::Geometry(geometry)) => {
            let render_model = mesh_cache.geometry(geometry);
            let offset = render_model.model.centre;
            NodeShape::Solid { render_model, scale: [1.0; 3], offset, axes: Axes::YUp }
        }
        Some(Shape::File(file)) => match mesh_cache.file(file) {
            LoadStatus::Loaded(render_model) => {
                let origin = file.origin(&render_model.model);
                let offset = [0, 1, 2].map(|axis| render_model.model.centre[axis] - origin[axis]);
                NodeShape::Solid { render_model, scale: [file.scale; 3], offset, axes: file.axes }
            }
            LoadStatus::Loading => {
                return (placeholder(mesh_cache), format!("{} (loading)", file.path).into());
            }
            LoadStatus::Unreadable => {
                return (placeholder(mesh_cache), format!("{} (unreadable)", file.path).into());
            }
        },
        Some(Shape::Scan(preview, _)) => {
            let is_loading = matches!(mesh_cache.volume(preview), LoadStatus::Loading);
            return (
                placeholder(mesh_cache),
                if is_loading { "scan (loading)" } else { "scan (unreadable)" }.into(),
            );
        }
        Some(Shape::Voxels(_)) => NodeShape::Nothing,
        Some(Shape::Pin) => NodeShape::Pin,
        Some(Shape::Ruler(to)) => NodeShape::Ruler(*to),
        Some(Shape::Angle(vertex, to)) => NodeShape::Angle(*vertex, *to),
        Some(Shape::Polyline(points)) => NodeShape::Polyline(points.clone()),
        Some(Shape::Cut) => NodeShape::Cut,
        Some(Shape::Tint) => NodeShape::Tint,
        Some(Shape::Text(text, height, align)) => {
            let (render_model, [across, down]) = mesh_cache.text(text);
            let shift = match align {
                Align::Left => 0.5,
                Align::Centre => 0.0,
                Align::Right => -0.5,
            };
            let scale = [f64::from(*height / text_raster::HEIGHT); 3];
            let offset =
                [shift * (across - 2.0 * f64::from(text_raster::MARGIN)), -down / 2.0, 0.0];
            NodeShape::Solid { render_model, scale, offset, axes: Axes::YUp }
        }
        Some(Shape::Viewpoint(radius)) => NodeShape::Viewpoint((*radius).into()),
    };
    (shape, piece.label.clone())
}
