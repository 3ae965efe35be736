//! Bots play handball, and the user may join in.

use super::Stage;
use crate::{arguments::SessionOptions, standard::examples};
use anyhow::Result;
use madake_signing::Contents;

const AS_A_BOT: [&str; 3] = ["--headless", "--set", "example/handball.bot=true"];

pub(super) fn run(stage: &Stage, options: SessionOptions, bots: u8) -> Result<()> {
    stage.pack(&examples::HANDBALL, &stage.home)?;
    let hosted =
        stage.host_object("handball", &format!("{{ players = {} }}", bots.max(1)), options)?;
    let invite =
        |nth| stage.invite(&hosted, &format!("Bot {nth}"), Contents::Native, &AS_A_BOT, |_| None);
    let _bots = (1..=bots).map(invite).collect::<Result<Vec<_>>>()?;
    stage.terminal.say(match hosted.has_window {
        true => "Drag in the court to move your hand. When the ball is blue, it is yours to hit.",
        false => "A game takes a few minutes.",
    });
    stage.run_until_logged(hosted, "game over")
}
