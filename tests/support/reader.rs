//! Tests the manual by executing the code blocks of its pages.

use super::{FinishedCommand, User, systems::Daemon};
use std::io::{BufRead, BufReader};
use std::process::{ChildStdout, Stdio};

/// Follows a page as a user would: runs `sh` blocks, applies `diff` blocks and saves `rust` blocks.
pub(crate) struct Reader<'a> {
    author: &'a User,
    link: &'a str,
    /// The long-running commands that a user would leave open in other terminals, with their
    /// output.
    terminals: Vec<(Daemon, BufReader<ChildStdout>)>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(author: &'a User, link: &'a str) -> Self {
        author.shell(concat!("install -D '", env!("CARGO_BIN_EXE_madake"), "' bin/madake"));
        Self { author, link, terminals: Vec::new() }
    }

    pub(crate) fn follow(&mut self, page: &str) {
        for block in page.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("sh", lines) => lines.lines().for_each(|line| self.type_in(line)),
                ("diff", hunks) => hunks.split("--- ").skip(1).for_each(|hunk| self.apply(hunk)),
                ("rust", file) => self.write(file),
                (kind, _) => panic!("a reader cannot follow a block of {kind}"),
            }
        }
    }

    fn type_in(&mut self, line: &str) {
        let mut shell = self.author.program("bash", &["-ec", line]);
        let path =
            format!("{}:{}", self.author.path("bin").display(), std::env::var("PATH").unwrap());
        shell.env("PATH", path).env("LINK", self.link).env("MADAKE", env!("CARGO_MANIFEST_DIR"));
        if !line.contains("registry serve") {
            let printed = FinishedCommand::of(&mut shell).success();
            let has_succeeded =
                printed.contains(r#""ok":true"#) && !printed.contains(r#""ok":false"#);
            assert!(has_succeeded || !line.contains("madake open"), "{line}: {printed}");
            return;
        }
        let mut daemon = Daemon::start(shell.stdout(Stdio::piped()));
        let mut output = BufReader::new(daemon.0.stdout.take().unwrap());
        assert!((&mut output).lines().any(|said| said.unwrap().contains("http://")), "{line}");
        self.terminals.push((daemon, output));
    }

    /// Saves a `rust` block to the path that the comment on its first line gives.
    fn write(&self, file: &str) {
        let (name, text) = file.split_once('\n').unwrap();
        self.author.write(name.strip_prefix("// ").unwrap(), text);
    }

    fn apply(&self, hunk: &str) {
        let (file, lines) = hunk.split_once('\n').unwrap();
        let without = |sign| {
            lines
                .lines()
                .filter(|it| !it.starts_with(sign))
                .map(|it| format!("{}\n", &it[1..]))
                .collect::<String>()
        };
        self.author.edit(file, &without('+'), &without('-'));
    }
}
