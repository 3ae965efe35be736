//! A running session, driven through its control stream.

use super::{User, WAIT_TIMEOUT, eventually};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::{cell::RefCell, fs::File};

thread_local! {
    /// A setting that [`User::host`] passes to every host that this thread starts.
    pub(super) static HOST_SETTING: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// A child process that prints lines of JSON. Dropping this value kills the process.
pub(crate) struct Participant {
    child: Child,
    input: Box<dyn Write>,
    lines: mpsc::Receiver<Value>,
    /// Lines that have come and that nothing has expected yet.
    unclaimed: Vec<Value>,
    /// All that the process has written to standard error.
    said: Arc<Mutex<Vec<u8>>>,
}

/// Whether `line` has every field of `pattern`, with the same value.
fn fits(line: &Value, pattern: &Value) -> bool {
    pattern.as_object().unwrap().iter().all(|(name, value)| line.get(name) == Some(value))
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
        let mut guest = self.start(&["open", link, "--untrusted", "once"]);
        guest.expect(json!({ "event": "joined" }));
        guest
    }

    /// Starts a headless session in a terminal, where it can ask questions.
    pub(crate) fn start_in_terminal(&self, arguments: &[&str]) -> Participant {
        let keyboard =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let name = ptsname(&keyboard, Vec::new()).unwrap();
        let open = || {
            File::options()
                .read(true)
                .write(true)
                .open(std::ffi::OsStr::from_bytes(name.as_bytes()))
                .unwrap()
        };
        let mut command = self.command(arguments);
        command.args(["--json", "--headless"]).stdin(open()).stderr(open()).stdout(Stdio::piped());
        let keyboard = File::from(keyboard);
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
        });
        Self { child, input: Box::new(input), lines, unclaimed: Vec::new(), said }
    }

    /// Waits for a line with all the fields of `pattern`, and claims it.
    #[track_caller]
    pub(crate) fn expect(&mut self, pattern: Value) -> Value {
        if let Some(index) = self.unclaimed.iter().position(|line| fits(line, &pattern)) {
            return self.unclaimed.remove(index);
        }
        loop {
            match self.lines.recv_timeout(WAIT_TIMEOUT) {
                Ok(line) if fits(&line, &pattern) => return line,
                Ok(line) => self.unclaimed.push(line),
                Err(why) => {
                    panic!("no {pattern} ({why}) among {:#?}\n{}", self.unclaimed, self.said())
                }
            }
        }
    }

    /// Waits until the process exits, and returns every line that nothing has claimed.
    pub(crate) fn last_lines(&mut self) -> Vec<Value> {
        self.await_exit();
        self.unclaimed.drain(..).chain(self.lines.iter()).collect()
    }

    /// Forgets the lines that have come so far.
    pub(crate) fn catch_up(&mut self) {
        self.unclaimed.clear();
        while self.lines.try_recv().is_ok() {}
    }

    /// Whether an unclaimed line that fits `pattern` came before the last line that was waited for.
    pub(crate) fn has_seen(&self, pattern: Value) -> bool {
        self.unclaimed.iter().any(|line| fits(line, &pattern))
    }

    pub(crate) fn link(&mut self) -> String {
        self.expect(json!({ "event": "joined" }));
        self.expect(json!({ "event": "link" }))["url"].as_str().unwrap().to_owned()
    }

    pub(crate) fn type_line(&mut self, line: impl std::fmt::Display) {
        self.input.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub(crate) fn attempt(&mut self, command: Value) -> Value {
        self.type_line(&command);
        self.expect(json!({ "reply": command["do"] }))
    }

    /// Gives a command that must succeed.
    #[track_caller]
    pub(crate) fn tell(&mut self, command: Value) -> Value {
        let reply = self.attempt(command);
        assert_eq!(reply["ok"], true, "{reply}");
        reply
    }

    /// Gives a command that must fail, and returns why.
    #[track_caller]
    pub(crate) fn error_of(&mut self, command: Value) -> String {
        let reply = self.attempt(command);
        reply["error"].as_str().unwrap_or_else(|| panic!("{reply}")).to_owned()
    }

    /// An object as `objects` reports it, with that report's `time`; null if there is none.
    pub(crate) fn object(&mut self, name: &str) -> Value {
        let reply = self.tell(json!({ "do": "objects" }));
        let found =
            reply["objects"].as_array().unwrap().iter().find(|object| object["name"] == name);
        let mut object = found.cloned().unwrap_or_default();
        if let Some(fields) = object.as_object_mut() {
            fields.insert("time".into(), reply["time"].clone());
        }
        object
    }

    #[track_caller]
    pub(crate) fn await_object(
        &mut self,
        name: &str,
        field: &str,
        value: impl Into<Value>,
    ) -> Value {
        let value = value.into();
        eventually(&format!("{name}'s {field} is {value}"), || {
            Some(self.object(name)).filter(|object| object[field] == value)
        })
    }

    #[track_caller]
    pub(crate) fn await_live(&mut self, names: &[&str]) {
        for name in names {
            self.await_object(name, "state", "live");
        }
    }

    /// An object's parts as `parts` reports them, each with that report's `time`.
    pub(crate) fn parts(&mut self, object: &str) -> Vec<Value> {
        let reply = self.tell(json!({ "do": "parts", "object": object }));
        let mut parts = reply["parts"].as_array().unwrap().clone();
        for part in &mut parts {
            part["time"] = reply["time"].clone();
        }
        parts
    }

    #[track_caller]
    pub(crate) fn part(&mut self, object: &str, number: u32) -> Value {
        self.parts(object).into_iter().find(|part| part["part"] == number).unwrap()
    }

    /// Waits until a part of an object shows these words.
    #[track_caller]
    pub(crate) fn await_text(&mut self, object: &str, words: &str) {
        let has_them = |part: &Value| part["text"].as_str().unwrap().contains(words);
        eventually(&format!("{object} shows {words:?}"), || {
            self.parts(object).into_iter().find(has_them)
        });
    }

    /// Adds a mark of `madake/marks` with this config.
    #[track_caller]
    pub(crate) fn mark(&mut self, name: &str, config: Value) {
        self.tell(json!({ "do": "add", "name": name, "module": "madake/marks", "config": config }));
    }

    /// A pin or a ruler as `measurements` reports it; null if there is none.
    pub(crate) fn measurement(&mut self, name: &str) -> Value {
        let reply = self.tell(json!({ "do": "measurements" }));
        let mut marks = reply["marks"].as_array().unwrap().iter();
        marks.find(|mark| mark["name"] == name).cloned().unwrap_or_default()
    }

    /// The participant's peer id.
    pub(crate) fn id(&mut self) -> Value {
        self.tell(json!({ "do": "peers" }))["me"]["peer"].clone()
    }

    pub(crate) fn stats(&mut self) -> Value {
        self.tell(json!({ "do": "stats" }))
    }

    /// One of the counts of `stats`.
    pub(crate) fn count(&mut self, what: &str) -> u64 {
        self.stats()[what].as_u64().unwrap()
    }

    pub(crate) fn share(&mut self) -> String {
        self.tell(json!({ "do": "share" }))["url"].as_str().unwrap().to_owned()
    }

    /// All that the process has written to standard error.
    pub(crate) fn said(&self) -> String {
        String::from_utf8_lossy(&self.said.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub(crate) fn await_words(&self, words: &str) {
        eventually(&format!("it says {words:?}"), || self.said().contains(words).then_some(()));
    }

    pub(crate) fn process(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_child(&self.child)
    }

    /// Stops the process, and waits until it has stopped: its threads run on for a while after the signal.
    pub(crate) fn suspend(&self) {
        use rustix::process::{Signal, WaitOptions, kill_process, waitpid};
        kill_process(self.process(), Signal::STOP).unwrap();
        let (_, status) = waitpid(Some(self.process()), WaitOptions::UNTRACED).unwrap().unwrap();
        assert!(status.stopped());
    }

    pub(crate) fn interrupt(&self) {
        rustix::process::kill_process(self.process(), rustix::process::Signal::INT).unwrap();
    }

    pub(crate) fn exit(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub(crate) fn await_exit(&mut self) -> ExitStatus {
        eventually("it exits", || self.exit())
    }

    pub(crate) fn quit(&mut self) {
        self.tell(json!({ "do": "quit" }));
        assert!(self.await_exit().success(), "{}", self.said());
    }
}

impl Drop for Participant {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The pose of an object from `objects`.
pub(crate) fn pose(object: &Value) -> madake_world::Pose {
    serde_json::from_value(object.clone()).unwrap()
}
