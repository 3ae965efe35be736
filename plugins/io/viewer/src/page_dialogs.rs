//! In a browser, has the page ask for text and files, and turns the answers into commands.

use crate::notifications::describe_copied;
use crate::user_command::{FileChoice, TextPurpose, UserCommand, is_scan};
use madake_kit::{Page, group_scans};
use madake_module::{Host, NodeId, Result, Ticket, abi::RString};
use std::path::PathBuf;

/// Something that only the page can do.
pub(crate) enum PageRequest {
    /// Asks for a text, and offers this one to begin with.
    AskForText(Box<TextPurpose>, String),
    #[cfg_attr(not(target_family = "wasm"), expect(dead_code, reason = "a window saves a file"))]
    DownloadPicture(Vec<u8>),
    Choose(FileChoice),
    CopyLink(String),
}

pub(crate) struct PageDialogs {
    page: Page,
    /// The callback that calls [`Self::take_commands`].
    node: NodeId,
    /// The text that the user is typing.
    text: Option<(TextPurpose, Ticket<RString>)>,
}

impl PageDialogs {
    pub(crate) fn new(page: Page, node: NodeId) -> Self {
        Self { page, node, text: None }
    }

    pub(crate) fn handle<M: 'static>(
        &mut self,
        host: &Host<M>,
        request: PageRequest,
    ) -> Result<()> {
        match request {
            // A double click asks twice, and the page shows only the first question.
            PageRequest::AskForText(..) if self.text.is_some() => {}
            PageRequest::AskForText(purpose, text) => {
                let (reply, ticket) = host.ticket(self.node);
                let [title, help, verb] = purpose.wording().map(Into::into);
                self.page.ask_text(title, help, verb, text.as_str().into(), reply)?;
                self.text = Some((*purpose, ticket));
            }
            PageRequest::DownloadPicture(png) => {
                if let Err(why) = self.page.download("picture.png".into(), png.as_slice().into()) {
                    host.warn(why);
                }
            }
            PageRequest::Choose(FileChoice::Files) => self.page.choose_files()?,
            PageRequest::Choose(FileChoice::Folder) => self.page.choose_folder()?,
            PageRequest::CopyLink(link) => match self.page.copy_text(link.as_str().into()) {
                Ok(()) => host.info(describe_copied(&link)),
                Err(why) => host.warn(why),
            },
        }
        Ok(())
    }

    pub(crate) fn take_commands(&mut self) -> Result<Vec<UserCommand>> {
        let paths = self.page.take_chosen_files(self.node)?;
        let (scans, others): (Vec<_>, Vec<_>) =
            paths.iter().map(|path| PathBuf::from(path.as_str())).partition(|path| is_scan(path));
        let mut commands =
            Vec::from_iter(group_scans(&scans).into_iter().map(UserCommand::AddScan));
        commands.extend(others.into_iter().map(|path| UserCommand::AddFile(path, None)));
        if let Some(answer) = self.text.as_ref().and_then(|(_, ticket)| ticket.redeem())
            && let Some((purpose, _)) = self.text.take()
            && let Ok(text) = answer
        {
            commands.push(purpose.command(&text));
        }
        Ok(commands)
    }
}
