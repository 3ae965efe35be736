//! The trust question: who offers what, and what it can do.

use super::modal::{buttons, is_escaped, modal};
use super::style::{WARNING, primary_button};
use crate::fonts::sentence_order;
use egui::{CollapsingHeader, Grid, Label, RichText, Ui};
use madake_module::abi::{RSome, RString};
use madake_world::console::{Answer, Question};
use web_time::{Duration, Instant};

/// How long the question ignores input after it appears. It can appear at any time, and a click that was
/// meant for something else must not answer it.
const CLICK_DELAY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct QuestionDialog {
    /// The facts of the question that is showing, and when it appeared.
    shown: Option<(Vec<[RString; 2]>, Instant)>,
}

impl QuestionDialog {
    /// Returns the answer once there is one.
    pub(super) fn show(&mut self, ui: &Ui, question: &Question) -> Option<Answer> {
        self.shown.take_if(|(facts, _)| facts[..] != question.facts[..]);
        let (_, appeared) =
            self.shown.get_or_insert_with(|| (question.facts.to_vec(), Instant::now()));
        let wait = CLICK_DELAY.saturating_sub(appeared.elapsed());
        if !wait.is_zero() {
            ui.request_repaint_after(wait);
        }
        modal(ui, "question", |ui| {
            describe(ui, question);
            choose(ui, question, wait.is_zero())
        })
    }

    /// Call this while there is no question.
    pub(super) fn reset(&mut self) {
        self.shown = None;
    }
}

fn describe(ui: &mut Ui, question: &Question) {
    ui.heading(sentence_order(question.headline.trim_end_matches('.')));
    if let RSome(warning) = &question.warning {
        ui.colored_label(WARNING, format!("Warning: {warning}"));
    }
    let Some(([caption, holds], details)) = question.facts.split_first() else { return };
    let holds = RichText::new(format!("{caption} {holds}."));
    ui.label(if question.is_native { holds.color(WARNING) } else { holds });
    ui.weak(if question.is_native {
        "Anyone can claim any name. Load it only if you know the signer's fingerprint."
    } else {
        "Anyone can claim any name. Your answer also holds for more of the same from this signer, until you leave."
    });
    CollapsingHeader::new("Fingerprint and details").show_unindented(ui, |ui| {
        Grid::new("facts").num_columns(2).spacing([14.0, 8.0]).min_row_height(0.0).show(ui, |ui| {
            for [caption, text] in details {
                ui.weak(caption.as_str());
                ui.add(Label::new(sentence_order(text)).wrap().selectable(true));
                ui.end_row();
            }
        });
        if let RSome(what) = &question.trust {
            ui.weak(format!("Always trusting the signer covers {what} from now on."));
        }
    });
}

fn choose(ui: &mut Ui, question: &Question, is_enabled: bool) -> Option<Answer> {
    let advised = if question.is_native { Answer::Ignore } else { Answer::Once };
    let mut chosen = (is_enabled && is_escaped(ui)).then_some(Answer::Ignore);
    buttons(ui, |ui| {
        if !is_enabled {
            ui.disable();
        }
        for (answer, name) in
            [(Answer::Ignore, "Ignore"), (Answer::Once, "Load"), (Answer::Trust, "Always trust")]
        {
            if answer != Answer::Trust || question.trust.is_some() {
                let button =
                    if answer == advised { primary_button(ui, name) } else { ui.button(name) };
                chosen = chosen.or(button.clicked().then_some(answer));
            }
        }
    });
    chosen
}
