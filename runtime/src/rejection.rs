//! Why a module was not even started, and whether trying again could help.

use crate::frontend::ModuleState;
use madake_registry::{FetchError, ResolveError};

/// An error in fetching, approving or unpacking a module, with the module's name.
pub(crate) struct Rejection {
    pub(crate) name: String,
    pub(crate) error: anyhow::Error,
}

impl Rejection {
    /// A function that blames an error on the module `name`.
    pub(crate) fn of<E: Into<anyhow::Error>>(name: impl ToString) -> impl Fn(E) -> Self {
        move |error| Self { name: name.to_string(), error: error.into() }
    }

    pub(crate) fn state(&self) -> ModuleState {
        if is_unavailable(&self.error) { ModuleState::Failed } else { ModuleState::Refused }
    }
}

/// Whether `error` means that a bundle could not be had, which may change, and not that it is bad.
pub fn is_unavailable(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(FetchError::is_absence)
        || error.downcast_ref::<Box<ResolveError>>().is_some_and(|error| error.is_absence())
}

/// `error` as a module is given it: temporary if the bundle may come later.
pub(crate) fn to_module_error(error: anyhow::Error) -> madake_module::Error {
    let message = format!("{error:#}");
    if is_unavailable(&error) {
        madake_module::Error::temporary(message)
    } else {
        madake_module::Error::new(message)
    }
}
