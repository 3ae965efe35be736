//! What can be done to the selected object, for everyone: spin it, colour it, cut it and remove it.

use super::marks::Marks;
use super::style::{WARNING, dot, row};
use super::units;
use crate::bridge::Requests;
use crate::geometry::{Sphere, isometry};
use crate::{display::Display, errands::Errand};
use egui::{Button, Grid, RichText, Sense, Slider, Ui};
use madake_kit::{describe_size, has_known_unit};
use madake_world::{Pose, directory::ObjectId};
use nalgebra::{Point3, Vector3};

const AXES: [(&str, Vector3<f64>); 3] = [
    ("X", Vector3::new(1.0, 0.0, 0.0)),
    ("Y", Vector3::new(0.0, 1.0, 0.0)),
    ("Z", Vector3::new(0.0, 0.0, 1.0)),
];
const PALETTE: [[f32; 3]; 6] = [
    [0.91, 0.87, 0.77],
    [0.86, 0.33, 0.3],
    [0.95, 0.68, 0.25],
    [0.38, 0.72, 0.45],
    [0.32, 0.58, 0.9],
    [0.66, 0.47, 0.85],
];

pub(super) struct Inspector {
    degrees_per_second: f64,
    /// The object for which "Remove" has been pressed once.
    doomed: Option<ObjectId>,
}

impl Default for Inspector {
    fn default() -> Self {
        Self { degrees_per_second: 30.0, doomed: None }
    }
}

impl Inspector {
    pub(super) fn show(&mut self, ui: &mut Ui, marks: &Marks, display: &Display) {
        let selected = display.highlights.selected.and_then(|id| display.roster.object(id));
        self.doomed.take_if(|doomed| selected.is_none_or(|it| it.id != *doomed));
        let Some(entry) = selected else { return };
        ui.separator();
        let question =
            RichText::new(if self.doomed.is_some() { "Remove for everyone?" } else { "Remove" })
                .small();
        if row(ui, |ui| ui.strong(&entry.name), |ui| ui.button(question)).1.clicked()
            && self.doomed.replace(entry.id).is_some()
        {
            display.requests.ask_for(Errand::Remove(entry.id));
        }
        Grid::new("inspector").num_columns(2).min_col_width(52.0).show(ui, |ui| {
            size_and_unit(ui, entry.id, display);
            self.spin(ui, entry.id, display);
            colour(ui, entry.id, marks, &display.requests);
            cut(ui, entry.id, marks, display);
        });
    }

    fn spin(&mut self, ui: &mut Ui, object: ObjectId, display: &Display) {
        let spin = display
            .scenery
            .motion_of(object)
            .map(|it| Vector3::from(it.spin_at(display.clock.now())));
        let axis = spin.and_then(|it| it.try_normalize(1e-6));
        let turn = |axis: Vector3<f64>, degrees: f64| {
            display.requests.ask_for(Errand::Spin(object, (axis * degrees.to_radians()).into()))
        };
        if let Some(chosen) = field(ui, "Spin", |ui| choose(ui, axis)) {
            turn(chosen.unwrap_or_default(), self.degrees_per_second);
        }
        let slider = Slider::new(&mut self.degrees_per_second, 1.0..=360.0)
            .logarithmic(true)
            .integer()
            .suffix("°/s");
        if let (true, Some(axis)) = (field(ui, "Speed", |ui| ui.add(slider).changed()), axis) {
            turn(axis, self.degrees_per_second);
        }
    }
}

fn field<T>(ui: &mut Ui, caption: &str, contents: impl FnOnce(&mut Ui) -> T) -> T {
    ui.weak(caption);
    let inner = ui.horizontal(contents).inner;
    ui.end_row();
    inner
}

/// Offers no axis and three. Choosing the present one reverses it.
fn choose(ui: &mut Ui, present: Option<Vector3<f64>>) -> Option<Option<Vector3<f64>>> {
    let mut chosen =
        ui.add(Button::new("Off").selected(present.is_none())).clicked().then_some(None);
    for (name, axis) in AXES {
        let along = present.filter(|it| it.dot(&axis).abs() > 0.999);
        if ui
            .add(Button::new(name).selected(along.is_some()))
            .on_hover_text("Press again for the other way")
            .clicked()
        {
            chosen = Some(Some(along.map_or(axis, |it| -it)));
        }
    }
    chosen
}

fn size_and_unit(ui: &mut Ui, object: ObjectId, display: &Display) {
    let Some(size) = display.scenery.body(object).and_then(|(body, _)| body.model) else { return };
    let text = RichText::new(describe_size(size.edges, size.scale));
    field(ui, "Size", |ui| {
        ui.label(if has_known_unit(size) { text } else { text.color(WARNING) });
    });
    if let Some(metres) = field(ui, "Unit", |ui| units::buttons(ui, size)) {
        display.requests.ask_for(Errand::SetUnit(object, metres));
    }
}

fn colour(ui: &mut Ui, object: ObjectId, marks: &Marks, requests: &Requests) {
    let [red, green, blue, opacity] = marks.tint_of(object);
    field(ui, "Colour", |ui| {
        for choice in [None].into_iter().chain(PALETTE.map(Some)) {
            let choice = choice.map(|[red, green, blue]| [red, green, blue, opacity]);
            if dot(ui, choice, 10.0, Sense::click()).clicked() {
                marks.tint(object, choice.unwrap_or([1.0, 1.0, 1.0, opacity]), requests);
            }
        }
    });
    let mut percent = opacity * 100.0;
    let slider = field(ui, "Opacity", |ui| {
        ui.add(Slider::new(&mut percent, 0.0..=100.0).integer().suffix("%"))
    });
    // A drag would otherwise add a mark with each frame until the first has come.
    if slider.changed() && (marks.is_tinted(object) || !slider.dragged() || slider.drag_started()) {
        marks.tint(object, [red, green, blue, percent / 100.0], requests);
    }
}

/// Everything here is relative to the object's body.
fn cut(ui: &mut Ui, object: ObjectId, marks: &Marks, display: &Display) {
    let Some(((item, body), bounds)) =
        display.scenery.body(object).zip(display.scenery.bounds_of(Some(object)))
    else {
        return;
    };
    let Sphere { centre, radius } = bounds.seen_by(&body.frame.inverse());
    let to_eye =
        body.frame.inverse_transform_point(&display.guide.camera.line_of_sight()[0]) - centre;
    let plane = marks.cut_of(object).map(isometry);
    let normal = plane.map(|plane| plane * Vector3::y());
    let put = |normal: Option<Vector3<f64>>, height: f64| {
        let plane =
            normal.map(|normal| Pose::standing((centre + normal * height).into(), normal.into()));
        marks.cut(object, plane, &display.requests);
    };
    let height = plane
        .zip(normal)
        .map_or(0.0, |(plane, normal)| normal.dot(&(plane * Point3::origin() - centre)));
    field(ui, "Cut", |ui| {
        match choose(ui, normal) {
            Some(Some(axis)) if Some(-axis) == normal => put(Some(axis), -height),
            // The half to go is at first the one that hides the other.
            Some(chosen) => put(chosen.map(|axis| axis * axis.dot(&to_eye).signum()), 0.0),
            None => {}
        }
        if ui.button("View").on_hover_text("Across the line of sight").clicked() {
            put(to_eye.try_normalize(0.0), 0.0);
        }
    });
    let (unit, suffix) =
        if item.model.is_none_or(has_known_unit) { (1e-3, " mm") } else { (radius / 100.0, "%") };
    let (mut depth, reach) = (height / unit, radius / unit);
    let slider = Slider::new(&mut depth, -reach..=reach)
        .smart_aim(false)
        .clamping(egui::SliderClamping::Edits)
        .custom_formatter(|it, _| format!("{it:.0}"))
        .suffix(suffix);
    if normal.is_some() && field(ui, "Depth", |ui| ui.add(slider).changed()) {
        put(normal, depth * unit);
    }
}
