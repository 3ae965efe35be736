//! What the situations share.

pub(crate) mod bundles;
pub(crate) mod modules;
pub(crate) mod participant;
pub(crate) mod systems;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// How long anything may take before a test gives up on it. Nothing waits this long to pass.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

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

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = match &self.namespace {
            Some(namespace) => {
                let mut command = Command::new("ip");
                command.args(["netns", "exec", namespace, env!("CARGO_BIN_EXE_madake")]);
                command
            }
            None => Command::new(env!("CARGO_BIN_EXE_madake")),
        };
        command.args(arguments).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("MADAKE_HOME", self.path("home")).env("XDG_RUNTIME_DIR", self.folder.path());
        command.env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Ran { code: output.status.code(), stdout, stderr }
    }

    /// Runs a command that must succeed, and returns what it printed.
    #[track_caller]
    pub(crate) fn succeed(&self, arguments: &[&str]) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.code, Some(0), "{arguments:?}: {}", ran.stderr);
        ran.stdout
    }

    /// Trusts another user's key, for every name.
    pub(crate) fn trust(&self, other: &Self) {
        self.write("other.pub", other.succeed(&["key", "show"]));
        self.succeed(&["trust", "add", "other.pub"]);
    }
}
