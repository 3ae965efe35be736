//! Commands for the viewer.

use super::CommandRunner;
use crate::outcome::{CommandOutcome, DONE, PendingCommand, ViewerCommand};
use crate::{lookup::find_peer, requests::View};
use madake_kit::ViewerUi;
use madake_module::Result;
use madake_world::viewer::{Aim, Viewer};
use madake_world::{Motion, bundles::Bundles};

impl<M: 'static> CommandRunner<M> {
    /// Where a `view` command points the camera, or `None` if the command only asks for a report.
    pub(super) fn aim(&self, view: View) -> Result<Option<Aim>> {
        match (view.eye, view.target, view.follow) {
            (None, None, None) => Ok(None),
            (Some(eye), Some(target), None) => Ok(Some(Aim::From(eye, target))),
            (None, None, Some(peer)) => Ok(Some(Aim::Follow(find_peer(&self.channels, &peer)?))),
            _ => Err(r#"give "eye" and "target", or "follow", or nothing"#.into()),
        }
    }

    /// Runs a command for the viewer, after loading the viewer if need be.
    pub(super) fn view(&self, command: ViewerCommand) -> Result<CommandOutcome> {
        let Some(provider) = self.host.providers::<Viewer>().pop() else {
            let bundles: Bundles = self.host.service()?;
            return self.wait(
                |ticket| PendingCommand::Viewer(ticket, command),
                |reply| bundles.import("madake/viewer".into(), reply),
            );
        };
        let viewer: Viewer = self.host.service_of(provider)?;
        let ui = || self.host.service_of::<ViewerUi>(provider);
        match command {
            ViewerCommand::Screenshot(path) => self.wait(PendingCommand::Completion, |reply| {
                viewer.screenshot(path.as_str().into(), reply)
            }),
            ViewerCommand::Present(is_presenting) => ui()?.present(is_presenting).map(|()| DONE),
            ViewerCommand::SetHidden(object, is_hidden) => {
                ui()?.set_hidden(object, is_hidden).map(|()| DONE)
            }
            ViewerCommand::Look(aim, orthographic) => {
                if let Some(is_orthographic) = orthographic {
                    ui()?.set_orthographic(is_orthographic)?;
                }
                self.wait(PendingCommand::Outlook, |reply| viewer.look(aim.into(), reply))
            }
            ViewerCommand::Head(pose) => {
                viewer.set_head(pose.map(Motion::still).into()).map(|()| DONE)
            }
        }
    }
}
