//! Modules that objects call: bytes in, bytes out.

use crate::{Result, records};

/// Code that several object modules share, and that has versions of its own. It keeps no state, so
/// every participant gets the same answers.
pub trait Library: 'static {
    /// Answers [`Context::call`](crate::Context::call). What the bytes mean is the library's own affair.
    fn call(request: &[u8]) -> Result<Vec<u8>>;
}

/// The record that answers a call.
pub(crate) fn encode_answer(outcome: Result<Vec<u8>>) -> Vec<u8> {
    records::one(&outcome.map_err(|error| error.to_string()))
}
