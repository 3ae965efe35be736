//! Reports malformed files, including those that make a third-party decoder panic.

use madake_module::{Error, Result, catch_panic};

/// The error for a malformed file. Only the first line of `cause` is kept, up to 200 characters.
pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    let cause: String =
        cause.to_string().lines().next().unwrap_or_default().chars().take(200).collect();
    format!("it is damaged or truncated ({cause}); copy or export it again").into()
}

/// Runs a call into a third-party decoder that may panic on bad input, and reports a panic
/// as a damaged file.
///
/// Keep our own logic out of `call`: the fuzz tests count a caught panic as a refusal.
pub(crate) fn catch_decoder_panic<T>(call: impl FnOnce() -> T) -> Result<T> {
    catch_panic(call).map_err(damaged)
}

pub(crate) fn unknown_extension(name: &str) -> Error {
    let name = format!("{name:.100}");
    format!(
        "it requires the extension {name:?}, which Madake does not know; export it without that"
    )
    .into()
}

pub(crate) fn ends_early() -> Error {
    damaged("it ends too soon")
}

pub(crate) fn not_a_number(word: &str) -> Error {
    damaged(format!("{:?} stands in place of a number", format!("{word:.40}")))
}

pub(crate) fn no_such_vertex() -> Error {
    damaged("a face or a line names a vertex that does not exist")
}
