//! The error and warning codes of NDI's Combined API, and their explanations for the user.

pub(crate) const UNKNOWN_COMMAND: u8 = 0x01;
pub(crate) const WRONG_CRC: u8 = 0x04;
pub(crate) const WRONG_MODE: u8 = 0x0C;

pub(crate) fn describe_error(code: u8) -> String {
    let meaning = match code {
        UNKNOWN_COMMAND => "it does not know the command",
        0x02 | 0x03 | 0x07 => "the command has the wrong length",
        WRONG_CRC => "the command reached it damaged; check the cable",
        0x05 => "the command timed out inside it",
        0x06 => "it refuses the baud rate; try 115200",
        0x08 | 0x2B => "it knows no such tool",
        WRONG_MODE => "it is in the wrong mode; another program may be using it",
        0x0D | 0x2C => "there is no tool at that port, or no definition for it",
        0x0E | 0x0F => "the tool has not been made ready",
        0x10 => "it has not been initialised",
        0x11 | 0x12 => "tracking would not start or stop",
        0x13 | 0x1E | 0x1F => "the tool would not initialise; check its plug or its .rom file",
        0x14 | 0x15 | 0x19 | 0x1A | 0x2E => "it has an internal fault; switch it off and on",
        0x22 => "it cannot see markers of this wavelength",
        0x09 | 0x23 | 0x2F => "a parameter is out of range",
        0x28 | 0x2A | 0x2D => "it cannot take more tools; use fewer",
        0x32 | 0x33 => "this model cannot do that",
        0x39 => "another program has control of it; close that one",
        0x40 | 0x41 => "the tool's definition is corrupt, or has too many markers",
        0x42 => "a part of the system is not connected",
        0xF1 => "there is too much infrared light; shade it from the sun and from lamps",
        _ => "see NDI's API guide",
    };
    format!("{meaning} (error {code:02X})")
}

pub(crate) fn describe_warning(code: Option<u8>) -> &'static str {
    match code {
        Some(1) => "it may have a hardware fault",
        Some(2) => "its markers are not spaced uniquely",
        Some(3 | 4) => "its markers can be mistaken for another tool's",
        Some(5) => "it names no wavelength, so the usual one is taken",
        _ => "the tracker does not say why",
    }
}
