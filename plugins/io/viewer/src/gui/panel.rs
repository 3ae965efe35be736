//! The side panel, which lists the participants, objects, tracked tools, marks and modules.

use super::dialogs::{Dialogs, PromptKind};
use super::inspector::Inspector;
use super::marks::ObjectMarks;
use super::style::{ROW_HEIGHT, WARNING, dot, row, small_text};
use super::tracked_tools;
use crate::display::DisplayState;
use crate::draw_list_builder;
use crate::messages::KernelMessage;
use crate::navigation::NavigationMode;
use crate::page_dialogs::PageRequest;
use crate::scene_graph::{NodeShape, UNTINTED};
use crate::session_summary::{ObjectRow, ParticipantRow};
use crate::user_command::{LinkUse, UserCommand};
use egui::{CollapsingHeader, Label, RichText, ScrollArea, Sense, Ui};
use madake_world::{directory::Grip, environment::Condition};

/// The height of a list in rows, beyond which the list gets its own scroll bar.
const MAX_ROWS: f32 = 8.5;
const DOT_RADIUS: f32 = 5.0;

pub(super) fn show(
    ui: &mut Ui,
    display: &mut DisplayState,
    inspector: &mut Inspector,
    dialogs: &mut Dialogs,
) {
    ui.horizontal(|ui| {
        if ui.button("Copy link").clicked() {
            display.to_kernel.send_command(UserCommand::ShareLink(LinkUse::Clipboard));
        }
        if display.settings.is_in_page {
            if ui.button("Add…").clicked() {
                display.to_kernel.send(KernelMessage::Page(PageRequest::ChooseFiles));
            }
        } else {
            for (name, kind) in [("Add…", PromptKind::Add), ("Save…", PromptKind::Save)] {
                if ui.button(name).clicked() {
                    dialogs.prompt(kind);
                }
            }
        }
        if ui.button("QR").on_hover_text("Show the link as a QR code").clicked() {
            display.to_kernel.send_command(UserCommand::ShareLink(LinkUse::QrCode));
        }
    });
    let marks = ObjectMarks::of(&display.scene);
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        list(ui, "People", display.summary.participants.len(), true, |ui, nth| {
            participant_row(ui, display.summary.participants[nth].clone(), nth == 0, display)
        });
        list(ui, "Objects", display.summary.objects.len(), true, |ui, nth| {
            object_row(ui, display.summary.objects[nth].clone(), &marks, display)
        });
        inspector.show(ui, &marks, dialogs, display);
        list(ui, "Tools", display.summary.tools.len(), true, |ui, nth| {
            tracked_tools::tool_row(ui, &display.summary.tools[nth], display)
        });
        marks_list(ui, display);
        export_buttons(ui, dialogs, display);
        list(ui, "Modules", display.summary.modules.len(), false, |ui, nth| {
            let module = &display.summary.modules[nth];
            let is_ok = module.reason.is_empty();
            let state = if module.is_sandboxed { "sandboxed" } else { &module.state };
            let signers = match module.signers.as_ref().into_option() {
                _ if module.is_standard => "built in".into(),
                Some(all) if all.is_empty() => "unsigned".into(),
                all => all.map(|all| all.join(", ")).unwrap_or_default(),
            };
            let state = format!("{signers:.15} · {state}");
            let (name, _) = row(
                ui,
                |ui| name(ui, &module.name, is_ok),
                |ui| small_text(ui, state.trim_start_matches(" · ")),
            );
            name.on_hover_text(format!("{signers}\n{}", module.reason).trim());
        });
    });
}

fn export_buttons(ui: &mut Ui, dialogs: &mut Dialogs, display: &DisplayState) {
    ui.separator();
    ui.horizontal(|ui| {
        ui.weak("Export");
        for (name, stem, extension, help) in [
            ("Table…", "marks", ".csv", "The marks and the movements, for a spreadsheet"),
            ("Slicer…", "marks", ".mrk.json", "The marks, for 3D Slicer"),
            ("Scene…", "scene", ".glb", "All the models where they are, as GLB"),
        ] {
            if ui.button(name).on_hover_text(help).clicked() {
                dialogs.export(None, stem, extension, display);
            }
        }
    });
}

/// Shows a collapsible list, unless it is empty. `make_row` is called only for the visible rows.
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
                .min_scrolled_height(MAX_ROWS * ROW_HEIGHT)
                .max_height(MAX_ROWS * ROW_HEIGHT);
            area.show_rows(ui, ROW_HEIGHT, count, |ui, rows| {
                for nth in rows {
                    ui.push_id(nth, |ui| make_row(ui, nth));
                }
            });
        });
    }
}

fn name(ui: &mut Ui, text: &str, is_ok: bool) -> egui::Response {
    let text = RichText::new(text);
    ui.add(Label::new(if is_ok { text } else { text.color(WARNING) }).truncate())
}

fn participant_row(
    ui: &mut Ui,
    participant: ParticipantRow,
    is_me: bool,
    display: &mut DisplayState,
) {
    let head = display.scene.head_of(participant.id).map(|(node, _)| node.colour);
    let is_followed = display.navigation.mode == NavigationMode::Following(participant.id);
    let delay = participant.delay.map(|seconds| format!("{:.0} ms", seconds * 1e3));
    let facts = [
        is_me.then(|| "you".to_owned()).or(delay),
        Some(participant.role).filter(|role| !role.is_empty()),
    ];
    let left = |ui: &mut Ui| {
        dot(ui, head.flatten(), DOT_RADIUS, Sense::hover());
        name(ui, &participant.name, true);
    };
    let right = |ui: &mut Ui| {
        let follows = head.is_some()
            && ui
                .add(egui::Button::new(RichText::new("Follow").small()).selected(is_followed))
                .clicked();
        small_text(ui, Vec::from_iter(facts.into_iter().flatten()).join(" · "));
        follows
    };
    if row(ui, left, right).1 {
        display.navigation.mode = if is_followed {
            NavigationMode::Free
        } else {
            NavigationMode::Following(participant.id)
        };
    }
}

fn object_row(ui: &mut Ui, info: ObjectRow, marks: &ObjectMarks, display: &mut DisplayState) {
    let tint = marks.tint_of(info.id);
    let is_selected = display.highlights.selected == Some(info.id);
    let colour = display.scene.body(info.id).and_then(|(node, _)| node.colour);
    let owner = info
        .owner
        .and_then(|peer| display.summary.participant(peer))
        .map(|owner| format!("{:.14}", owner.name));
    let left = |ui: &mut Ui| {
        let mut is_shown = tint[3] > 0.0;
        if ui.checkbox(&mut is_shown, ()).on_hover_text("Show it, for everyone").changed() {
            let [red, green, blue, _] = tint;
            marks.tint(
                info.id,
                [red, green, blue, if is_shown { UNTINTED[3] } else { 0.0 }],
                &display.to_kernel,
            );
        }
        dot(ui, colour, DOT_RADIUS, Sense::hover());
        ui.selectable_label(is_selected, &info.name).clicked()
    };
    let right = |ui: &mut Ui| match (&info.condition, owner) {
        (Condition::Failed(why), _) => {
            ui.label(RichText::new("not loaded").small().color(WARNING))
                .on_hover_text(why.as_str());
        }
        (Condition::Waiting, _) => {
            small_text(ui, "loading");
        }
        _ if info.is_locked => {
            small_text(ui, "locked");
        }
        _ if info.grip == Grip::Stale => {
            ui.label(RichText::new("tracking lost").small().color(WARNING));
        }
        (_, Some(owner)) if info.grip == Grip::Firm => {
            small_text(ui, format!("held by {owner}"));
        }
        (_, owner) => {
            small_text(ui, owner.unwrap_or_default()).on_hover_text("Its owner");
        }
    };
    if row(ui, left, right).0 {
        display.highlights.selected = (!is_selected).then_some(info.id);
    }
}

fn marks_list(ui: &mut Ui, DisplayState { scene, to_kernel, summary, .. }: &DisplayState) {
    let marks = Vec::from_iter(scene.placed().filter(|(node, _)| {
        summary.is_mark(node.id.object)
            && matches!(node.shape, NodeShape::Pin | NodeShape::Ruler(_) | NodeShape::Angle(..))
    }));
    list(ui, "Marks", marks.len(), true, |ui, nth| {
        let (node, placement) = marks[nth];
        let length = scene
            .measure(node, placement)
            .map(|(_, length)| draw_list_builder::describe_length(length));
        let (colour, text) =
            match length.or(scene.angle_points(node).map(draw_list_builder::describe_angle)) {
                Some(reading) => (draw_list_builder::RULER_COLOUR, reading),
                None if node.label.is_empty() => (draw_list_builder::PIN_COLOUR, "Pin".into()),
                None => (draw_list_builder::PIN_COLOUR, node.label.to_string()),
            };
        let left = |ui: &mut Ui| {
            (
                dot(ui, node.colour.or(Some(colour)), DOT_RADIUS, Sense::hover()),
                name(ui, &text, true),
            )
        };
        if row(ui, left, |ui| {
            ui.add(egui::Button::new("×").frame_when_inactive(false))
                .on_hover_text("Remove it, for everyone")
        })
        .1
        .clicked()
        {
            to_kernel.send_command(UserCommand::Remove(node.id.object));
        }
    });
}
