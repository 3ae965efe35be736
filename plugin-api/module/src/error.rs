use abi_stable::{StableAbi, std_types::RString};
use std::fmt;

/// The result of any call between modules.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed, in words meant for the user.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct Error {
    message: RString,
    stopped: bool,
}

impl Error {
    /// A failure. The message should name the cause and the remedy.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string().into(), stopped: false }
    }

    pub(crate) fn stopped() -> Self {
        Self { message: "the module has stopped".into(), stopped: true }
    }

    /// Whether the module that was called has been unloaded or has panicked.
    pub fn is_stopped(&self) -> bool {
        self.stopped
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}
