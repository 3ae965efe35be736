//! What the situations share.

pub(crate) mod bundles;
mod examples;
pub(crate) mod guests;
pub(crate) mod modules;
pub(crate) mod participant;
pub(crate) mod patients;
pub(crate) mod pictures;
pub(crate) mod reader;
pub(crate) mod relays;
pub(crate) mod screen;
pub(crate) mod systems;
pub(crate) mod trackers;
pub(crate) mod web;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// How long anything may take before a test gives up on it. Nothing waits this long to pass.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// Makes a test for each standard transport on UDP of a function that takes the transport's name.
macro_rules! on_every_udp_transport {
    ($(#[$attribute:meta])* $test:ident $(, $($more:tt)*)?) => {
        mod $test {
            $($($more)*)?
            #[test] $(#[$attribute])* fn auto() { super::$test("auto") }
            #[test] $(#[$attribute])* fn multicast() { super::$test("multicast") }
            #[test] $(#[$attribute])* fn mesh() { super::$test("mesh") }
            #[test] $(#[$attribute])* fn cbt() { super::$test("cbt") }
        }
    };
}
pub(crate) use on_every_udp_transport;

/// Likewise, and over Zenoh, where whoever hosts meanwhile is given two relays.
macro_rules! on_every_transport {
    ($test:ident) => {
        crate::support::on_every_udp_transport! {
            $test,
            #[test]
            #[ignore = "needs --features zenoh"]
            fn zenoh() {
                crate::support::relays::with_ours(|| super::$test("zenoh"))
            }
            #[test]
            #[ignore = "needs --features zenoh, root and MADAKE_TEST_PYTHON"]
            fn zenoh_through_a_stock_router() {
                crate::support::relays::with_a_stock_router(|| super::$test("zenoh"))
            }
        }
    };
}
pub(crate) use on_every_transport;

/// Asks until there is an answer.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A file of the outside data that `MADAKE_TEST_DATA` names.
pub(crate) fn data(path: &str) -> String {
    let folder = std::env::var("MADAKE_TEST_DATA").expect("set MADAKE_TEST_DATA");
    Path::new(&folder).canonicalize().unwrap().join(path).to_str().unwrap().to_owned()
}

/// Somebody with a folder to work in, an empty Madake home, and no display.
pub(crate) struct User {
    folder: TempDir,
    /// The network namespace that their machine is, if it is not this one.
    pub(crate) namespace: Option<String>,
}

/// A command that has ended.
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }

    /// Asserts that it exited with 0, and returns what it printed.
    #[track_caller]
    pub(crate) fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts that it exited with 1 and one line, which says all of `phrases`.
    #[track_caller]
    pub(crate) fn failed_saying(&self, phrases: &[&str]) {
        assert_eq!((self.code, self.stderr.lines().count()), (Some(1), 1), "{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in: {}", self.stderr);
        }
    }
}

impl User {
    pub(crate) fn new() -> Self {
        Self { folder: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), namespace: None }
    }

    /// Somebody whose machine is this network namespace.
    pub(crate) fn on(namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..Self::new() }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    /// Writes a text STL of a tetrahedron that spans `size` from `corner`.
    pub(crate) fn write_model(&self, name: &str, corner: [f64; 3], size: f64) {
        let vertex = |nth: usize| {
            let [x, y, z] =
                [1, 2, 3].map(|axis| corner[axis - 1] + if axis == nth { size } else { 0.0 });
            format!("vertex {x} {y} {z}\n")
        };
        let facet = |corners: [usize; 3]| {
            format!(
                "facet normal 0 0 0\nouter loop\n{}endloop\nendfacet\n",
                corners.map(vertex).concat()
            )
        };
        let facets = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]].map(facet).concat();
        self.write(name, format!("solid {name}\n{facets}endsolid\n"));
    }

    /// Writes a binary STL of a rippled sheet, with twice `side` squared triangles.
    pub(crate) fn write_large_model(&self, name: &str, side: u16) {
        let mut bytes = [&[0; 80][..], &(2 * u32::from(side).pow(2)).to_le_bytes()].concat();
        for (row, column) in (0..side).flat_map(|row| (0..side).map(move |column| (row, column))) {
            let [a, b, c, d] = [[0, 0], [1, 0], [1, 1], [0, 1]].map(|[i, j]| {
                let [x, y] =
                    [column + i, row + j].map(|step| 100.0 * f32::from(step) / f32::from(side));
                [x, y, x.sin() * y.sin()]
            });
            for facet in [[[0.0; 3], a, b, c], [[0.0; 3], a, c, d]] {
                facet
                    .as_flattened()
                    .iter()
                    .for_each(|number| bytes.extend_from_slice(&number.to_le_bytes()));
                bytes.extend([0, 0]);
            }
        }
        self.write(name, bytes);
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn read_text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Replaces some text that must be in a file.
    #[track_caller]
    pub(crate) fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read_text(name);
        assert!(text.contains(old), "no {old:?} in {name}");
        self.write(name, text.replacen(old, new, 1));
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        self.program(env!("CARGO_BIN_EXE_madake"), arguments)
    }

    /// Any program, as this user would run it.
    pub(crate) fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = match &self.namespace {
            Some(namespace) => {
                let mut command = Command::new("ip");
                command.args(["netns", "exec", namespace, program]);
                command
            }
            None => Command::new(program),
        };
        command.args(arguments).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("MADAKE_HOME", self.path("home")).env("XDG_RUNTIME_DIR", self.folder.path());
        command.env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
        // A test's policy is never the machine's. To name one that is missing is an error.
        let policy = self.path("policy.toml");
        if policy.exists() || arguments.iter().any(|it| it.contains("--machine")) {
            command.env("MADAKE_POLICY", policy);
        } else {
            command.env_remove("MADAKE_POLICY");
        }
        // Their modules share one build of the crates that the workspace has fetched.
        command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("authors"));
        command.env("CARGO_NET_OFFLINE", "true");
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Runs a command that must succeed, and returns what it printed.
    #[track_caller]
    pub(crate) fn succeed(&self, arguments: &[&str]) -> String {
        self.run(arguments).success()
    }

    /// Likewise, with `--json`.
    #[track_caller]
    pub(crate) fn report(&self, arguments: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.succeed(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// Runs a line of shell that must succeed, and returns what it printed.
    #[track_caller]
    pub(crate) fn shell(&self, line: &str) -> String {
        Ran::of(&mut self.program("bash", &["-ec", line])).success()
    }

    /// Puts another user's public key in `NAME.pub`.
    pub(crate) fn learn_key(&self, name: &str, other: &Self) {
        self.write(&format!("{name}.pub"), other.succeed(&["key", "show"]));
    }

    /// Trusts another user's key, for every name.
    pub(crate) fn trust(&self, other: &Self) {
        self.learn_key("other", other);
        self.succeed(&["trust", "add", "other.pub"]);
    }
}
