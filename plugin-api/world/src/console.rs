//! The process's terminal and main thread, which the program itself offers, and the commands that
//! modules add to its command line.

use madake_module::abi::{ROption, RStr, RString, RVec};
use madake_module::{NodeId, Remote, Reply, interface};

interface! {
    /// Standard input and output, the main thread and the way out.
    pub struct Console = "console/1";
    pub trait ConsoleProvider {
        /// Writes a line of results to standard output.
        fn print(&mut self, line: RStr<'_>) -> Result<()>;
        /// The next line of standard input, if one has come; `reader` is woken when one does.
        fn read_line(&mut self, reader: NodeId) -> Result<ROption<RString>>;
        /// Runs `job` on the main thread, where window systems want to be. It must return once the
        /// caller has stopped.
        fn run_on_main_thread(&mut self, job: Remote<(), ()>) -> Result<()>;
        /// Leaves the session and ends the process, after this turn.
        fn quit(&mut self) -> Result<()>;
    }
}

/// A command's exit code for wrong usage.
pub const WRONG_USAGE: u8 = 2;

interface! {
    /// Offered by a module whose manifest lists `[commands]`.
    pub struct Command = "command/1";
    pub trait CommandProvider {
        /// Runs `madake ARGUMENTS…`, the command's name first. The reply is its exit code, or an
        /// error to print before exiting with 1.
        fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()>;
    }
}
