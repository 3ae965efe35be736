//! Serial ports on Unix.

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serial2::SerialPort;
use std::io;

/// Takes an advisory lock on `port` until the port is closed, which keeps out other programs that
/// also lock it.
pub(crate) fn lock(port: &SerialPort) -> io::Result<()> {
    Ok(rustix::fs::flock(port, rustix::fs::FlockOperation::NonBlockingLockExclusive)?)
}

/// Opens a new pseudo-terminal. Returns the master side, for the emulator, and the path of the
/// slave side, which a host opens.
pub(crate) fn pseudo_terminal() -> io::Result<(SerialPort, String)> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    rustix::io::ioctl_fionbio(&master, true)?;
    let path = ptsname(&master, Vec::new())?.to_string_lossy().into();
    Ok((master.into(), path))
}
