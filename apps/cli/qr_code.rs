//! Draws a QR code in text, for a terminal.

use qrcodegen::{QrCode, QrCodeEcc};

/// The light border that a QR code needs, in modules.
const QUIET_ZONE: i32 = 4;
/// Black on white, whatever the terminal's own colours are.
const COLOURS: &str = "\x1b[30;107m";
const RESET: &str = "\x1b[0m";

/// Each character is two modules, one above the other. `None` if `text` is too long for a code.
pub(crate) fn draw(text: &str) -> Option<String> {
    let code = QrCode::encode_text(text, QrCodeEcc::Low).ok()?;
    let span = -QUIET_ZONE..code.size() + QUIET_ZONE;
    let mut drawing = String::new();
    for y in span.clone().step_by(2) {
        let character = |x| match (code.get_module(x, y), code.get_module(x, y + 1)) {
            (true, true) => '█',
            (true, false) => '▀',
            (false, true) => '▄',
            (false, false) => ' ',
        };
        let line = String::from_iter(span.clone().map(character));
        drawing += &format!("{COLOURS}{line}{RESET}\n");
    }
    Some(drawing)
}
