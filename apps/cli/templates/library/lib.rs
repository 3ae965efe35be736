//! A library that objects call. This one adds up the bytes that it is given.
//!
//! An object lists it under `[dependencies]`, and calls `context.call("{name}", request)`.

use madake_object::{Library, Result};

struct Sum;

impl Library for Sum {
    /// What the bytes mean is between you and your callers. Here the answer is decimal text.
    fn call(request: &[u8]) -> Result<Vec<u8>> {
        let sum: u64 = request.iter().copied().map(u64::from).sum();
        Ok(sum.to_string().into_bytes())
    }
}

madake_object::export_library!(Sum);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_adds() {
        assert_eq!(Sum::call(&[40, 2]).unwrap(), b"42");
    }
}
