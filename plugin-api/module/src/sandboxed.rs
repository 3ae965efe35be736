//! The host functions that the sandbox provides to a WebAssembly guest. Authors need none of them.

#[link(wasm_import_module = "madake")]
unsafe extern "C" {
    fn read(to: *mut u8);
    fn write(from: *const u8, length: usize);
    fn ask(from: *const u8, length: usize) -> usize;
    fn fail(from: *const u8, length: usize) -> !;
}

/// The length of a guest call's input, which stands for that input. Only the sandbox creates one.
#[repr(transparent)]
pub struct Input(usize);

impl Input {
    /// Replaces the contents of `buffer` with the call's input.
    pub fn read_into(self, buffer: &mut Vec<u8>) {
        buffer.resize(self.0, 0);
        // SAFETY: the sandbox writes exactly the length that it announced, and `buffer` has that
        // length.
        unsafe { read(buffer.as_mut_ptr()) }
    }
}

/// Appends `bytes` to the output of the current guest call.
pub fn output(bytes: &[u8]) {
    // SAFETY: the pointer and length are those of a live slice, which the sandbox only reads.
    unsafe { write(bytes.as_ptr(), bytes.len()) }
}

/// Sends a query to the sandbox and returns its answer. The current call's own input can no longer
/// be read afterwards.
pub fn answer_to(question: &[u8]) -> Vec<u8> {
    let mut answer = Vec::new();
    // SAFETY: the pointer and length are those of a live slice, which the sandbox only reads.
    Input(unsafe { ask(question.as_ptr(), question.len()) }).read_into(&mut answer);
    answer
}

/// Installs a panic hook that stops the guest with the panic's message, instead of a bare trap.
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let text = panic.to_string();
        // SAFETY: the pointer and length are those of a live string, which the sandbox only reads.
        unsafe { fail(text.as_ptr(), text.len()) }
    }));
}
