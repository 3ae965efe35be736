//! Back-pressure on standard output and standard error: the parent process reads them late, slowly
//! or never.

use crate::support::platform;
use crate::support::{User, WAIT_TIMEOUT, eventually, systems::Daemon};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

const OBJECTS: &str = "{\"do\":\"objects\"}\n";
const QUIT: &str = "{\"do\":\"quit\"}\n";

/// A pipe that has no room left.
fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    platform::set_nonblocking(&writer, true);
    while writer.write_all(&[b'\n'; 4096]).is_ok() {}
    platform::set_nonblocking(&writer, false);
    (reader, writer)
}

fn host(user: &User) -> Command {
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut command = user.command(&["host", "jaw.stl", "--json", "--headless"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

struct Process(Daemon);

impl Process {
    fn start(command: &mut Command) -> Self {
        Self(Daemon::start(command))
    }

    fn type_in(&mut self, lines: &str) {
        self.0.0.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    }

    /// The JSON lines of standard output. Each line is read only when the test has taken the
    /// previous one.
    fn lines(&mut self) -> Receiver<Value> {
        let output = BufReader::new(self.0.0.stdout.take().unwrap());
        let (sender, lines) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            output
                .lines()
                .try_for_each(|line| sender.send(serde_json::from_str(&line.unwrap()).unwrap()))
        });
        lines
    }

    /// Waits until the session has run a new command, and so all earlier commands, without reading
    /// its output.
    fn await_commands_run(&mut self, user: &User) {
        self.type_in(&format!("{}\n", json!({ "do": "save", "path": "proof.bar" })));
        eventually("it has saved", || user.path("proof.bar").exists().then_some(()));
    }

    fn terminate(&self) {
        platform::terminate(&self.0.0);
    }

    #[track_caller]
    fn await_success(&mut self) {
        assert!(eventually("it exits", || self.0.0.try_wait().unwrap()).success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.0.kill();
    }
}

#[track_caller]
fn await_line(lines: &Receiver<Value>, field: &str, value: &str) {
    while lines.recv_timeout(WAIT_TIMEOUT).unwrap()[field] != value {}
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs signals")]
fn a_session_whose_standard_error_is_never_read_answers_and_ends_when_told() {
    let user = User::new();
    let (_unread, pipe) = full_pipe();
    let mut session = Process::start(host(&user).stderr(pipe));
    let lines = session.lines();
    session.type_in(OBJECTS);
    await_line(&lines, "reply", "objects");
    session.terminate();
    session.await_success();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs signals")]
fn a_session_whose_standard_output_is_never_read_goes_on_and_ends_on_sigterm() {
    let user = User::new();
    let (_unread, pipe) = full_pipe();
    let mut session = Process::start(host(&user).stdout(pipe));
    session.await_commands_run(&user);
    session.terminate();
    session.await_success();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a pipe that does not block")]
fn a_session_that_is_never_read_at_all_ends_on_quit() {
    let user = User::new();
    let (_unread, pipe) = full_pipe();
    let mut session = Process::start(host(&user).stdout(pipe.try_clone().unwrap()).stderr(pipe));
    // These replies exceed the backlog at which a session holds commands back for a slow reader.
    session.type_in(&"{\"do\":\"tree\"}\n".repeat(1000));
    session.type_in(QUIT);
    session.await_success();
}

#[test]
fn a_reader_that_starts_late_and_is_slow_gets_every_reply() {
    const COMMANDS: usize = 2000;
    let user = User::new();
    let mut session = Process::start(&mut host(&user));
    session.type_in(&OBJECTS.repeat(COMMANDS));
    session.await_commands_run(&user);
    session.type_in(QUIT);

    let mut replies = Vec::new();
    for line in session.lines() {
        replies.extend(line["reply"].as_str().map(String::from));
        // In total, reading takes longer than any time-out for a reader that has stopped.
        std::thread::sleep(Duration::from_millis(4));
    }
    assert_eq!(replies, [vec!["objects"; COMMANDS], vec!["save", "quit"]].concat());
    session.await_success();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a pipe that does not block")]
fn a_module_that_prints_by_itself_is_not_held_up_and_is_heard() {
    let user = User::new();
    let (errors, pipe) = full_pipe();
    let mut emulator = Process::start(
        user.command(&["polaris", "emulate", "--tcp", "127.0.0.1:0", "--json"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(pipe),
    );
    let lines = emulator.lines();
    await_line(&lines, "event", "listening");
    // The emulator's argument parser writes its error message straight to descriptor 2.
    emulator.type_in("somersault\n");
    await_line(&lines, "event", "cue");
    emulator.terminate();
    assert!(BufReader::new(errors).lines().any(|line| line.unwrap().contains("somersault")));
    emulator.await_success();
}
