//! The dialog that invites others: it says who can open the link, and shows it as a QR code.

use super::modal::{buttons, is_escaped, modal};
use super::style::{WARNING, primary_button};
use crate::user_command::{LinkUse, UserCommand};
use crate::{
    display::DisplayState,
    notifications::{Invitation, InvitationStep},
};
use egui::{Button, Color32, Key, Label, Mesh, Rect, RichText, Sense, TextEdit, Ui, Vec2, vec2};
use madake_kit::Reach;
use madake_world::roles::Role;
use qrcodegen::QrCode;

/// The light border that a QR code needs, in modules.
const QUIET_ZONE: i32 = 4;
/// The code's largest side, in UI points.
const MAX_SIDE: f32 = 340.0;

pub(super) fn show(ui: &Ui, display: &mut DisplayState) {
    let Some(mut invitation) = display.notifications.invitation.take() else { return };
    let is_closed = modal(ui, "invitation", |ui| {
        if invitation.relay.is_some() {
            ask_for_relay(ui, &mut invitation, display);
            false
        } else {
            show_link(ui, &mut invitation, display)
        }
    });
    if is_closed {
        ui.request_repaint();
    } else {
        display.notifications.invitation = Some(invitation);
    }
}

/// Returns whether the user has closed the dialog.
fn show_link(ui: &mut Ui, invitation: &mut Invitation, display: &DisplayState) -> bool {
    let reach = invitation.reach;
    ui.heading("Invite");
    choose_role(ui, invitation.role, display);
    let is_local = reach == Reach::Computer;
    let is_native = !display.settings.is_in_page;
    let can_open = is_local && is_native;
    if is_local {
        ui.colored_label(WARNING, reach.describe());
    } else {
        ui.label(reach.describe());
    }
    ui.weak(match invitation.role {
        _ if can_open => "Open the session to your network to invite colleagues there. They will still need the link.",
        Role::Viewer => "Whoever has it can see everything and change nothing. Send it as you would a password.",
        _ => "Whoever has it can see and change everything, so send it as you would a password.",
    });
    if can_open && display.summary.participants.len() > 1 {
        ui.weak("The link then changes, and those who are here now must open the new one.");
    }
    if let Some(code) = invitation.code.as_ref().filter(|_| !is_local) {
        draw_code(ui, code);
    }
    show_failure(ui, &invitation.step);
    buttons(ui, |ui| {
        if can_open && primary_button(ui, "Open to my network").clicked() {
            display.to_kernel.send_command(UserCommand::OpenToNetwork);
        }
        let copy = if can_open { ui.button("Copy link") } else { primary_button(ui, "Copy link") };
        if copy.clicked() {
            display
                .to_kernel
                .send_command(UserCommand::ShareLink(LinkUse::Clipboard, Some(invitation.role)));
        }
        let is_closed = ui.button("Close").clicked() || copy.clicked() || is_escaped(ui);
        if is_native
            && reach != Reach::WebRelay
            && ui
                .button("Use a relay…")
                .on_hover_text("For colleagues beyond your network")
                .clicked()
        {
            invitation.relay = Some(String::new());
            invitation.step = InvitationStep::Choosing;
        }
        is_closed
    })
}

fn choose_role(ui: &mut Ui, chosen: Role, display: &DisplayState) {
    if !display.summary.has_owner || display.summary.is_viewer() {
        return;
    }
    ui.horizontal(|ui| {
        for (role, text) in [(Role::Editor, "To edit"), (Role::Viewer, "Only to view")] {
            if ui.add(Button::new(text).selected(role == chosen)).clicked() {
                display
                    .to_kernel
                    .send_command(UserCommand::ShareLink(LinkUse::Invitation, Some(role)));
            }
        }
    });
}

fn ask_for_relay(
    ui: &mut Ui,
    Invitation { relay, step, .. }: &mut Invitation,
    display: &DisplayState,
) {
    let Some(address) = relay else { return };
    ui.heading("Invite through a relay");
    ui.weak("A relay lets colleagues join from anywhere. It keeps an encrypted copy of the models, and cannot read it. Its administrator can give you its address.");
    let is_waiting = matches!(step, InvitationStep::Waiting);
    let field = TextEdit::singleline(address)
        .hint_text("relay.example.org")
        .desired_width(f32::INFINITY)
        .margin(6);
    let field = ui.add_enabled(!is_waiting, field);
    if ui.memory(|memory| memory.focused().is_none()) {
        field.request_focus();
    }
    show_failure(ui, step);
    let (accepts, goes_back) = buttons(ui, |ui| {
        let accept = ui.add_enabled_ui(!is_waiting, |ui| {
            primary_button(ui, if is_waiting { "Uploading…" } else { "Get the link" })
        });
        (accept.inner.clicked(), ui.button("Back").clicked() || is_escaped(ui))
    });
    if goes_back {
        *relay = None;
        *step = InvitationStep::Choosing;
    } else if !is_waiting && (accepts || ui.input(|input| input.key_pressed(Key::Enter))) {
        display.to_kernel.send_command(UserCommand::HostOnRelay(address.clone()));
        *step = InvitationStep::Waiting;
    }
}

/// The text can be copied, since a relay's refusal has the key that its administrator needs.
fn show_failure(ui: &mut Ui, step: &InvitationStep) {
    if let InvitationStep::Failed(why) = step {
        ui.add(Label::new(RichText::new(why).color(WARNING)).selectable(true));
    }
}

fn draw_code(ui: &mut Ui, code: &QrCode) {
    // Each module is a whole number of pixels, so that its edges are sharp.
    let modules = (code.size() + 2 * QUIET_ZONE) as f32;
    let side = MAX_SIDE.min(ui.available_width()).min(ui.content_rect().height() - 265.0);
    let module = (side * ui.pixels_per_point() / modules).floor().max(1.0) / ui.pixels_per_point();
    let (row, _) =
        ui.allocate_exact_size(vec2(ui.available_width(), module * modules), Sense::hover());
    let square = Rect::from_center_size(row.center(), Vec2::splat(module * modules));
    let mut mesh = Mesh::default();
    mesh.add_colored_rect(square, Color32::WHITE);
    for y in 0..code.size() {
        for x in (0..code.size()).filter(|x| code.get_module(*x, y)) {
            let corner =
                square.min + vec2((x + QUIET_ZONE) as f32, (y + QUIET_ZONE) as f32) * module;
            mesh.add_colored_rect(Rect::from_min_size(corner, Vec2::splat(module)), Color32::BLACK);
        }
    }
    ui.painter().add(mesh);
}
