//! In a browser, has the page ask for text and files, and turns the answers into commands.

use crate::{notifications::describe_copied, pick_hit::PickHit, user_command::UserCommand};
use madake_kit::Page;
use madake_module::{Host, NodeId, Result, Ticket, abi::RString};

/// The title, the help and the button of the prompt for a pin's text.
pub(crate) const PIN_PROMPT: [&str; 3] = ["New pin", "Everyone will see this text.", "Pin"];

/// Something that only the page can do.
pub(crate) enum PageRequest {
    AskForPinText(Box<PickHit>),
    ChooseFiles,
    CopyLink(String),
}

pub(crate) struct PageDialogs {
    page: Page,
    /// The callback that calls [`Self::take_commands`].
    node: NodeId,
    /// Where a pin is to go, once the user has given its text.
    pin: Option<(PickHit, Ticket<RString>)>,
}

impl PageDialogs {
    pub(crate) fn new(page: Page, node: NodeId) -> Self {
        Self { page, node, pin: None }
    }

    pub(crate) fn handle<M: 'static>(
        &mut self,
        host: &Host<M>,
        request: PageRequest,
    ) -> Result<()> {
        match request {
            // A double click asks twice, and the page shows only the first question.
            PageRequest::AskForPinText(_) if self.pin.is_some() => {}
            PageRequest::AskForPinText(hit) => {
                let (reply, ticket) = host.ticket(self.node);
                let [title, help, verb] = PIN_PROMPT.map(Into::into);
                self.page.ask_text(title, help, verb, reply)?;
                self.pin = Some((*hit, ticket));
            }
            PageRequest::ChooseFiles => self.page.choose_files()?,
            PageRequest::CopyLink(link) => match self.page.copy_text(link.as_str().into()) {
                Ok(()) => host.info(describe_copied(&link)),
                Err(why) => host.warn(why),
            },
        }
        Ok(())
    }

    pub(crate) fn take_commands(&mut self) -> Result<Vec<UserCommand>> {
        let paths = self.page.take_chosen_files(self.node)?;
        let mut commands = Vec::from_iter(
            paths.iter().map(|path| UserCommand::AddFile(path.as_str().into(), None)),
        );
        if let Some(answer) = self.pin.as_ref().and_then(|(_, ticket)| ticket.redeem())
            && let Some((hit, _)) = self.pin.take()
            && let Ok(text) = answer
        {
            commands.push(UserCommand::AddPin(hit, text.trim().into()));
        }
        Ok(commands)
    }
}
