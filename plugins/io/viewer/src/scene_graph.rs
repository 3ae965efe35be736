//! The scene graph, evaluated at one instant for drawing, framing and picking.

pub(crate) mod marks;
mod nodes;
mod scans;

pub(crate) use nodes::{NodeShape, SceneNode, UNTINTED, snapshots_equal};
pub(crate) use scans::ScanNode;

use crate::geometry::{Plane, Ray, Sphere, isometry};
use crate::mesh_cache::MeshCache;
use crate::pick_hit::PickHit;
use crate::render_model::RenderModel;
use madake_kit::has_known_unit;
use madake_module::{Time, abi::RSome};
use madake_world::scene::{Piece, PieceId, Shape};
use madake_world::{Axes, Motion, Part, PeerId, Pose, directory::ObjectId, units::ModelSize};
use nalgebra::{Matrix4, Point3, Similarity3, Vector3};
use std::{collections::BTreeSet, sync::Arc};

/// A placeholder's edge length, as a fraction of the radius of the scene's solid shapes, as it last
/// was. In metres if there have been none.
const PLACEHOLDER_SIZE: f64 = 0.3;
/// A longer chain of parts and anchors is assumed to be a cycle, and its nodes are not placed.
const MAX_HIERARCHY_DEPTH: usize = 8;

/// A node's transforms and bounds in world space.
#[derive(Clone, Copy)]
pub(crate) struct NodePlacement {
    /// The transform from the part's space to world space.
    pub(crate) frame: Similarity3<f64>,
    /// The transform from the space of the node's [`RenderModel`] to world space.
    pub(crate) transform: Matrix4<f64>,
    pub(crate) bounds: Sphere,
}

/// The bounds and the lowest Y of the current objects, accumulated over every frame since the last
/// reset, so that a moving object does not make the view and the ground oscillate. Avatars,
/// styluses and marks do not count.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct SceneExtent {
    pub(crate) bounds: Sphere,
    pub(crate) floor: f64,
}

pub(crate) struct UnknownUnitModel {
    pub(crate) object: ObjectId,
    pub(crate) size: ModelSize,
    pub(crate) has_ruler: bool,
}

#[derive(Default)]
pub(crate) struct SceneGraph {
    /// The nodes, sorted by id.
    nodes: Vec<SceneNode>,
    placements: Vec<Option<NodePlacement>>,
    /// The indices of the nodes whose placements may be out of date.
    dirty: Vec<usize>,
    /// The objects that the user has hidden from themselves. A change takes effect in [`Self::set`].
    pub(crate) hidden: BTreeSet<ObjectId>,
    pub(crate) extent: Option<SceneExtent>,
    /// The radius of the solid shapes, when there last were any.
    solid_radius: Option<f64>,
    /// A counter that increases whenever anything may have moved or changed.
    pub(crate) revision: u64,
}

impl SceneGraph {
    /// Replaces the nodes with those of a snapshot. Returns whether any model's unit has changed.
    pub(crate) fn set(&mut self, pieces: &[Piece], mesh_cache: &mut MeshCache) -> bool {
        if pieces.iter().any(|piece| matches!(piece.shape, RSome(Shape::Placeholder))) {
            self.measure_solids();
        }
        let old = std::mem::replace(
            &mut self.nodes,
            nodes::build_nodes(pieces, &self.hidden, mesh_cache),
        );
        let content_key = |node: &SceneNode| {
            node.is_content().then(|| (node.id, std::mem::discriminant(&node.shape)))
        };
        let has_new_unit = self.nodes.iter().any(|node| {
            let Some(size) = node.model else { return false };
            let before = old.binary_search_by_key(&node.id, |old_node| old_node.id).ok();
            before
                .and_then(|index| old[index].model)
                .is_some_and(|old_size| old_size.scale != size.scale)
        });
        if has_new_unit
            || !old.iter().filter_map(content_key).eq(self.nodes.iter().filter_map(content_key))
        {
            self.extent = None;
        }
        // Keep the old placements, so that a click before the next frame picks what is on the
        // screen.
        let mut shown = old.iter().zip(&self.placements).peekable();
        let placements = self.nodes.iter().map(|node| {
            while shown.next_if(|(old_node, _)| old_node.id < node.id).is_some() {}
            *shown.next_if(|(old_node, _)| old_node.id == node.id)?.1
        });
        self.placements = placements.collect();
        self.mark_all_dirty();
        self.revision += 1;
        has_new_unit
    }

    /// Discards the accumulated extent, which the next [`Self::advance`] computes afresh.
    pub(crate) fn reset_extent(&mut self) {
        self.extent = None;
        self.mark_all_dirty();
    }

    /// Makes the next [`Self::advance`] recompute every node's placement.
    pub(crate) fn mark_all_dirty(&mut self) {
        self.dirty = (0..self.nodes.len()).collect();
    }

    pub(crate) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn is_moving(&self) -> bool {
        !self.dirty.is_empty()
    }

    pub(crate) fn advance(&mut self, time: Time) {
        let mut dirty = std::mem::take(&mut self.dirty);
        self.revision += u64::from(!dirty.is_empty());
        // A placeholder's size depends on the solid shapes, so those are placed first.
        let mut placeholders = Vec::new();
        dirty.retain(|&index| {
            if matches!(self.nodes[index].shape, NodeShape::Placeholder(_)) {
                placeholders.push(index);
            } else {
                self.update_placement(index, time, 0.0);
            }
            !self.self_and_ancestors(index).all(|node| node.motion.rests_from(time))
        });
        self.dirty = dirty;
        if !placeholders.is_empty() {
            self.measure_solids();
            let edge = PLACEHOLDER_SIZE * self.solid_radius.unwrap_or(1.0);
            for index in placeholders {
                self.update_placement(index, time, edge);
            }
        }
    }

    fn measure_solids(&mut self) {
        let solid = self
            .placed()
            .filter(|(node, _)| node.is_content() && matches!(node.shape, NodeShape::Solid { .. }));
        let bounds = solid.map(|(_, placement)| placement.bounds).reduce(Sphere::union);
        self.solid_radius = bounds.map(|bounds| bounds.radius).or(self.solid_radius);
    }

    pub(crate) fn placed(&self) -> impl Iterator<Item = (&SceneNode, &NodePlacement)> {
        self.nodes
            .iter()
            .zip(&self.placements)
            .filter_map(|(node, placement)| Some((node, placement.as_ref()?)))
    }

    /// The scan `preferred` if it is shown, or else the first that is.
    pub(crate) fn scan(
        &self,
        preferred: Option<ObjectId>,
    ) -> Option<(&SceneNode, &NodePlacement, &ScanNode)> {
        let shown = self.placed().filter(|(node, _)| node.is_content());
        let scans =
            shown.filter_map(|(node, placement)| Some((node, placement, node.scan.as_ref()?)));
        scans.min_by_key(|(node, ..)| Some(node.id.object) != preferred)
    }

    pub(crate) fn get(&self, id: PieceId) -> Option<(&SceneNode, &NodePlacement)> {
        self.at(self.nodes.binary_search_by_key(&id, |node| node.id).ok()?)
    }

    pub(crate) fn body(&self, object: ObjectId) -> Option<(&SceneNode, &NodePlacement)> {
        self.get(PieceId { object, part: Part::BODY })
    }

    pub(crate) fn motion_of(&self, object: ObjectId) -> Option<Motion> {
        self.body(object).map(|(node, _)| node.motion)
    }

    /// The bounding sphere of an object's visible parts, or of all the content if `object` is
    /// `None`.
    pub(crate) fn bounds_of(&self, object: Option<ObjectId>) -> Option<Sphere> {
        let wanted =
            |node: &SceneNode| node.is_content() && object.is_none_or(|id| id == node.id.object);
        self.placed()
            .filter(|(node, _)| wanted(node))
            .map(|(_, placement)| placement.bounds)
            .reduce(Sphere::union)
    }

    pub(crate) fn head_of(&self, peer: PeerId) -> Option<(&SceneNode, &NodePlacement)> {
        let mut bodies = self.placed().filter(|(node, _)| node.id.part == Part::BODY);
        bodies.find(|(node, _)| node.avatar_of == Some(peer) && node.shape.render_model().is_some())
    }

    /// The object's handle, if it has one: the part that moves instead of the body when it is
    /// grabbed.
    pub(crate) fn handle_of(&self, object: ObjectId) -> Option<(&SceneNode, &NodePlacement)> {
        self.placed().find(|(node, _)| node.id.object == object && node.is_handle)
    }

    /// The viewpoint that an object declares, if any: the direction towards the camera, and the
    /// sphere to keep in view.
    pub(crate) fn viewpoint(&self) -> Option<(Vector3<f64>, Sphere)> {
        self.placed().find_map(|(node, NodePlacement { frame, .. })| {
            let NodeShape::Viewpoint(radius) = node.shape else { return None };
            let view = Sphere { centre: Point3::origin(), radius }.transformed_by(frame);
            Some((frame * Vector3::z(), view)).filter(|_| !node.is_personal)
        })
    }

    /// The world transform of the cutting plane that clips `node`, if there is one.
    pub(crate) fn cut_of(&self, node: &SceneNode) -> Option<&Similarity3<f64>> {
        self.at(node.cut?).map(|(_, placement)| &placement.frame)
    }

    /// Whether some model is in patient space, so that the world's axes have anatomical names.
    pub(crate) fn has_patient(&self) -> bool {
        self.nodes.iter().any(|node| {
            let is_upright = node.start.rotation == Pose::default().rotation;
            node.is_patient && is_upright
        })
    }

    /// Whether a length on the screen is a real length: each model's unit is known, and none is resized.
    pub(crate) fn is_true_to_scale(&self) -> bool {
        let is_true = |(node, placement): (&SceneNode, &NodePlacement)| {
            node.model.is_none_or(|size| has_known_unit(size) && placement.frame.scaling() == 1.0)
        };
        self.extent.is_some() && self.placed().all(is_true)
    }

    /// The models whose unit is not known.
    pub(crate) fn unknown_units(&self) -> impl Iterator<Item = UnknownUnitModel> {
        self.nodes.iter().filter_map(|node| {
            let size = node.model.filter(|size| !has_known_unit(*size))?;
            Some(UnknownUnitModel { object: node.id.object, size, has_ruler: node.has_ruler })
        })
    }

    /// The current world position of an earlier hit, whose object may have moved or changed its
    /// unit.
    pub(crate) fn current_position(&self, hit: PickHit) -> Option<Point3<f64>> {
        let (node, placement) = self.get(hit.piece)?;
        let unit_ratio =
            node.model.zip(hit.model_scale).map_or(1.0, |(now, then)| now.scale / then);
        Some(placement.frame * (hit.local * unit_ratio))
    }

    /// The nearest surface that `ray` hits. Avatars, styluses, marks and clipped geometry are
    /// ignored.
    pub(crate) fn pick(&self, ray: &Ray) -> Option<PickHit> {
        let candidates = self.placed().filter(|(node, placement)| {
            node.is_content() && (node.scan.is_some() || ray.passes_through(placement.bounds))
        });
        let hits = candidates.filter_map(|(node, placement)| {
            Some((self.intersect(node, placement, ray)?, node, placement))
        });
        let ((distance, normal), node, placement) = hits.min_by(|a, b| a.0.0.total_cmp(&b.0.0))?;
        let point = ray.at(distance);
        let normal = placement.frame.inverse_transform_vector(&normal).normalize();
        Some(PickHit {
            piece: node.id,
            point,
            local: placement.frame.inverse_transform_point(&point),
            normal,
            model_scale: node.model.map(|size| size.scale),
        })
    }

    fn intersect(
        &self,
        node: &SceneNode,
        placement: &NodePlacement,
        ray: &Ray,
    ) -> Option<(f64, Vector3<f64>)> {
        let cut = self.cut_of(node).map(Plane::of);
        if let Some(scan) = &node.scan {
            return scan.intersect(&placement.frame, ray, cut);
        }
        let inverse = placement.transform.try_inverse()?;
        let origin = inverse.transform_point(&ray.origin);
        let local = Ray { origin, direction: inverse.transform_vector(&ray.direction) };
        let span = cut.map_or(0.0..f64::INFINITY, |plane| ray.span_below(plane));
        let intersection =
            node.shape.render_model()?.intersect(&local, &span, &node.weights, cut.is_some())?;
        Some(match cut.filter(|_| intersection.is_from_inside && span.start > 0.0) {
            Some(plane) => (span.start, plane.normal),
            None => (
                intersection.distance,
                inverse.fixed_view::<3, 3>(0, 0).tr_mul(&intersection.normal),
            ),
        })
    }

    fn at(&self, index: usize) -> Option<(&SceneNode, &NodePlacement)> {
        Some((&self.nodes[index], self.placements[index].as_ref()?))
    }

    /// The node at `index`, its parent and so on, up to [`MAX_HIERARCHY_DEPTH`] nodes.
    fn self_and_ancestors(&self, index: usize) -> impl Iterator<Item = &SceneNode> {
        std::iter::successors(Some(&self.nodes[index]), |node| Some(&self.nodes[node.parent?]))
            .take(MAX_HIERARCHY_DEPTH)
    }

    /// The transform from a node's space to world space. `None` if its ancestors form a cycle.
    fn frame_at(&self, index: usize, time: Time) -> Option<Similarity3<f64>> {
        let own = |SceneNode { motion, .. }: &SceneNode| {
            Similarity3::from_isometry(isometry(motion.at(time)), motion.scale_at(time))
        };
        let mut node = &self.nodes[index];
        let mut frame = own(node);
        for _ in 0..MAX_HIERARCHY_DEPTH {
            let Some(parent) = node.parent else { return Some(frame) };
            node = &self.nodes[parent];
            frame = own(node) * frame;
        }
        None
    }

    fn update_placement(&mut self, index: usize, time: Time, placeholder_edge: f64) {
        let node = &self.nodes[index];
        let frame = self.frame_at(index, time);
        let placement = frame.and_then(|frame| NodePlacement::new(node, frame, placeholder_edge));
        if let Some(NodePlacement { transform, bounds, .. }) = &placement
            && let Some(model) = node.shape.render_model()
            && bounds.radius > 0.0
            && node.is_content()
        {
            self.extent = Some(SceneExtent::including(self.extent, model, transform, *bounds));
        }
        self.placements[index] = placement;
    }
}

impl NodePlacement {
    /// `None` if the node is too far away or too large for its bounds to be finite.
    fn new(node: &SceneNode, frame: Similarity3<f64>, placeholder_edge: f64) -> Option<Self> {
        let (scale, offset, axes) = match node.shape {
            NodeShape::Solid { scale, offset, axes, .. } => (scale, offset, axes),
            _ => ([placeholder_edge; 3], [0.0; 3], Axes::YUp),
        };
        let turned = if axes == Axes::YUp { frame } else { frame * isometry(axes.rotation()) };
        // This runs for every moving node in every frame, so it multiplies no matrices.
        let scale = scale.map(|factor| factor * frame.scaling());
        let rotation = turned.isometry.rotation.to_rotation_matrix().into_inner();
        let [x, y, z] = [0, 1, 2].map(|axis| rotation.column(axis) * scale[axis]);
        let origin =
            turned.isometry.translation.vector + x * offset[0] + y * offset[1] + z * offset[2];
        let transform =
            Matrix4::from_columns(&[x.push(0.0), y.push(0.0), z.push(0.0), origin.push(1.0)]);
        let radius = node.shape.render_model().map_or(0.0, |model| model.radius(&node.weights));
        let largest_factor = scale.iter().fold(0.0, |largest, factor| factor.abs().max(largest));
        let bounds = Sphere { centre: origin.into(), radius: radius * largest_factor };
        let is_finite = (origin.norm_squared() + bounds.radius).is_finite();
        is_finite.then_some(Self { frame, transform, bounds })
    }
}

impl SceneExtent {
    fn including(
        old: Option<Self>,
        render_model: &Arc<RenderModel>,
        transform: &Matrix4<f64>,
        bounds: Sphere,
    ) -> Self {
        let Self { bounds: all, mut floor } = old.unwrap_or(Self { bounds, floor: f64::MAX });
        if bounds.centre.y - bounds.radius < floor {
            let height = |point: &Point3<f64>| transform.row(1).tr_dot(&point.to_homogeneous());
            floor = render_model.extremes.iter().map(height).fold(floor, f64::min);
        }
        Self { bounds: all.union(bounds), floor }
    }
}
