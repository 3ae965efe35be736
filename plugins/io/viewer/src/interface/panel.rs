//! The lists at the right: people, objects, marks and modules.

use super::dialogs::{Dialogs, Purpose};
use super::inspector::Inspector;
use super::marks::Marks;
use super::style::{ROW, WARNING, aside, dot, row};
use super::tools;
use crate::guide::Course;
use crate::roster::{Entry, Person};
use crate::scenery::{Look, UNTINTED};
use crate::{display::Display, errands::Errand, picture};
use egui::{CollapsingHeader, Label, RichText, ScrollArea, Sense, Ui};
use madake_world::{directory::Grip, environment::Condition};

/// A longer list scrolls by itself.
const MAX_ROWS: f32 = 8.5;
const DOT: f32 = 5.0;

pub(super) fn show(
    ui: &mut Ui,
    display: &mut Display,
    inspector: &mut Inspector,
    dialogs: &mut Dialogs,
) {
    ui.horizontal(|ui| {
        if ui.button("Copy link").clicked() {
            display.requests.ask_for(Errand::CopyLink);
        }
        for (name, purpose) in [("Add…", Purpose::Add), ("Save…", Purpose::Save)] {
            if ui.button(name).clicked() {
                dialogs.prompt(purpose);
            }
        }
    });
    let marks = Marks::of(&display.scenery);
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        list(ui, "People", display.roster.people.len(), true, |ui, nth| {
            person(ui, display.roster.people[nth].clone(), nth == 0, display)
        });
        list(ui, "Objects", display.roster.objects.len(), true, |ui, nth| {
            object(ui, display.roster.objects[nth].clone(), &marks, display)
        });
        inspector.show(ui, &marks, display);
        list(ui, "Tools", display.roster.tools.len(), true, |ui, nth| {
            tools::tool(ui, &display.roster.tools[nth], display)
        });
        annotations(ui, display);
        list(ui, "Modules", display.roster.modules.len(), false, |ui, nth| {
            let module = &display.roster.modules[nth];
            let is_sound = module.reason.is_empty();
            let state = if module.is_sandboxed { "sandboxed" } else { &module.state };
            let signers = match module.signers.as_ref().into_option() {
                _ if module.is_standard => "built in".into(),
                Some(all) if all.is_empty() => "unsigned".into(),
                all => all.map(|all| all.join(", ")).unwrap_or_default(),
            };
            let state = format!("{signers:.15} · {state}");
            let (name, _) = row(
                ui,
                |ui| name(ui, &module.name, is_sound),
                |ui| aside(ui, state.trim_start_matches(" · ")),
            );
            name.on_hover_text(format!("{signers}\n{}", module.reason).trim());
        });
    });
}

/// Only the rows in view are made.
fn list(
    ui: &mut Ui,
    title: &str,
    count: usize,
    starts_open: bool,
    mut make_row: impl FnMut(&mut Ui, usize),
) {
    if count > 0 {
        ui.separator();
        let header = CollapsingHeader::new(RichText::new(format!("{title} ({count})")).strong());
        header.id_salt(title).default_open(starts_open).show_unindented(ui, |ui| {
            let area = ScrollArea::vertical()
                .id_salt(title)
                .min_scrolled_height(MAX_ROWS * ROW)
                .max_height(MAX_ROWS * ROW);
            area.show_rows(ui, ROW, count, |ui, rows| {
                rows.for_each(|nth| _ = ui.push_id(nth, |ui| make_row(ui, nth)))
            });
        });
    }
}

fn name(ui: &mut Ui, text: &str, is_sound: bool) -> egui::Response {
    let text = RichText::new(text);
    ui.add(Label::new(if is_sound { text } else { text.color(WARNING) }).truncate())
}

fn person(ui: &mut Ui, person: Person, is_me: bool, display: &mut Display) {
    let head = display.scenery.head_of(person.id).map(|(item, _)| item.colour);
    let is_followed = display.guide.course == Course::Following(person.id);
    let delay = person.delay.map(|seconds| format!("{:.0} ms", seconds * 1e3));
    let facts =
        [is_me.then(|| "you".to_owned()).or(delay), Some(person.role).filter(|it| !it.is_empty())];
    let left = |ui: &mut Ui| {
        dot(ui, head.flatten(), DOT, Sense::hover());
        name(ui, &person.name, true);
    };
    let right = |ui: &mut Ui| {
        let follows = head.is_some()
            && ui
                .add(egui::Button::new(RichText::new("Follow").small()).selected(is_followed))
                .clicked();
        aside(ui, Vec::from_iter(facts.into_iter().flatten()).join(" · "));
        follows
    };
    if row(ui, left, right).1 {
        display.guide.course =
            if is_followed { Course::Free } else { Course::Following(person.id) };
    }
}

fn object(ui: &mut Ui, entry: Entry, marks: &Marks, display: &mut Display) {
    let (tint, is_selected) =
        (marks.tint_of(entry.id), display.highlights.selected == Some(entry.id));
    let colour = display.scenery.body(entry.id).and_then(|(item, _)| item.colour);
    let owner = entry
        .owner
        .and_then(|peer| display.roster.person(peer))
        .map(|it| format!("{:.14}", it.name));
    let left = |ui: &mut Ui| {
        let mut is_shown = tint[3] > 0.0;
        if ui.checkbox(&mut is_shown, ()).on_hover_text("Show it, for everyone").changed() {
            let [red, green, blue, _] = tint;
            marks.tint(
                entry.id,
                [red, green, blue, if is_shown { UNTINTED[3] } else { 0.0 }],
                &display.requests,
            );
        }
        dot(ui, colour, DOT, Sense::hover());
        ui.selectable_label(is_selected, &entry.name).clicked()
    };
    let right = |ui: &mut Ui| match (&entry.condition, owner) {
        (Condition::Failed(why), _) => {
            _ = ui
                .label(RichText::new("not loaded").small().color(WARNING))
                .on_hover_text(why.as_str())
        }
        (Condition::Waiting, _) => _ = aside(ui, "loading"),
        _ if entry.grip == Grip::Stale => {
            _ = ui.label(RichText::new("tracking lost").small().color(WARNING))
        }
        (_, Some(owner)) if entry.grip == Grip::Firm => _ = aside(ui, format!("held by {owner}")),
        (_, owner) => _ = aside(ui, owner.unwrap_or_default()).on_hover_text("Its owner"),
    };
    if row(ui, left, right).0 {
        display.highlights.selected = (!is_selected).then_some(entry.id);
    }
}

fn annotations(ui: &mut Ui, Display { scenery, requests, roster, .. }: &Display) {
    let marks = Vec::from_iter(scenery.placed().filter(|(item, _)| {
        roster.is_mark(item.id.object) && matches!(item.look, Look::Pin | Look::Ruler(_))
    }));
    list(ui, "Marks", marks.len(), true, |ui, nth| {
        let (item, spot) = marks[nth];
        let (colour, text) = match scenery.measure(item, spot) {
            Some((_, length)) => (picture::RULER, picture::describe_length(length)),
            None if item.label.is_empty() => (picture::PIN, "Pin".into()),
            None => (picture::PIN, item.label.to_string()),
        };
        let left = |ui: &mut Ui| {
            (dot(ui, item.colour.or(Some(colour)), DOT, Sense::hover()), name(ui, &text, true))
        };
        if row(ui, left, |ui| {
            ui.add(egui::Button::new("×").frame_when_inactive(false))
                .on_hover_text("Remove it, for everyone")
        })
        .1
        .clicked()
        {
            requests.ask_for(Errand::Remove(item.id.object));
        }
    });
}
