//! The user takes the acuity test and the contrast test.

use super::{examples, setup::Demo};
use crate::session_options::SessionOptions;
use anyhow::Result;

pub(super) fn run(demo: &Demo, options: SessionOptions) -> Result<()> {
    demo.pack(&examples::ACUITY, &[], &demo.home)?;
    let mut hosted = demo.host_object("acuity", "{}", options)?;
    demo.terminal.say(
        "Measure the chart's bar on your screen, enter that and your distance in the panel, and start a test. \
         The demo keeps nothing, so export the results before you leave.",
    );
    if demo.is_unwatched(&hosted) {
        demo.end_soon(&mut hosted.running);
    }
    hosted.running.finish()
}
