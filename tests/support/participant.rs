//! A process of Madake, or of another program that prints lines of JSON.

use super::{User, control_stream::ControlStream, eventually, platform};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::ops::{Deref, DerefMut};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

/// How long to wait for the end of standard error after an exit. A process that the child has started
/// may hold the pipe open for longer.
const ERRORS_END_TIMEOUT: Duration = Duration::from_secs(5);

thread_local! {
    /// A setting that [`User::host`] passes to every host that this thread starts.
    pub(super) static HOST_SETTING: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// A child process that prints lines of JSON. Dropping this value kills the process.
pub(crate) struct Participant {
    child: Child,
    stream: ControlStream,
    /// Gets a message when all of standard error has been read.
    errors_ended: mpsc::Receiver<()>,
}

impl User {
    /// Starts a headless session.
    pub(crate) fn start(&self, arguments: &[&str]) -> Participant {
        Participant::piped(self.command(arguments).args(["--json", "--headless"]))
    }

    /// Starts one of the scripts in `tests/clients`.
    pub(crate) fn python(&self, script: &str, arguments: &[&str]) -> Participant {
        Participant::piped(&mut self.python_command(script, arguments))
    }

    pub(crate) fn python_command(&self, script: &str, arguments: &[&str]) -> Command {
        let interpreter = std::env::var("MADAKE_TEST_PYTHON").expect("set MADAKE_TEST_PYTHON");
        let script = format!("{}/tests/clients/{script}", env!("CARGO_MANIFEST_DIR"));
        self.program(&interpreter, &[&[script.as_str()], arguments].concat())
    }

    /// Serves the folder `registry`, and returns its URL.
    pub(crate) fn serve_registry(&self) -> (Participant, String) {
        let arguments = ["registry", "serve", "registry", "--listen", "127.0.0.1:0", "--json"];
        let mut server = Participant::piped(&mut self.command(&arguments));
        let url =
            server.expect(json!({ "event": "listening" }))["url"].as_str().unwrap().to_owned();
        (server, url)
    }

    /// Hosts a session, and returns its link once the host has joined.
    pub(crate) fn host(&self, arguments: &[&str]) -> (Participant, String) {
        let mut command = self.command(&["host", "--json", "--headless"]);
        command.args(arguments);
        if let Some(setting) = HOST_SETTING.with_borrow(Clone::clone) {
            command.args(["--set", &setting]);
        }
        let mut host = Participant::piped(&mut command);
        let link = host.link();
        (host, link)
    }

    /// Joins a session, approving every bundle, and returns once it has joined.
    pub(crate) fn join(&self, link: &str) -> Participant {
        self.join_with(link, &[])
    }

    pub(crate) fn join_with(&self, link: &str, options: &[&str]) -> Participant {
        let mut guest = self.start(&[&["open", link, "--untrusted", "once"], options].concat());
        guest.expect(json!({ "event": "joined" }));
        guest
    }

    /// Starts a headless session in a terminal, where it can ask questions.
    pub(crate) fn start_in_terminal(&self, arguments: &[&str]) -> Participant {
        let [keyboard, terminal] = platform::open_terminal();
        let open = || terminal.try_clone().unwrap();
        let mut command = self.command(arguments);
        command.args(["--json", "--headless"]).stdin(open()).stderr(open()).stdout(Stdio::piped());
        Participant::new(command.spawn().unwrap(), keyboard.try_clone().unwrap(), keyboard)
    }
}

impl Participant {
    pub(crate) fn piped(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let input = child.stdin.take().unwrap();
        let errors = child.stderr.take().unwrap();
        Self::new(child, input, errors)
    }

    fn new(
        mut child: Child,
        input: impl Write + 'static,
        mut errors: impl Read + Send + 'static,
    ) -> Self {
        let (sender, lines) = mpsc::channel();
        let said = Arc::new(Mutex::new(Vec::new()));
        let output = BufReader::new(child.stdout.take().unwrap());
        let record = said.clone();
        let (end_of_errors, errors_ended) = mpsc::channel();
        std::thread::spawn(move || {
            output
                .lines()
                .try_for_each(|line| sender.send(serde_json::from_str(&line.unwrap()).unwrap()))
        });
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = errors.read(&mut bytes) {
                record.lock().unwrap().extend(&bytes[..length]);
            }
            let _ = end_of_errors.send(());
        });
        Self { child, stream: ControlStream::new(input, lines, said), errors_ended }
    }

    /// Waits until the process exits, and returns every line that nothing has claimed.
    pub(crate) fn last_lines(&mut self) -> Vec<Value> {
        self.await_exit();
        self.stream.read_to_end()
    }

    pub(crate) fn process(&self) -> &Child {
        &self.child
    }

    pub(crate) fn suspend(&self) {
        platform::suspend(&self.child);
    }

    pub(crate) fn interrupt(&self) {
        platform::interrupt(&self.child);
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub(crate) fn exit(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// Waits until the process has exited, and [`ControlStream::said`] has its last words.
    pub(crate) fn await_exit(&mut self) -> ExitStatus {
        let status = eventually("it exits", || self.exit());
        let _ = self.errors_ended.recv_timeout(ERRORS_END_TIMEOUT);
        status
    }

    pub(crate) fn quit(&mut self) {
        self.tell(json!({ "do": "quit" }));
        assert!(self.await_exit().success(), "{}", self.said());
    }
}

impl Deref for Participant {
    type Target = ControlStream;

    fn deref(&self) -> &ControlStream {
        &self.stream
    }
}

impl DerefMut for Participant {
    fn deref_mut(&mut self) -> &mut ControlStream {
        &mut self.stream
    }
}

impl Drop for Participant {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The pose of an object from `objects`.
pub(crate) fn pose(object: &Value) -> madake_world::Pose {
    serde_json::from_value(object.clone()).unwrap()
}
