//! Bots play handball, and the user may join in.

use super::{examples, setup::Demo};
use crate::session_options::SessionOptions;
use anyhow::Result;
use madake_signing::Contents;

const AS_A_BOT: [&str; 3] = ["--headless", "--set", "example/handball.bot=true"];

pub(super) fn run(demo: &Demo, options: SessionOptions, bots: u8) -> Result<()> {
    demo.pack(&examples::HANDBALL, &examples::HANDBALL_SOUNDS, &demo.home)?;
    let mut hosted =
        demo.host_object("handball", &format!("{{ players = {} }}", bots.max(1)), options)?;
    let invite = |nth| {
        demo.invite(&mut hosted, &format!("Bot {nth}"), Contents::Native, &AS_A_BOT, |_| None)
    };
    let _bots = (1..=bots).map(invite).collect::<Result<Vec<_>>>()?;
    demo.terminal.say(match hosted.has_window {
        true => "Drag in the court to move your hand. When the ball is blue, it is yours to hit.",
        false => "A game takes a few minutes.",
    });
    demo.finish(hosted, "game over")
}
