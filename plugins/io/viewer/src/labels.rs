//! Lays out text labels as billboards that keep a constant size on the screen.
//!
//! Each label is at the depth of what it names, so that in stereo the eyes need not change their
//! vergence to read it.

use crate::draw_list::{DrawItem, DrawStyle};
use crate::geometry::Sphere;
use crate::primitives;
use crate::render_model::RenderModel;
use crate::text_raster;
use crate::view::RenderView;
use madake_world::{Colour, models::Texture};
use nalgebra::{Matrix4, Point2, Vector2, Vector3};
use std::collections::HashMap;
use std::sync::Arc;

/// The height of a label's text, in UI points.
const TEXT_HEIGHT: f32 = 17.0;
/// The horizontal and vertical padding around a label's text, in UI points.
const PADDING: [f32; 2] = [9.0, 4.0];
/// The gap between a label and what it names, or the edge of the view, in UI points.
const GAP: f64 = 4.0;
/// The most labels in a frame, since more would be illegible. Labels with `stays_in_view` are kept
/// first, and then the nearest.
const MAX_LABELS: usize = 60;
const BACKGROUND_COLOUR: [u8; 3] = [20, 22, 26];
/// The background of whatever names somebody who is speaking.
pub(crate) const SPEAKING_COLOUR: [u8; 3] = [22, 122, 66];

pub(crate) struct Label {
    pub(crate) text: String,
    /// The world-space bounds above which the label is placed.
    pub(crate) bounds: Sphere,
    pub(crate) dot: Option<Colour>,
    pub(crate) is_faint: bool,
    /// Whether it names a participant who is speaking.
    pub(crate) is_speaking: bool,
    /// Whether the label is clamped to the edge of the view while its bounds are outside the view.
    pub(crate) stays_in_view: bool,
}

impl Label {
    pub(crate) fn above(bounds: Sphere, text: &str) -> Self {
        Self {
            text: text.into(),
            bounds,
            dot: None,
            is_faint: false,
            is_speaking: false,
            stays_in_view: false,
        }
    }
}

struct ProjectedLabel {
    label: Label,
    anchor: Point2<f64>,
    depth: f64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct LabelKey {
    text: String,
    dot: Option<[u8; 4]>,
    is_speaking: bool,
    /// The number of pixels in a UI point, times four and rounded.
    scale_quarters: u8,
}

#[derive(Default)]
pub(crate) struct LabelCache(HashMap<LabelKey, (Arc<RenderModel>, Vector2<f64>)>);

impl LabelCache {
    /// Places the labels so that they do not overlap, and returns a textured quad for each.
    /// `covered` is the pixels that the panel covers at the right and at the bottom.
    ///
    /// The layout is computed in pixels from the view axis, with Y up.
    pub(crate) fn lay_out(
        &mut self,
        labels: Vec<Label>,
        view: &RenderView,
        covered: Vector2<f64>,
    ) -> Vec<DrawItem> {
        let head = view.head();
        let pixel = Vector2::from(view.pixel_size());
        let [left, right, down, up] = view.centre_eye().fov_tangents;
        let gap = (GAP * view.pixels_per_point).round();
        let low = Point2::new(left / pixel.x, down / pixel.y + covered.y);
        let high = Point2::new(right / pixel.x - covered.x, up / pixel.y);
        let screen = view.centre_eye().position().coords.norm();
        let locate = |label: Label| {
            let Sphere { centre, radius } = label.bounds.transformed_by(&head.inverse());
            let depth = if view.centre_eye().is_orthographic {
                screen
            } else {
                (-centre.z).max(screen * 1e-3)
            };
            let anchor = Point2::new(centre.x / pixel.x, (centre.y + radius) / pixel.y) / depth;
            let is_in_view = centre.z < 0.0 && low < anchor && anchor < high;
            (is_in_view || label.stays_in_view).then_some(ProjectedLabel {
                label,
                anchor,
                depth: if is_in_view { depth } else { screen },
            })
        };
        let mut located = Vec::from_iter(labels.into_iter().filter_map(locate));
        located.sort_by(|a, b| {
            b.label.stays_in_view.cmp(&a.label.stays_in_view).then(a.depth.total_cmp(&b.depth))
        });
        located.truncate(MAX_LABELS);

        let mut previous = std::mem::take(&mut self.0);
        let mut occupied = Vec::new();
        let mut draw_items = Vec::new();
        for ProjectedLabel { label, anchor, depth } in located {
            let dot = label.dot.map(|colour| colour.map(|channel| (channel * 255.0) as u8));
            let key = LabelKey {
                text: label.text,
                dot,
                is_speaking: label.is_speaking,
                scale_quarters: (view.pixels_per_point * 4.0).round() as u8,
            };
            let (render_model, size) = self.0.entry(key).or_insert_with_key(|key| {
                previous.remove(key).unwrap_or_else(|| {
                    let texture = rasterise_label(key);
                    let size = Vector2::new(texture.width, texture.height).cast();
                    (primitives::textured_quad(texture), size)
                })
            });
            let wanted = anchor + Vector2::new(-size.x / 2.0, gap);
            let corner =
                wanted.inf(&(high - size.add_scalar(gap))).sup(&(low + Vector2::repeat(gap)));
            // Snapping to whole pixels keeps the text sharp.
            let corner =
                avoid_overlap(&occupied, low + (corner - low).map(f64::round), *size, high.y);
            occupied.push([corner, corner + *size]);
            let place =
                Vector3::new((corner.x + size.x / 2.0) * pixel.x, corner.y * pixel.y, -1.0) * depth;
            let quad = Matrix4::new_nonuniform_scaling(&(pixel.push(pixel.y) * depth))
                .append_translation(&place);
            let colour = [1.0, 1.0, 1.0, if label.is_faint { 0.4 } else { 1.0 }];
            draw_items.push(DrawItem::new(
                render_model,
                head.to_homogeneous() * quad,
                DrawStyle::Overlay,
                colour,
            ));
        }
        draw_items
    }
}

/// Moves a label's lower left `corner` up or down by whole rows, to the nearest place where the
/// label overlaps nothing in `occupied` and stays below `ceiling`. With no such place, returns
/// `corner`.
fn avoid_overlap(
    occupied: &[[Point2<f64>; 2]],
    corner: Point2<f64>,
    size: Vector2<f64>,
    ceiling: f64,
) -> Point2<f64> {
    let steps =
        (0..MAX_LABELS).flat_map(|rows| [1.0, -1.0].map(|way| way * rows as f64 * (size.y + 2.0)));
    let is_free = |place: &Point2<f64>| {
        place.y + size.y <= ceiling
            && !occupied.iter().any(|[low, high]| place < high && *low < place + size)
    };
    steps.map(|step| corner + Vector2::y() * step).find(is_free).unwrap_or(corner)
}

/// Rasterises a label: white text and an optional coloured dot, on a dark pill-shaped background.
fn rasterise_label(key: &LabelKey) -> Texture {
    let scale = f32::from(key.scale_quarters.max(1)) / 4.0;
    let padding = PADDING.map(|points| points * scale);
    let height = (TEXT_HEIGHT * scale + 2.0 * padding[1]) as u32;
    let radius = height as f32 / 2.0;
    let left = if key.dot.is_some() { radius * 1.8 } else { padding[0] };
    let line = text_raster::draw_line(&key.text, TEXT_HEIGHT * scale, padding[1]);
    let width = line.width() + (left + padding[0]) as u32;
    let [red, green, blue] = if key.is_speaking { SPEAKING_COLOUR } else { BACKGROUND_COLOUR };
    let mut image = image::RgbaImage::from_fn(width, height, |x, y| {
        let across = x as f32 + 0.5;
        let down = y as f32 + 0.5 - radius;
        let into_end = (radius - across.min(width as f32 - across)).max(0.0);
        let inside = (radius - into_end.hypot(down) + 0.5).clamp(0.0, 1.0);
        let mut pixel = [red, green, blue, (inside * 235.0) as u8];
        let in_dot = (radius * 0.4 - (across - radius).hypot(down) + 0.5).clamp(0.0, 1.0);
        lighten(&mut pixel, key.dot.unwrap_or_default(), in_dot);
        image::Rgba(pixel)
    });
    image::imageops::overlay(&mut image, &line, left as i64, 0);
    Texture { width, height, pixels: image.into_raw().into(), has_alpha: true }
}

fn lighten(pixel: &mut [u8; 4], colour: [u8; 4], coverage: f32) {
    for (channel, target) in pixel.iter_mut().zip(colour).take(3) {
        *channel = (*channel).max((f32::from(target) * coverage) as u8);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::camera::{Camera, PhysicalScreen};
    use madake_world::viewer::Size;
    use nalgebra::Point3;

    #[test]
    fn sixty_labels_are_shown_and_no_more() {
        let view = Camera::new(Size::default(), PhysicalScreen::default()).render_view(false, 1.0);
        let bounds = Sphere { centre: Point3::origin(), radius: 0.0 };
        let shown = |count: usize| {
            let labels = Vec::from_iter((0..count).map(|_| Label::above(bounds, "pin")));
            LabelCache::default().lay_out(labels, &view, Vector2::zeros()).len()
        };
        assert_eq!([60, 61].map(shown), [60, 60]);
    }
}
