//! The service `console/1`, through which the program offers its terminal and main thread, and
//! `command/1`, with which modules add subcommands to the command line.

use abi_stable::StableAbi;
use madake_module::abi::{ROption, RStr, RString, RVec};
use madake_module::{Level, NodeId, Remote, Reply, interface};

/// An approval prompt: asks the user whether to load a bundle that is intact but not trusted. All
/// its text is ready for display.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Question {
    /// Names the bundle, and says why it needs approval.
    pub headline: RString,
    /// A warning to show prominently, if there is one.
    pub warning: ROption<RString>,
    /// Details of the bundle, as pairs of a caption and its text.
    pub facts: RVec<[RString; 2]>,
    /// Whether the bundle would run native code, with the user's full rights.
    pub is_native: bool,
    /// Describes what [`Answer::Trust`] would cover. None if that answer is not on offer.
    pub trust: ROption<RString>,
}

/// The user's answer to a [`Question`].
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Answer {
    /// Load the bundle, and from now on trust what [`Question::trust`] describes.
    Trust,
    /// Load the bundle, for this run of the program only.
    Once,
    /// Do not load the bundle.
    Ignore,
}

/// A notification or a prompt that the program sends to a window, to show to the user.
#[repr(u8)]
#[derive(StableAbi)]
pub enum Word {
    /// A log message.
    Note(Level, RString),
    /// A download's status text, and its progress from 0 to 1 if that is known.
    Progress(RString, ROption<f32>),
    /// An approval prompt. Dropping the reply means to ignore the bundle.
    Ask(Question, Reply<Answer>),
    /// A fatal error. The program then waits for [`quit`](ConsoleProvider::quit).
    Failure(RString),
}

interface! {
    /// Access to the process: standard input and output, the main thread, and exiting.
    pub struct Console = "console/1";
    pub trait ConsoleProvider {
        /// Writes a line of results to standard output.
        fn print(&mut self, line: RStr<'_>) -> Result<()>;
        /// Returns the next line of standard input without blocking, if one has arrived. `reader`
        /// is woken when a line arrives.
        fn read_line(&mut self, reader: NodeId) -> Result<ROption<RString>>;
        /// Whether standard input has reached its end, though lines may remain to be read. The last
        /// `reader` is woken when the end is reached.
        fn has_input_ended(&mut self) -> Result<bool>;
        /// Runs `job` on the process's main thread, as window systems require. `job` must return
        /// once the calling module has stopped.
        fn run_on_main_thread(&mut self, job: Remote<(), ()>) -> Result<()>;
        /// Registers a function that shows the program's messages in a window, or unregisters it.
        /// Any thread may call the function. While it is registered, approval prompts go to the
        /// window instead of the terminal.
        fn attend(&mut self, window: ROption<Remote<Word, ()>>) -> Result<()>;
        /// Leaves the session and ends the process, after this turn of the event loop.
        fn quit(&mut self) -> Result<()>;
    }
}

interface! {
    /// Runs a module's subcommands. A module offers this service if its manifest lists
    /// `[commands]`.
    pub struct Command = "command/1";
    pub trait CommandProvider {
        /// Runs `madake ARGUMENTS…`, where the first argument is the command's name. Reply with the
        /// exit code, which is 2 for wrong usage, or with an error, which is printed before exiting
        /// with 1.
        fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()>;
    }
}
