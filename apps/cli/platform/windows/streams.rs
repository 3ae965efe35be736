//! Standard output and standard error, as handles.

use filedescriptor::{FileDescriptor, StdioDescriptor};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::windows::io::AsHandle;

/// A process may be started with no such stream. What it writes there is then discarded.
pub(crate) fn duplicate(stream: impl AsHandle) -> io::Result<File> {
    match stream.as_handle().try_clone_to_owned().map(File::from) {
        Ok(file) if winapi_util::file::typ(&file).is_ok() => Ok(file),
        _ => File::options().write(true).open("NUL"),
    }
}

/// The handle that the stream had is closed.
fn redirect(stream: StdioDescriptor, to: &File) -> io::Result<()> {
    FileDescriptor::redirect_stdio(to, stream).map(drop).map_err(io::Error::other)
}

pub(crate) fn redirect_stdout(to: &File) -> io::Result<()> {
    redirect(StdioDescriptor::Stdout, to)
}

pub(crate) fn redirect_stderr(to: &File) -> io::Result<()> {
    redirect(StdioDescriptor::Stderr, to)
}

/// Whether both handles lead to the console, or to one file. A pipe has no identity to compare.
pub(crate) fn is_same_file(one: &File, other: &File) -> io::Result<bool> {
    let identity = |file: &File| {
        let about = winapi_util::file::information(file).ok()?;
        let is_on_disk = winapi_util::file::typ(file).ok()?.is_disk();
        is_on_disk.then(|| (about.volume_serial_number(), about.file_index()))
    };
    let is_one_file = identity(one).is_some_and(|found| Some(found) == identity(other));
    Ok(is_one_file || one.is_terminal() && other.is_terminal())
}

pub(crate) fn is_pipe_or_socket(file: &File) -> io::Result<bool> {
    Ok(winapi_util::file::typ(file)?.is_pipe())
}
