//! The dialog that lists a registry's objects, and adds one.

use super::modal::{buttons, is_escaped, modal};
use super::style::{WARNING, name, primary_button, row, small_text};
use crate::notifications::{RegistryDialog, RegistryListing};
use crate::{display::DisplayState, fonts::visual_order, user_command::UserCommand};
use egui::{Key, Label, ScrollArea, TextEdit, Ui};
use madake_kit::OfferedObject;

const MAX_LIST_HEIGHT: f32 = 300.0;

pub(super) fn show(ui: &Ui, display: &mut DisplayState) {
    let Some(mut dialog) = display.notifications.registry.take() else { return };
    if modal(ui, "registry", |ui| browse(ui, &mut dialog, display)) {
        display.notifications.last_registry = dialog.address;
        ui.request_repaint();
        ui.memory_mut(egui::Memory::stop_text_input);
    } else {
        display.notifications.registry = Some(dialog);
    }
}

/// Returns whether the dialog is done with.
fn browse(ui: &mut Ui, dialog: &mut RegistryDialog, display: &DisplayState) -> bool {
    ui.heading("Add from a registry");
    let field = TextEdit::singleline(&mut dialog.address)
        .hint_text("https://example.org/modules")
        .desired_width(f32::INFINITY)
        .margin(6);
    let field = ui.add(field);
    if ui.memory(|memory| memory.focused().is_none()) {
        field.request_focus();
    }
    let mut chosen = None;
    match &dialog.listing {
        RegistryListing::NotAsked => {
            _ = ui.weak("A registry is where authors publish objects. Type its address.")
        }
        RegistryListing::Waiting => _ = ui.weak("Asking…"),
        RegistryListing::Listed(Err(why)) => _ = ui.colored_label(WARNING, why.to_string()),
        RegistryListing::Listed(Ok(objects)) if objects.is_empty() => {
            _ = ui.weak("It has no objects.")
        }
        RegistryListing::Listed(Ok(objects)) => {
            ScrollArea::vertical()
                .max_height(MAX_LIST_HEIGHT)
                .min_scrolled_height(MAX_LIST_HEIGHT)
                .show(ui, |ui| {
                    ui.spacing_mut().item_spacing.y = 3.0;
                    for object in objects {
                        if entry(ui, object) {
                            chosen = Some(object.clone());
                        }
                    }
                });
        }
    }
    let (asks, is_closed) = buttons(ui, |ui| {
        (
            primary_button(ui, "Show its objects").clicked(),
            ui.button("Close").clicked() || is_escaped(ui),
        )
    });
    if asks || ui.input(|input| input.key_pressed(Key::Enter)) {
        dialog.listing = RegistryListing::Waiting;
        display.to_kernel.send_command(UserCommand::ListRegistry(dialog.address.trim().into()));
    }
    let Some(object) = chosen else { return is_closed };
    display.to_kernel.send_command(UserCommand::AddOffered(object.into()));
    true
}

/// Returns whether the user wants this object.
fn entry(ui: &mut Ui, object: &OfferedObject) -> bool {
    ui.separator();
    let title = format!("{} {}", object.name, object.version);
    let (_, add) = row(ui, |ui| name(ui, &title, true), |ui| ui.button("Add"));
    if !object.description.is_empty() {
        ui.add(Label::new(visual_order(&object.description)).wrap());
    }
    let reach = if object.portable { "Runs everywhere" } else { "Not for browsers" };
    let signers = object.signers.join(", ");
    small_text(ui, format!("{reach} · signed by {signers}"));
    add.clicked()
}
