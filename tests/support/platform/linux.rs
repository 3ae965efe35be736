//! Signals, terminals, namespaces, limits and modes.

use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, kill_process, kill_process_group, prlimit, waitpid,
};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use std::fs::File;
use std::io::PipeWriter;
use std::os::fd::AsFd;
use std::os::unix::{fs::PermissionsExt, process::CommandExt};
use std::path::Path;
use std::process::{Child, Command};

pub(crate) fn interrupt(child: &Child) {
    kill_process(Pid::from_child(child), Signal::INT).unwrap();
}

pub(crate) fn terminate(child: &Child) {
    kill_process(Pid::from_child(child), Signal::TERM).unwrap();
}

/// Stops the process, and waits until it has stopped: its threads run on for a while after the signal.
pub(crate) fn suspend(child: &Child) {
    let process = Pid::from_child(child);
    kill_process(process, Signal::STOP).unwrap();
    let (_, status) = waitpid(Some(process), WaitOptions::UNTRACED).unwrap().unwrap();
    assert!(status.stopped());
}

pub(crate) fn resume(child: &Child) {
    kill_process(Pid::from_child(child), Signal::CONT).unwrap();
}

pub(crate) fn spawn_group(command: &mut Command) -> Child {
    command.process_group(0).spawn().unwrap()
}

/// SIGTERM lets a program remove its sockets, which SIGKILL would not.
pub(crate) fn end_group(leader: &mut Child) {
    let _ = kill_process_group(Pid::from_child(leader), Signal::TERM);
}

/// A command that runs `program` at the lowest priority.
pub(crate) fn with_low_priority(program: &str) -> Vec<&str> {
    vec!["nice", "-n", "19", program]
}

pub(crate) fn limit_data(child: &Child, bytes: u64) {
    let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
    prlimit(Some(Pid::from_child(child)), Resource::Data, limit).unwrap();
}

/// A new pseudo-terminal: the user's side, and the program's.
pub(crate) fn open_terminal() -> [File; 2] {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let name = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    [master.into(), File::options().read(true).write(true).open(name).unwrap()]
}

/// Moves this thread into a network namespace.
pub(crate) fn enter_namespace(name: &str) {
    let namespace = File::open(format!("/run/netns/{name}")).unwrap();
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
}

pub(crate) fn set_nonblocking(pipe: &PipeWriter, is_nonblocking: bool) {
    rustix::io::ioctl_fionbio(pipe, is_nonblocking).unwrap();
}

pub(crate) fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

pub(crate) fn set_mode(path: &Path, mode: u32) {
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
}
