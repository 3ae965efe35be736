//! All that a WebAssembly guest can call. Authors need none of it.

#[link(wasm_import_module = "madake")]
unsafe extern "C" {
    fn read(to: *mut u8);
    fn write(from: *const u8, length: usize);
    fn ask(from: *const u8, length: usize) -> usize;
    fn fail(from: *const u8, length: usize) -> !;
}

/// The one argument of a call that says how long its input is. Only the sandbox makes one.
#[repr(transparent)]
pub struct Input(usize);

impl Input {
    /// Puts its bytes in place of those in `buffer`.
    pub fn read_into(self, buffer: &mut Vec<u8>) {
        buffer.resize(self.0, 0);
        // SAFETY: the sandbox writes as many bytes as it has said.
        unsafe { read(buffer.as_mut_ptr()) }
    }
}

/// Appends to the output of this call.
pub fn output(bytes: &[u8]) {
    // SAFETY: the sandbox only reads them.
    unsafe { write(bytes.as_ptr(), bytes.len()) }
}

/// The answer to a question. The call's own input is gone afterwards.
pub fn answer_to(question: &[u8]) -> Vec<u8> {
    let mut answer = Vec::new();
    // SAFETY: the sandbox only reads it.
    Input(unsafe { ask(question.as_ptr(), question.len()) }).read_into(&mut answer);
    answer
}

/// Has a panic stop the guest with its message, and not with a bare trap.
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let text = panic.to_string();
        // SAFETY: the sandbox only reads it.
        unsafe { fail(text.as_ptr(), text.len()) }
    }));
}
