//! The error type of every call between modules.

#[cfg(any(not(target_family = "wasm"), feature = "kernel"))]
use abi_stable::std_types::RString as Text;
use std::fmt;
#[cfg(all(target_family = "wasm", not(feature = "kernel")))]
use std::string::String as Text;

/// The result of any call between modules.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The reason why a call between modules failed: a message for the user, and a kind that code can
/// test with [`is_temporary`](Self::is_temporary) and [`is_stopped`](Self::is_stopped).
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
pub struct Error {
    message: Text,
    kind: Kind,
}

/// The category of an [`Error`]. It is a number and not an enum, so that a later release can add
/// categories without changing the layout.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
struct Kind(u8);

impl Kind {
    const FINAL: Self = Self(0);
    const TEMPORARY: Self = Self(1);
    const STOPPED: Self = Self(2);
}

impl Error {
    /// Creates a permanent error. The message should name the cause and the remedy.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string().into(), kind: Kind::FINAL }
    }

    /// Creates an error that a retry may cure, such as a server being down.
    pub fn temporary(message: impl fmt::Display) -> Self {
        Self { kind: Kind::TEMPORARY, ..Self::new(message) }
    }

    #[cfg(any(not(target_family = "wasm"), feature = "kernel"))]
    pub(crate) fn stopped() -> Self {
        Self { message: "the module has stopped".into(), kind: Kind::STOPPED }
    }

    /// Whether the call failed because the called module has been unloaded or has panicked.
    pub fn is_stopped(&self) -> bool {
        self.kind == Kind::STOPPED
    }

    /// Whether the same request may succeed later, with nothing changed by the user.
    pub fn is_temporary(&self) -> bool {
        self.kind == Kind::TEMPORARY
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
