//! What the program does to its own process as it starts.
//!
//! Every user of a machine can read a process's arguments. So if one holds a secret, the program
//! replaces itself with a copy that has a placeholder there, and reads the secret from a pipe.

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ffi::OsString;
use std::io::{self, PipeReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::{ffi::OsStringExt, process::CommandExt};
use std::process::{Command, ExitCode};

/// With a descriptor's number after it, this stands for the argument that is in that pipe.
const PLACEHOLDER: &str = "hidden-in-fd-";
/// The environment variable that switches off the Vulkan layer with which Mesa orders the GPUs.
const NO_GPU_LAYER: &str = "NODEVICE_SELECT";
/// The limit on open descriptors to ask for, which is enough for a full relay. macOS refuses so many.
const DESCRIPTORS: u64 = if cfg!(target_os = "macos") { 10_240 } else { 65_536 };

/// The command line as it was typed. Call it before any thread starts: if an argument holds a
/// secret, or the environment must change, this returns only in the program that has taken this one's place.
pub(crate) fn arguments() -> Result<Vec<OsString>> {
    let mut words = std::env::args_os();
    let program = words.next().unwrap_or_default();
    let words = Vec::from_iter(words);
    if words.iter().any(holds_secret) {
        restart_without_secrets(&program, &words).context(
            "cannot hide the link from this machine's other users; put it in a file, and give that",
        )?;
    } else if is_gpu_layer_noisy() {
        // If this fails, the layer only prints its errors.
        let _ = restart_without_secrets(&program, &words);
    }
    [Ok(program)].into_iter().chain(words.into_iter().map(restore)).collect()
}

/// Replaces this process with the same program, given other arguments. It returns only on failure.
pub(crate) fn restart(words: &[OsString]) -> io::Result<ExitCode> {
    restart_without_secrets(&std::env::args_os().next().unwrap_or_default(), words)
}

/// With no runtime folder, Mesa's layer prints errors about Wayland although drawing works.
fn is_gpu_layer_noisy() -> bool {
    cfg!(target_os = "linux")
        && ["XDG_RUNTIME_DIR", NO_GPU_LAYER].iter().all(|name| std::env::var_os(name).is_none())
}

/// Whether an argument may hold a link's key, the digest that admits to a session with no key, or a
/// URL's login or token.
fn holds_secret(word: &OsString) -> bool {
    let word = word.to_string_lossy();
    let after = |mark: &str| word.split_once(mark).map_or("", |(_, rest)| rest);
    after("#").contains('=') || after("://").contains(['@', '?'])
}

/// Replaces this process with one that has placeholders for the secrets. It returns only on failure.
fn restart_without_secrets(program: &OsString, words: &[OsString]) -> io::Result<ExitCode> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0(program);
    if is_gpu_layer_noisy() {
        command.env(NO_GPU_LAYER, "1");
    }
    let mut pipes = Vec::new();
    for word in words {
        if holds_secret(word) {
            let pipe = pipe_holding(word.as_encoded_bytes())?;
            command.arg(format!("{PLACEHOLDER}{}", pipe.as_raw_fd()));
            pipes.push(pipe);
        } else {
            command.arg(word);
        }
    }
    Err(command.exec())
}

/// A pipe that holds `bytes`, and that the next program inherits.
fn pipe_holding(bytes: &[u8]) -> io::Result<PipeReader> {
    let (reader, mut writer) = io::pipe()?;
    // Nobody reads the pipe yet, so what does not fit must fail and not wait.
    ioctl_fionbio(&writer, true)?;
    writer.write_all(bytes)?;
    fcntl_setfd(&reader, FdFlags::empty())?;
    Ok(reader)
}

fn restore(word: OsString) -> Result<OsString> {
    let number = word.to_str().and_then(|word| word.strip_prefix(PLACEHOLDER)?.parse::<u32>().ok());
    let Some(number) = number else { return Ok(word) };
    let path = format!("/dev/fd/{number}");
    let bytes = std::fs::read(&path).with_context(|| {
        format!("cannot read the link from {path}; put it in a file, and give that")
    })?;
    Ok(OsString::from_vec(bytes))
}

/// Raises the limit on open descriptors. The usual soft limit, 1,024, is too low for a relay or a crowd of bots.
pub(crate) fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(DESCRIPTORS, |hard| hard.min(DESCRIPTORS));
    if current.is_some_and(|soft| soft < wanted) {
        // If the system refuses, the old limit holds.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// A terminal that is closed sends SIGHUP, which is handled like Ctrl-C.
pub(crate) fn on_console_closed(_leave: impl FnOnce() + Send + 'static) -> io::Result<()> {
    Ok(())
}
