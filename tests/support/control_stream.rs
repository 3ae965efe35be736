//! Drives a participant through its control stream, whether it is a process or a page.

use super::{WAIT_TIMEOUT, eventually};
use madake_world::Pose;
use serde_json::{Value, json};
use std::io::Write;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

/// How long to wait for one line while others keep coming, as they do from a tracker or a relay.
const BUSY_STREAM_TIMEOUT: Duration = WAIT_TIMEOUT.saturating_mul(4);

pub(crate) struct ControlStream {
    input: Box<dyn Write>,
    lines: mpsc::Receiver<Value>,
    /// Lines that have come and that nothing has expected yet.
    unclaimed: Vec<Value>,
    said: Arc<Mutex<Vec<u8>>>,
}

/// Whether `line` has every field of `pattern`, with the same value.
fn fits(line: &Value, pattern: &Value) -> bool {
    pattern.as_object().unwrap().iter().all(|(name, value)| line.get(name) == Some(value))
}

impl ControlStream {
    pub(super) fn new(
        input: impl Write + 'static,
        lines: mpsc::Receiver<Value>,
        said: Arc<Mutex<Vec<u8>>>,
    ) -> Self {
        Self { input: Box::new(input), lines, unclaimed: Vec::new(), said }
    }

    /// Waits until the stream ends, and returns every line that nothing has claimed.
    pub(super) fn read_to_end(&mut self) -> Vec<Value> {
        self.unclaimed.drain(..).chain(self.lines.iter()).collect()
    }

    /// Waits for a line with all the fields of `pattern`, and claims it.
    #[track_caller]
    pub(crate) fn expect(&mut self, pattern: Value) -> Value {
        if let Some(index) = self.unclaimed.iter().position(|line| fits(line, &pattern)) {
            return self.unclaimed.remove(index);
        }
        let began = Instant::now();
        loop {
            assert!(
                began.elapsed() < BUSY_STREAM_TIMEOUT,
                "no {pattern} among {} lines\n{}",
                self.unclaimed.len(),
                self.said()
            );
            match self.lines.recv_timeout(WAIT_TIMEOUT) {
                Ok(line) if fits(&line, &pattern) => return line,
                Ok(line) => self.unclaimed.push(line),
                Err(why) => {
                    panic!("no {pattern} ({why}) among {:#?}\n{}", self.unclaimed, self.said())
                }
            }
        }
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

    /// Whether an unclaimed line that fits `pattern` has come by now.
    pub(crate) fn has_come(&mut self, pattern: &Value) -> bool {
        self.unclaimed.extend(self.lines.try_iter());
        self.has_seen(pattern.clone())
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

    #[track_caller]
    pub(crate) fn await_position(&mut self, name: &str, position: [f64; 3]) {
        self.await_live(&[name]);
        eventually(&format!("{name} is at {position:?}"), || {
            let pose: Pose = serde_json::from_value(self.object(name)).unwrap();
            (pose.distance_to(Pose::at(position)) < 1e-7).then_some(())
        });
    }

    /// Puts an object at `x` on the X axis.
    #[track_caller]
    pub(crate) fn place(&mut self, object: &str, x: f64) {
        self.tell(json!({ "do": "place", "object": object, "position": [x, 0.0, 0.0] }));
    }

    #[track_caller]
    pub(crate) fn await_place(&mut self, object: &str, x: f64) {
        // A page writes 1 where a process writes 1.0, so this compares numbers and not JSON.
        eventually(&format!("{object} is at {x}"), || {
            let position = serde_json::from_value(self.object(object)["position"].take());
            position.ok().filter(|position: &[f64; 3]| *position == [x, 0.0, 0.0])
        });
    }

    #[track_caller]
    pub(crate) fn pin(&mut self, name: &str, object: &str) {
        self.mark(
            name,
            json!({ "kind": "pin", "at": { "object": object }, "text": format!("text of {name}") }),
        );
    }

    /// The names of the objects, sorted.
    pub(crate) fn names(&mut self) -> Vec<String> {
        let objects = self.tell(json!({ "do": "objects" }))["objects"].take();
        let mut names = Vec::from_iter(
            objects
                .as_array()
                .unwrap()
                .iter()
                .map(|object| object["name"].as_str().unwrap().to_owned()),
        );
        names.sort();
        names
    }

    /// Waits until the objects have exactly these names, which must be sorted.
    #[track_caller]
    pub(crate) fn await_names(&mut self, wanted: &[&str]) {
        eventually(&format!("the objects are {wanted:?}"), || {
            (self.names() == wanted).then_some(())
        });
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

    /// The value of an object's control; null if there is none.
    #[track_caller]
    pub(crate) fn control(&mut self, object: &str, name: &str) -> Value {
        let reply = self.tell(json!({ "do": "controls", "object": object }));
        let mut controls = reply["controls"].as_array().unwrap().iter();
        controls.find(|it| it["name"] == name).map(|it| it["value"].clone()).unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn set(&mut self, object: &str, control: &str, value: impl Into<Value>) {
        let value = value.into();
        self.tell(json!({ "do": "set", "object": object, "control": control, "value": value }));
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

    #[track_caller]
    pub(crate) fn await_reading(&mut self, mark: &str, field: &str, value: f64) {
        eventually(&format!("{mark} reads {value}"), || {
            self.measurement(mark)[field].as_f64().filter(|reading| (reading - value).abs() < 1e-6)
        });
    }

    /// The participant's peer id.
    pub(crate) fn id(&mut self) -> Value {
        self.tell(json!({ "do": "peers" }))["me"]["peer"].clone()
    }

    /// How many other participants this one knows.
    pub(crate) fn peer_count(&mut self) -> usize {
        self.tell(json!({ "do": "peers" }))["peers"].as_array().unwrap().len()
    }

    pub(crate) fn stats(&mut self) -> Value {
        self.tell(json!({ "do": "stats" }))
    }

    /// One of the counts of `stats`.
    pub(crate) fn count(&mut self, what: &str) -> u64 {
        self.stats()[what].as_u64().unwrap()
    }

    /// One of a module's counters in `stats`.
    pub(crate) fn counter(&mut self, module: &str, what: &str) -> u64 {
        self.stats()["counters"][module][what].as_u64().unwrap()
    }

    #[track_caller]
    pub(crate) fn await_counter(&mut self, module: &str, what: &str, wanted: u64) {
        eventually(&format!("{what} is {wanted}"), || {
            (self.counter(module, what) == wanted).then_some(())
        });
    }

    pub(crate) fn share(&mut self) -> String {
        self.tell(json!({ "do": "share" }))["url"].as_str().unwrap().to_owned()
    }

    pub(crate) fn viewers_link(&mut self) -> String {
        self.tell(json!({ "do": "share", "role": "viewer" }))["url"].as_str().unwrap().to_owned()
    }

    /// Waits until this owner knows that a peer has this role.
    pub(crate) fn await_role_of(&mut self, peer: &Value, role: &str) {
        eventually(&format!("{peer} is a {role}"), || {
            let peers = self.tell(json!({ "do": "peers" }))["peers"].take();
            let has_role = |other: &Value| other["peer"] == *peer && other["role"] == role;
            peers.as_array().unwrap().iter().any(has_role).then_some(())
        });
    }

    /// All that the participant has written to standard error, or to the browser's console.
    pub(crate) fn said(&self) -> String {
        String::from_utf8_lossy(&self.said.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub(crate) fn await_words(&self, words: &str) {
        eventually(&format!("it says {words:?}"), || self.said().contains(words).then_some(()));
    }
}

/// Each participant in turn moves the jaw, and all see that. The last leaves it at 3 on the X axis.
#[track_caller]
pub(crate) fn move_jaw_in_turn(mut all: [&mut ControlStream; 3]) {
    for (mover, x) in [1.0, 2.0, 3.0].into_iter().enumerate() {
        all[mover].await_live(&["jaw"]);
        all[mover].place("jaw", x);
        for participant in &mut all {
            participant.await_place("jaw", x);
        }
    }
}
