//! The side panel, which lists the participants, objects, tracked tools, marks and modules.

use super::style::{DOT_RADIUS, WARNING, dot, list, name, row, small_text};
use super::{
    files::FileDialogs, inspector::Inspector, mark_list, marks::ObjectMarks, movement,
    object_controls, people, scan_controls::ScanControls, tracked_tools,
};
use crate::notifications::{RegistryDialog, RegistryListing};
use crate::session_summary::ObjectRow;
use crate::user_command::{FileChoice, FilePurpose, LinkUse, UserCommand};
use crate::{display::DisplayState, fonts::visual_order, gestures::MouseGestures};
use egui::{Button, Checkbox, RichText, ScrollArea, Sense, Ui};
use madake_world::{directory::Grip, environment::Condition};

/// A sheet has room for few rows, so there the selected object comes first.
pub(super) fn show(
    ui: &mut Ui,
    is_sheet: bool,
    display: &mut DisplayState,
    gestures: &mut MouseGestures,
    inspector: &mut Inspector,
    scan_controls: &mut ScanControls,
    files: &mut FileDialogs,
) {
    ui.horizontal(|ui| {
        if ui.button("Invite…").clicked() {
            display.to_kernel.send_command(UserCommand::ShareLink(LinkUse::Invitation, None));
        }
        ui.add_enabled_ui(!display.summary.is_viewer(), |ui| {
            ui.menu_button("Add", |ui| add_menu(ui, files, display))
        });
        ui.menu_button("Export", |ui| export_menu(ui, files, display));
    });
    let marks = ObjectMarks::of(&display.scene);
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        object_controls::show(ui, display);
        if is_sheet {
            inspector.show(ui, &marks, gestures, display);
            scan_controls.show(ui, display);
        }
        people::show(ui, display);
        list(ui, "Objects", display.summary.objects.len(), true, |ui, nth| {
            let summary = &display.summary;
            object_row(ui, summary.objects[summary.objects_by_name[nth]].clone(), &marks, display)
        });
        if !is_sheet {
            scan_controls.show(ui, display);
            inspector.show(ui, &marks, gestures, display);
        }
        list(ui, "Tools", display.summary.tools.len(), true, |ui, nth| {
            tracked_tools::tool_row(ui, &display.summary.tools[nth], display)
        });
        mark_list::show(ui, display);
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

fn add_menu(ui: &mut Ui, files: &mut FileDialogs, display: &mut DisplayState) {
    if ui.button("Models, scans or markups…").clicked() {
        files.ask_for_files(FilePurpose::Add(FileChoice::Files), display);
    }
    if ui.button("A DICOM folder…").clicked() {
        files.ask_for_files(FilePurpose::Add(FileChoice::Folder), display);
    }
    if !display.settings.is_in_page && ui.button("From a registry…").clicked() {
        let address = display.notifications.last_registry.clone();
        display.notifications.registry =
            Some(RegistryDialog { address, listing: RegistryListing::NotAsked });
    }
}

fn export_menu(ui: &mut Ui, files: &mut FileDialogs, display: &mut DisplayState) {
    let selected = display
        .selection
        .primary()
        .filter(|id| display.scene.body(*id).is_some_and(|(body, _)| body.model.is_some()));
    let model = selected
        .and_then(|id| display.summary.object(id))
        .map(|row| format!("{}-planned", row.name));
    let stl = ui.add_enabled(model.is_some(), Button::new("The selected model, as STL…"));
    if stl.on_hover_text("Where it now is, in its file's coordinates").clicked() {
        files.ask_where_to_write(
            FilePurpose::Export(selected),
            &model.unwrap_or_default(),
            ".stl",
            display,
        );
    }
    for (text, purpose, stem, extension) in [
        ("Marks and results, as CSV…", FilePurpose::Export(None), "marks", ".csv"),
        ("Marks, for 3D Slicer…", FilePurpose::Export(None), "marks", ".mrk.json"),
        ("The scene, as GLB…", FilePurpose::Export(None), "scene", ".glb"),
        ("A picture…", FilePurpose::Picture, "picture", ".png"),
        ("The whole session, for Madake…", FilePurpose::Save, "session", ".bar"),
    ] {
        let is_offered = !(display.settings.is_in_page && matches!(purpose, FilePurpose::Save));
        if is_offered && ui.button(text).clicked() {
            files.ask_where_to_write(purpose, stem, extension, display);
        }
    }
}

fn object_row(ui: &mut Ui, info: ObjectRow, marks: &ObjectMarks, display: &mut DisplayState) {
    let is_hidden_for_all = marks.is_hidden(info.id);
    let mut is_shown = !is_hidden_for_all && !display.scene.hidden.contains(&info.id);
    let is_selected = display.selection.contains(info.id);
    let colour = display.scene.body(info.id).and_then(|(node, _)| node.colour);
    let left = |ui: &mut Ui| {
        let help = if is_hidden_for_all { "Show it, for everyone" } else { "Show it, for you" };
        let may_toggle = !is_hidden_for_all || !display.summary.is_viewer();
        let checkbox = ui.add_enabled(may_toggle, Checkbox::without_text(&mut is_shown));
        let is_toggled = checkbox.on_hover_text(help).changed();
        dot(ui, colour, DOT_RADIUS, Sense::hover());
        (is_toggled, ui.selectable_label(is_selected, visual_order(&info.name)).clicked())
    };
    let ((is_toggled, is_clicked), ()) =
        row(ui, left, |ui| object_status(ui, &info, is_hidden_for_all, display));
    if is_toggled {
        display.set_hidden(info.id, !is_shown);
        if is_hidden_for_all {
            marks.set_hidden(info.id, false, &display.to_kernel);
        }
    }
    if is_clicked {
        let has_modifier = ui.input(|input| input.modifiers.shift || input.modifiers.command);
        display.selection.click(info.id, has_modifier || is_selected);
    }
}

/// Says the most pressing thing about an object.
fn object_status(ui: &mut Ui, info: &ObjectRow, is_hidden_for_all: bool, display: &DisplayState) {
    let holder = info
        .owner
        .filter(|_| info.grip == Grip::Firm)
        .and_then(|peer| display.summary.participant(peer));
    let text = match (&info.condition, holder) {
        (Condition::Failed(why), _) => {
            if ui
                .button(RichText::new("Load").small().color(WARNING))
                .on_hover_text(why.as_str())
                .clicked()
            {
                display.to_kernel.send_command(UserCommand::LoadAgain(info.id));
            }
            "not loaded".into()
        }
        (Condition::Waiting, _) => "loading".into(),
        _ if is_hidden_for_all => "hidden for all".into(),
        _ if info.is_locked => "locked".into(),
        _ if info.grip == Grip::Stale => {
            ui.label(RichText::new("tracking lost").small().color(WARNING));
            return;
        }
        (_, Some(holder)) => format!("held by {}", visual_order(&format!("{:.14}", holder.name))),
        _ => {
            let group = info
                .group
                .as_ref()
                .map(|group| visual_order(&format!("{:.10}", group.as_str())).into_owned());
            Vec::from_iter(group.into_iter().chain(movement::describe(info.id, display)))
                .join(" · ")
        }
    };
    small_text(ui, text);
}
