//! Errors.

use madake_module::Error;

/// The error for a file that breaks its format.
pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    let cause: String =
        cause.to_string().lines().next().unwrap_or_default().chars().take(200).collect();
    format!("it is damaged or truncated ({cause}); copy or export it again").into()
}
