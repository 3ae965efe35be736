//! What the kernel tells its owner about modules.

use madake_module::Level;

/// Something that has happened to a module.
#[derive(Clone, Copy, Debug)]
pub enum Report<'a> {
    /// The module has started.
    Loaded,
    /// The module has stopped, because nothing needs it any more.
    Unloaded,
    /// The module has panicked or returned an error, as the text says, and has stopped.
    Failed(&'a str),
    /// The module has stopped because a dependency, which the text names, has failed.
    DependencyFailed(&'a str),
    /// The module has logged a message for the user.
    Log(Level, &'a str),
}

/// Is called with each [`Report`], and the name of the module that the report is about.
pub(crate) type Observer = Box<dyn Fn(&str, Report<'_>)>;
