//! Serial ports on Windows.

use serial2::SerialPort;
use std::io;

/// Windows lets only one program open a port, so there is nothing to lock.
pub(crate) fn lock(_: &SerialPort) -> io::Result<()> {
    Ok(())
}

pub(crate) fn pseudo_terminal() -> io::Result<(SerialPort, String)> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "Windows has none; use --tcp"))
}
