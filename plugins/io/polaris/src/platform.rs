//! All that depends on the operating system.

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serial2::SerialPort;
use std::io;

pub(crate) const HOW_TO_GET_ACCESS: &str = "join its group, usually dialout, and log in again";

/// Keeps other programs that ask from using the port, until it is closed.
pub(crate) fn lock(port: &SerialPort) -> io::Result<()> {
    Ok(rustix::fs::flock(port, rustix::fs::FlockOperation::NonBlockingLockExclusive)?)
}

/// A device's end of a new pseudo-terminal, and the path that a host opens.
pub(crate) fn pseudo_terminal() -> io::Result<(SerialPort, String)> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    grantpt(&master).and_then(|()| unlockpt(&master))?;
    rustix::io::ioctl_fionbio(&master, true)?;
    let path = ptsname(&master, Vec::new())?.to_string_lossy().into();
    Ok((master.into(), path))
}
