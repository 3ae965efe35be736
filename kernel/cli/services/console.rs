use crate::{MainThread, terminal::Terminal};
use madake_module::abi::{ROption, RStr, RString};
use madake_module::{Host, NodeId, Remote, Result};
use madake_world::console::{ConsoleProvider, Word};
use std::sync::Arc;

pub(crate) struct TerminalService {
    pub(crate) host: Host<Self>,
    pub(crate) terminal: Arc<Terminal>,
    pub(crate) main_thread: MainThread,
}

impl ConsoleProvider for TerminalService {
    fn print(&mut self, line: RStr<'_>) -> Result<()> {
        self.terminal.print(line);
        Ok(())
    }

    fn read_line(&mut self, reader: NodeId) -> Result<ROption<RString>> {
        Ok(self.terminal.read_line(self.host.waker(reader)).map(RString::from).into())
    }

    fn has_input_ended(&mut self) -> Result<bool> {
        Ok(self.terminal.has_input_ended())
    }

    fn run_on_main_thread(&mut self, job: Remote<(), ()>) -> Result<()> {
        self.main_thread.send(job).map_err(|_| "the program is ending".into())
    }

    fn attend(&mut self, window: ROption<Remote<Word, ()>>) -> Result<()> {
        self.terminal.set_window(window.into());
        Ok(())
    }

    fn quit(&mut self) -> Result<()> {
        self.terminal.quit.request();
        Ok(())
    }
}
