//! Hosts a model and joins the session, in one process: `cargo run --example host_and_join -- MODEL`.

use madake_runtime::world::{Motion, Part, Pose, environment::Action};
use madake_runtime::{Content, Home, HostOptions, Options, Result, Session};
use std::{path::PathBuf, time::Duration};

/// Has a guest lift the model by 10 cm, and returns the height at which the host sees it.
pub(crate) fn lift_together(model: PathBuf) -> Result<f64> {
    let home = tempfile::tempdir()?;
    let options = || Options::new(Home::at(home.path()));
    let content = Content::Models(vec![model]);
    let mut host = Session::host(content, &HostOptions::default(), &options())?;
    let mut guest = Session::open(&host.link()?, &options())?;

    let lifted = Pose::at([0.0, 0.1, 0.0]);
    let mut has_acted = false;
    loop {
        // A session runs only while it is given the thread, so the two take turns.
        host.run_for(Duration::from_millis(5))?;
        guest.run_for(Duration::from_millis(5))?;
        if !has_acted && guest.has_joined()? && !guest.scene()?.is_empty() {
            guest.act(guest.objects()?[0].id, Action::Move(Part::BODY, Motion::still(lifted)))?;
            has_acted = true;
        }
        if let Some(seen) = host.objects()?.iter().find(|object| object.motion.pose == lifted) {
            return Ok(seen.motion.pose.position[1]);
        }
    }
}

fn main() -> Result<()> {
    let model = std::env::args_os().nth(1).expect("give a model file, such as an STL");
    println!("The host sees the model at a height of {} m.", lift_together(model.into())?);
    Ok(())
}
