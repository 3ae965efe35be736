//! The process's terminal and main thread, which the program itself offers, and the commands that
//! modules add to its command line.

use abi_stable::StableAbi;
use madake_module::abi::{ROption, RStr, RString, RVec};
use madake_module::{Level, NodeId, Remote, Reply, interface};

/// Whether to load a bundle that is intact but not trusted, in words for the user.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Question {
    /// Which bundle, and why it does not load unasked.
    pub headline: RString,
    /// What must not be overlooked.
    pub warning: ROption<RString>,
    /// Pairs of a caption and its text.
    pub facts: RVec<[RString; 2]>,
    /// Whether it would run with the user's full rights.
    pub is_native: bool,
    /// What [`Answer::Trust`] would cover, if that is a choice.
    pub trust: ROption<RString>,
}

/// The user's answer to a [`Question`].
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Answer {
    /// Load it, and from now on whatever the question says.
    Trust,
    /// Load it for this run.
    Once,
    /// Do not load it.
    Ignore,
}

/// What the program has to say to its user.
#[repr(u8)]
#[derive(StableAbi)]
pub enum Word {
    /// A line of the log.
    Note(Level, RString),
    /// How a download is getting on, and the share of it that is done, if that is known.
    Progress(RString, ROption<f32>),
    /// A dropped reply means to ignore the bundle.
    Ask(Question, Reply<Answer>),
    /// Why the program cannot go on. It waits for [`quit`](ConsoleProvider::quit).
    Failure(RString),
}

interface! {
    /// Standard input and output, the main thread and the way out.
    pub struct Console = "console/1";
    pub trait ConsoleProvider {
        /// Writes a line of results to standard output.
        fn print(&mut self, line: RStr<'_>) -> Result<()>;
        /// The next line of standard input, if one has come; `reader` is woken when one does.
        fn read_line(&mut self, reader: NodeId) -> Result<ROption<RString>>;
        /// Whether no more lines will come, beyond those that are still to be read. The last `reader`
        /// is woken when that becomes so.
        fn has_input_ended(&mut self) -> Result<bool>;
        /// Runs `job` on the main thread, where window systems want to be. It must return once the
        /// caller has stopped.
        fn run_on_main_thread(&mut self, job: Remote<(), ()>) -> Result<()>;
        /// Gives the program a window to speak in, from any thread, or takes it away. Questions are
        /// then asked there, and not in the terminal.
        fn attend(&mut self, window: ROption<Remote<Word, ()>>) -> Result<()>;
        /// Leaves the session and ends the process, after this turn.
        fn quit(&mut self) -> Result<()>;
    }
}

interface! {
    /// Offered by a module whose manifest lists `[commands]`.
    pub struct Command = "command/1";
    pub trait CommandProvider {
        /// Runs `madake ARGUMENTS…`, the command's name first. The reply is its exit code, 2 for wrong usage, or an
        /// error to print before exiting with 1.
        fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()>;
    }
}
