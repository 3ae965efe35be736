//! One pane of a scan: its picture, what is drawn over that, and what the pointer does in it.

use super::slice_marks::{self, Outline};
use super::style::{ROW_HEIGHT, WARNING, to_color};
use crate::draw_list_builder::RULER_COLOUR;
use crate::gestures::{MouseGestures, MouseTool};
use crate::slice_plane::{SlicePlane, letter_of};
use crate::{display::DisplayState, fonts::visual_order, pick_hit::PickHit};
use crate::{scene_graph::ScanNode, user_command::UserCommand, volume::Volume};
use egui::{
    Align2, Button, Color32, ColorImage, Event, FontId, MouseWheelUnit, Painter, PointerButton,
    Pos2, Rect, Response, RichText, Sense, Slider, SliderClamping, Stroke, TextureHandle,
    TextureOptions, Ui, pos2, vec2,
};
use madake_world::{ScanAdjustment, scene::PieceId};
use nalgebra::{Point3, Similarity3, Vector2, Vector3};
use std::sync::{Arc, Weak};

/// A pane's picture has at most about this many pixels, since the processor computes them.
const MAX_PIXELS: f32 = 400_000.0;
/// The UI points of touchpad scrolling that pass one slice.
const POINTS_PER_SLICE: f32 = 20.0;
const MAX_ZOOM: f64 = 20.0;
const TEXT: Color32 = Color32::from_rgb(150, 200, 255);
const CROSSHAIR: Color32 = Color32::from_rgba_premultiplied(40, 75, 120, 130);
/// The crosshair leaves this many UI points clear around its centre.
const CROSSHAIR_GAP: f32 = 10.0;

pub(super) struct SliceSource {
    pub(super) piece: PieceId,
    /// The transform of the scan's part.
    pub(super) frame: Similarity3<f64>,
    pub(super) scan: ScanNode,
}

/// All that a picture depends on but its scan.
#[derive(PartialEq)]
struct PictureInputs {
    plane: SlicePlane,
    extent: Vector2<f64>,
    size: [usize; 2],
    window_and_level: [f32; 2],
}

pub(super) struct SlicePane {
    picture: Option<(Weak<Volume>, PictureInputs, TextureHandle)>,
    outlines: Vec<Outline>,
    /// At 1 the whole scan fits.
    zoom: f64,
    /// The middle of the pane, in millimetres to the right of the scan's middle and above it.
    pan: Vector2<f64>,
    /// The part of a slice that has been scrolled and not yet passed.
    scrolled: f32,
}

impl Default for SlicePane {
    fn default() -> Self {
        Self {
            picture: None,
            outlines: Vec::new(),
            zoom: 1.0,
            pan: Vector2::zeros(),
            scrolled: 0.0,
        }
    }
}

/// Converts between the screen and a scan's LPS millimetres.
struct PaneMapping {
    plane: SlicePlane,
    rect: Rect,
    millimetres_per_point: f64,
}

impl PaneMapping {
    fn offset(&self, position: Pos2) -> Vector2<f64> {
        let offset = position - self.rect.center();
        Vector2::new(offset.x, -offset.y).cast() * self.millimetres_per_point
    }

    fn to_scan(&self, position: Pos2) -> Point3<f64> {
        self.plane.point(self.offset(position))
    }

    fn to_screen(&self, point: Point3<f64>) -> Pos2 {
        let offset = (self.plane.offset_of(point) / self.millimetres_per_point).cast::<f32>();
        self.rect.center() + vec2(offset.x, -offset.y)
    }
}

impl SliceSource {
    fn adjust(&self, adjustment: ScanAdjustment, display: &DisplayState) {
        if !display.summary.is_viewer() {
            display.to_kernel.send_command(UserCommand::AdjustScan(self.piece.object, adjustment));
        }
    }

    fn hit(&self, point: Point3<f64>, normal: Vector3<f64>) -> PickHit {
        let to_part = self.scan.to_world(&Similarity3::identity());
        let local = to_part * point;
        PickHit {
            piece: self.piece,
            point: self.frame * local,
            local,
            normal: (to_part * normal).normalize(),
            model_scale: None,
        }
    }
}

/// Text on a shadow, so that it can be read on bone as well as on air.
fn label(painter: &Painter, position: Pos2, anchor: Align2, text: &str, colour: Color32) {
    let galley = painter.layout_no_wrap(text.into(), FontId::proportional(12.0), colour);
    let rect = anchor.anchor_size(position, galley.size());
    painter.rect_filled(rect.expand2(vec2(2.0, 0.0)), 3, Color32::from_black_alpha(170));
    painter.galley(rect.min, galley, colour);
}

impl SlicePane {
    /// Fills all of `ui` but its last row.
    pub(super) fn show(
        &mut self,
        ui: &mut Ui,
        name: &str,
        plane: SlicePlane,
        source: &SliceSource,
        display: &mut DisplayState,
        gestures: &mut MouseGestures,
    ) {
        let size = (ui.available_size() - vec2(0.0, ROW_HEIGHT + 2.0)).max(vec2(1.0, 1.0));
        ui.spacing_mut().item_spacing.y = 2.0;
        let (response, painter) = ui.allocate_painter(size, Sense::click_and_drag());
        let extent = plane.extent(&source.scan.volume);
        let fit = (extent.x / f64::from(size.x)).max(extent.y / f64::from(size.y));
        let room = extent * (1.0 - 1.0 / self.zoom) / 2.0;
        self.pan = self.pan.sup(&-room).inf(&room);
        let mapping = PaneMapping {
            plane: SlicePlane { centre: plane.point(self.pan), ..plane },
            rect: response.rect,
            millimetres_per_point: fit / self.zoom,
        };
        self.paint_picture(ui, &painter, &mapping, &source.scan);
        paint_crosshair(&painter, &mapping, &source.scan);
        self.paint_crossings(&painter, &mapping, source, display);
        paint_captions(&painter, &mapping, name, &source.scan);
        if let Some(pointer) = response.hover_pos().or(response.interact_pointer_pos())
            && let Some(value) = source.scan.describe_value(mapping.to_scan(pointer))
        {
            label(
                &painter,
                mapping.rect.left_bottom() + vec2(4.0, -3.0),
                Align2::LEFT_BOTTOM,
                &value,
                Color32::WHITE,
            );
        }
        self.follow_view_gestures(ui, &response, &mapping);
        if response.hovered() {
            self.scroll(ui, &mapping.plane, source, display);
        }
        let is_pinching = ui.input(|input| input.multi_touch().is_some());
        let Some(pointer) = response.interact_pointer_pos().filter(|_| !is_pinching) else {
            return;
        };
        let point = mapping.to_scan(mapping.rect.clamp(pointer));
        let is_dragged = response.dragged_by(PointerButton::Primary)
            && response.drag_delta() != egui::Vec2::ZERO;
        if gestures.tool() == MouseTool::Move && (response.clicked() || is_dragged) {
            for axis in 0..3 {
                if point[axis] as f32 != source.scan.view.crosshair[axis] {
                    source.adjust(ScanAdjustment::Slice(axis as u8, point[axis] as f32), display);
                }
            }
        } else if response.clicked() {
            gestures.click_on_slice(source.hit(point, plane.normal()), display);
            ui.request_repaint();
        }
    }

    /// Shows the slider of the slice that crosses `axis`, and returns whether the pane's size is to change.
    pub(super) fn show_footer(
        &self,
        ui: &mut Ui,
        axis: Option<usize>,
        is_enlarged: bool,
        source: &SliceSource,
        display: &DisplayState,
    ) -> bool {
        let contents = |ui: &mut Ui| {
            ui.spacing_mut().button_padding.x = 5.0;
            let button =
                ui.add(Button::new(RichText::new(if is_enlarged { "All" } else { "Big" }).small()));
            if let Some(axis) = axis {
                let [min, max] = source.scan.volume.bounds.map(|corner| corner[axis] as f32);
                let mut position = source.scan.view.crosshair[axis];
                ui.spacing_mut().slider_width = ui.available_width() - 2.0;
                let slider = Slider::new(&mut position, min..=max)
                    .show_value(false)
                    .smart_aim(false)
                    .clamping(SliderClamping::Edits);
                if ui.add_enabled(!display.summary.is_viewer(), slider).changed() {
                    source.adjust(ScanAdjustment::Slice(axis as u8, position), display);
                }
            }
            button.on_hover_text("Show this slice alone, or all of them").clicked()
        };
        ui.horizontal(contents).inner
    }

    /// Ctrl and the wheel, or two fingers, zoom. The other buttons, or two fingers, pan.
    fn follow_view_gestures(&mut self, ui: &Ui, response: &Response, mapping: &PaneMapping) {
        let before = (self.zoom, self.pan);
        let touches = ui
            .input(|input| input.multi_touch())
            .filter(|touches| mapping.rect.contains(touches.start_pos));
        let mut drag = touches.map_or(egui::Vec2::ZERO, |touches| touches.translation_delta);
        if response.dragged() && !response.dragged_by(PointerButton::Primary) {
            drag += response.drag_delta();
        }
        self.pan -= mapping.offset(mapping.rect.center() + drag);
        if let Some(about) = touches.map(|touches| touches.center_pos).or(response.hover_pos()) {
            let zoom =
                (self.zoom * f64::from(ui.input(|input| input.zoom_delta()))).clamp(1.0, MAX_ZOOM);
            self.pan += mapping.offset(about) * (1.0 - self.zoom / zoom);
            self.zoom = zoom;
        }
        if (self.zoom, self.pan) != before {
            ui.request_repaint();
        }
    }

    fn scroll(
        &mut self,
        ui: &Ui,
        plane: &SlicePlane,
        source: &SliceSource,
        display: &DisplayState,
    ) {
        let slices_of = |event: &Event| match event {
            Event::MouseWheel { modifiers, .. } if modifiers.command => 0.0,
            Event::MouseWheel { unit: MouseWheelUnit::Point, delta, .. } => {
                (delta.y / POINTS_PER_SLICE).clamp(-1.0, 1.0)
            }
            Event::MouseWheel { delta, .. } => delta.y,
            _ => 0.0,
        };
        self.scrolled += ui.input(|input| input.events.iter().map(slices_of).sum::<f32>());
        let slices = self.scrolled.trunc();
        self.scrolled -= slices;
        if slices != 0.0 {
            let step = plane.normal() * plane.thickness(&source.scan.volume) * -f64::from(slices);
            source.adjust(ScanAdjustment::Scroll(step.cast().into()), display);
        }
    }

    fn paint_picture(
        &mut self,
        ui: &Ui,
        painter: &Painter,
        mapping: &PaneMapping,
        scan: &ScanNode,
    ) {
        let points = mapping.rect.size();
        let pixels = points * ui.pixels_per_point().min((MAX_PIXELS / mapping.rect.area()).sqrt());
        let inputs = PictureInputs {
            plane: mapping.plane,
            extent: Vector2::new(points.x, points.y).cast() * mapping.millimetres_per_point,
            size: [pixels.x, pixels.y].map(|side| (side as usize).clamp(1, 2048)),
            window_and_level: [scan.view.window, scan.view.level],
        };
        let volume = Arc::downgrade(&scan.volume);
        self.picture.take_if(|(old, old_inputs, _)| !old.ptr_eq(&volume) || *old_inputs != inputs);
        let (.., texture) = self.picture.get_or_insert_with(|| {
            let greys = inputs.plane.greys(
                &scan.volume,
                inputs.window_and_level,
                inputs.extent,
                inputs.size,
            );
            let image = ColorImage::from_gray(inputs.size, &greys);
            (volume, inputs, ui.load_texture("slice", image, TextureOptions::LINEAR))
        });
        painter.image(
            texture.id(),
            mapping.rect,
            Rect::from_min_max(Pos2::ZERO, pos2(1.0, 1.0)),
            Color32::WHITE,
        );
    }

    /// Paints the models' outlines, and the parts of marks that are within a voxel of the slice.
    fn paint_crossings(
        &mut self,
        painter: &Painter,
        mapping: &PaneMapping,
        source: &SliceSource,
        display: &DisplayState,
    ) {
        let to_scan = source.scan.to_world(&source.frame).inverse();
        self.outlines = slice_marks::outlines(
            &display.scene,
            &to_scan,
            &mapping.plane,
            std::mem::take(&mut self.outlines),
        );
        for outline in &self.outlines {
            let stroke = Stroke::new(1.3, to_color(outline.colour));
            for ends in &outline.lines {
                painter.line_segment(ends.map(|end| mapping.to_screen(end)), stroke);
            }
        }
        let reach = mapping.plane.thickness(&source.scan.volume) / 2.0;
        let is_near = |point: &&Point3<f64>| mapping.plane.offset_of(**point).z.abs() <= reach;
        let unfinished = slice_marks::SliceMark {
            points: display
                .highlights
                .unfinished_ruler
                .iter()
                .map(|point| to_scan * point)
                .collect(),
            colour: RULER_COLOUR,
            text: String::new(),
        };
        for mark in slice_marks::marks(&display.scene, &to_scan).into_iter().chain([unfinished]) {
            let colour = to_color(mark.colour);
            for [from, to] in
                mark.points.array_windows().filter(|[from, to]| is_near(&from) && is_near(&to))
            {
                painter.line_segment(
                    [mapping.to_screen(*from), mapping.to_screen(*to)],
                    Stroke::new(1.5, colour),
                );
            }
            let near = Vec::from_iter(
                mark.points.iter().filter(is_near).map(|point| mapping.to_screen(*point)),
            );
            for point in near.iter().filter(|_| mark.points.len() <= 3) {
                painter.circle(*point, 3.0, colour, Stroke::new(1.0, Color32::BLACK));
            }
            if let Some(point) = near.get(near.len() / 2).filter(|_| !mark.text.is_empty()) {
                label(
                    painter,
                    *point - vec2(0.0, 6.0),
                    Align2::CENTER_BOTTOM,
                    &visual_order(&mark.text),
                    Color32::WHITE,
                );
            }
        }
    }
}

fn paint_crosshair(painter: &Painter, mapping: &PaneMapping, scan: &ScanNode) {
    let crosshair = Point3::from(scan.view.crosshair).cast();
    if mapping.plane.offset_of(crosshair).z.abs() < mapping.plane.thickness(&scan.volume) {
        let centre = mapping.to_screen(crosshair);
        let length = mapping.rect.size().length() * MAX_ZOOM as f32;
        for way in [vec2(1.0, 0.0), vec2(-1.0, 0.0), vec2(0.0, 1.0), vec2(0.0, -1.0)] {
            painter.line_segment(
                [centre + way * CROSSHAIR_GAP, centre + way * length],
                Stroke::new(1.0, CROSSHAIR),
            );
        }
    }
}

fn paint_captions(painter: &Painter, mapping: &PaneMapping, name: &str, scan: &ScanNode) {
    let rect = mapping.rect.shrink(3.0);
    let SlicePlane { right, up, .. } = mapping.plane;
    label(painter, rect.left_top(), Align2::LEFT_TOP, name, TEXT);
    for (position, anchor, direction) in [
        (rect.left_center(), Align2::LEFT_CENTER, -right),
        (rect.right_center(), Align2::RIGHT_CENTER, right),
        (rect.center_top(), Align2::CENTER_TOP, up),
    ] {
        label(painter, position, anchor, letter_of(direction), TEXT);
    }
    if scan.is_coarse {
        label(painter, rect.right_top(), Align2::RIGHT_TOP, "coarse", WARNING);
    }
}
