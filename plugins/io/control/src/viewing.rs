//! The commands for the viewer, which a headless session loads only when one of them comes.

use crate::Control;
use crate::commands::{CommandOutcome, PendingCommand};
use madake_module::Result;
use madake_world::viewer::{Aim, Viewer};
use madake_world::{Motion, Pose, bundles::Bundles};
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone)]
pub(crate) enum ViewerCommand {
    Screenshot(String),
    Look(Option<Aim>),
    Head(Option<Pose>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct View {
    eye: Option<[f64; 3]>,
    target: Option<[f64; 3]>,
    follow: Option<String>,
}

impl Control {
    pub(crate) fn aim(&self, view: View) -> Result<Option<Aim>> {
        match (view.eye, view.target, view.follow) {
            (None, None, None) => Ok(None),
            (Some(eye), Some(target), None) => Ok(Some(Aim::From(eye, target))),
            (None, None, Some(peer)) => Ok(Some(Aim::Follow(self.find_peer(&peer)?))),
            _ => Err(r#"give "eye" and "target", or "follow", or nothing"#.into()),
        }
    }

    pub(crate) fn view(&self, viewing: ViewerCommand) -> Result<CommandOutcome> {
        let Some(provider) = self.host.providers::<Viewer>().pop() else {
            let bundles: Bundles = self.host.service()?;
            return self.wait(
                |ticket| PendingCommand::Viewer(ticket, viewing),
                |reply| bundles.import("madake/viewer".into(), reply),
            );
        };
        let viewer: Viewer = self.host.service_of(provider)?;
        match viewing {
            ViewerCommand::Screenshot(path) => self.wait(PendingCommand::Completion, |reply| {
                viewer.screenshot(path.as_str().into(), reply)
            }),
            ViewerCommand::Look(aim) => {
                self.wait(PendingCommand::Outlook, |reply| viewer.look(aim.into(), reply))
            }
            ViewerCommand::Head(pose) => viewer
                .set_head(pose.map(Motion::still).into())
                .map(|()| CommandOutcome::Done(Value::Null)),
        }
    }
}
