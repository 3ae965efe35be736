use abi_stable::{StableAbi, std_types::RString};
use std::fmt;

/// The result of any call between modules.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed, in words meant for the user.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct Error {
    message: RString,
    kind: Kind,
}

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
enum Kind {
    Final,
    Temporary,
    Stopped,
}

impl Error {
    /// A failure. The message should name the cause and the remedy.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string().into(), kind: Kind::Final }
    }

    /// A failure that may pass, such as a server that is down.
    pub fn temporary(message: impl fmt::Display) -> Self {
        Self { kind: Kind::Temporary, ..Self::new(message) }
    }

    pub(crate) fn stopped() -> Self {
        Self { message: "the module has stopped".into(), kind: Kind::Stopped }
    }

    /// Whether the module that was called has been unloaded or has panicked.
    pub fn is_stopped(&self) -> bool {
        self.kind == Kind::Stopped
    }

    /// Whether the same request may succeed later, with nothing changed by the user.
    pub fn is_temporary(&self) -> bool {
        self.kind == Kind::Temporary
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
