//! Windows and macOS.

use std::fs::File;
use std::io::PipeWriter;
use std::path::Path;
use std::process::{Child, Command};

const NEEDS_LINUX: &str = "a test that uses this must be ignored except on Linux";

pub(crate) fn spawn_group(command: &mut Command) -> Child {
    command.spawn().unwrap()
}

pub(crate) fn end_group(leader: &mut Child) {
    let _ = leader.kill();
}

pub(crate) fn with_low_priority(program: &str) -> Vec<&str> {
    vec![program]
}

pub(crate) fn interrupt(_: &Child) {
    panic!("{NEEDS_LINUX}")
}

pub(crate) fn terminate(_: &Child) {
    panic!("{NEEDS_LINUX}")
}

pub(crate) fn suspend(_: &Child) {
    panic!("{NEEDS_LINUX}")
}

pub(crate) fn resume(_: &Child) {
    panic!("{NEEDS_LINUX}")
}

pub(crate) fn limit_data(_: &Child, _: u64) {
    panic!("{NEEDS_LINUX}")
}

pub(crate) fn open_terminal() -> [File; 2] {
    panic!("{NEEDS_LINUX}")
}

pub(crate) fn enter_namespace(_: &str) {
    panic!("{NEEDS_LINUX}")
}

pub(crate) fn set_nonblocking(_: &PipeWriter, _: bool) {
    panic!("{NEEDS_LINUX}")
}

pub(crate) fn mode(_: &Path) -> u32 {
    panic!("{NEEDS_LINUX}")
}

pub(crate) fn set_mode(_: &Path, _: u32) {
    panic!("{NEEDS_LINUX}")
}
