//! Standard output and standard error, as descriptors.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

pub(crate) fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

pub(crate) fn redirect_stdout(to: &File) -> io::Result<()> {
    Ok(nix::unistd::dup2_stdout(to)?)
}

pub(crate) fn redirect_stderr(to: &File) -> io::Result<()> {
    Ok(nix::unistd::dup2_stderr(to)?)
}

/// Whether both handles lead to one terminal, pipe or file.
pub(crate) fn is_same_file(one: &File, other: &File) -> io::Result<bool> {
    let (one, other) = (one.metadata()?, other.metadata()?);
    Ok(one.dev() == other.dev() && one.ino() == other.ino())
}

pub(crate) fn is_pipe_or_socket(file: &File) -> io::Result<bool> {
    let kind = file.metadata()?.file_type();
    Ok(kind.is_fifo() || kind.is_socket())
}
