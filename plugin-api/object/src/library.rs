//! Library modules: stateless functions from bytes to bytes, which objects call.

use crate::{Result, records};

/// Code that several object modules share, and that is versioned separately from them. A library
/// keeps no state, so every participant gets the same answers.
pub trait Library: 'static {
    /// Answers one [`Context::call`](crate::Context::call). The library defines the format of the
    /// request and of the answer.
    fn call(request: &[u8]) -> Result<Vec<u8>>;
}

/// Encodes a library's result as the record that answers a `Query::Call`.
pub(crate) fn encode_answer(outcome: Result<Vec<u8>>) -> Vec<u8> {
    records::one(&outcome.map_err(|error| error.to_string()))
}
