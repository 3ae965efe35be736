//! The `console` service, which gives modules the frontend's input, output and main thread.

use crate::{interrupt::Interrupt, messenger::Messenger};
use madake_module::abi::{ROption, RStr, RString};
use madake_module::{Host, NodeId, Remote, Result};
use madake_world::console::{ConsoleProvider, Word};

pub(crate) struct ConsoleService {
    pub(crate) host: Host<Self>,
    pub(crate) messenger: Messenger,
    pub(crate) interrupt: Interrupt,
}

impl ConsoleProvider for ConsoleService {
    fn print(&mut self, line: RStr<'_>) -> Result<()> {
        self.messenger.frontend.print(&line);
        Ok(())
    }

    fn read_line(&mut self, reader: NodeId) -> Result<ROption<RString>> {
        Ok(self.messenger.frontend.read_line(self.host.waker(reader)).map(RString::from).into())
    }

    fn has_input_ended(&mut self) -> Result<bool> {
        Ok(self.messenger.frontend.has_input_ended())
    }

    fn run_on_main_thread(&mut self, job: Remote<(), ()>) -> Result<()> {
        self.messenger.frontend.run_on_main_thread(job)
    }

    fn attend(&mut self, window: ROption<Remote<Word, ()>>) -> Result<()> {
        self.messenger.set_window(window.into());
        Ok(())
    }

    fn quit(&mut self) -> Result<()> {
        self.interrupt.request();
        Ok(())
    }
}
