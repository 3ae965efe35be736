//! The surroundings of a session: other programs, packet captures and network namespaces.

use super::{User, eventually, platform};
use std::fs::File;
use std::process::{Child, Command};

/// A program that runs until this is dropped, and then ends with all that it has started.
pub(crate) struct Daemon(pub(crate) Child);

impl Daemon {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(platform::spawn_group(command))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        platform::end_group(&mut self.0);
        let _ = self.0.wait();
    }
}

/// A tshark process that decodes the packets on the interface `cable` of a [`Lan`]'s machine.
pub(crate) struct Tshark<'a> {
    observer: &'a User,
    fields: usize,
    _process: Daemon,
}

impl<'a> Tshark<'a> {
    pub(crate) fn start(observer: &'a User, filter: &str, fields: &[&str]) -> Self {
        let options = ["-i", "cable", "-f", filter, "-l", "-T", "fields", "-a", "duration:300"];
        let mut tshark = observer.program("tshark", &options);
        tshark.args(fields.iter().flat_map(|field| ["-e", field]));
        let [decoded, log] =
            ["decoded", "log"].map(|name| File::create(observer.path(name)).unwrap());
        let _process = Daemon::start(tshark.stdout(decoded).stderr(log));
        eventually("tshark listens", || {
            observer.read_text("log").contains("Capture started").then_some(())
        });
        Self { observer, fields: fields.len(), _process }
    }

    /// Waits for a packet whose fields satisfy `is_wanted`, and returns those fields.
    #[track_caller]
    pub(crate) fn await_packet(
        &self,
        what: &str,
        is_wanted: impl Fn(&[&str]) -> bool,
    ) -> Vec<String> {
        eventually(what, || {
            let decoded = self.observer.read_text("decoded");
            let mut packets = decoded.lines().map(|line| Vec::from_iter(line.split('\t')));
            let packet = packets.find(|fields| fields.len() == self.fields && is_wanted(fields))?;
            Some(packet.into_iter().map(String::from).collect())
        })
    }
}

/// Network namespaces, each with an interface `cable` to one switch, and joined to nothing else.
pub(crate) struct Lan {
    pub(crate) names: Vec<String>,
    switch: String,
}

impl Lan {
    pub(crate) fn of(count: usize, label: &str) -> Self {
        let name =
            |end: &dyn std::fmt::Display| format!("madake-{}-{label}-{end}", std::process::id());
        let lan =
            Self { names: (0..count).map(|nth| name(&nth)).collect(), switch: name(&"switch") };
        let ip = |line: String| {
            assert!(
                Command::new("ip").args(line.split(' ')).status().unwrap().success(),
                "ip {line}"
            )
        };
        let switch = &lan.switch;
        ip(format!("netns add {switch}"));
        ip(format!("-n {switch} link add fabric up type bridge mcast_snooping 0"));
        for (nth, name) in lan.names.iter().enumerate() {
            ip(format!("netns add {name}"));
            ip(format!("link add cable netns {name} type veth peer name port{nth} netns {switch}"));
            ip(format!("-n {switch} link set port{nth} master fabric up"));
            ip(format!("-n {name} address add {}/24 dev cable", Self::address(nth)));
            ip(format!("-n {name} link set cable up"));
            ip(format!("-n {name} link set lo up"));
        }
        lan
    }

    pub(crate) fn address(nth: usize) -> String {
        format!("10.77.0.{}", nth + 1)
    }

    pub(crate) fn user(&self, nth: usize) -> User {
        User::on(&self.names[nth])
    }

    /// A user in the namespace of the switch, whose ports are `port0`, `port1` and so on.
    pub(crate) fn switch(&self) -> User {
        User::on(&self.switch)
    }

    /// Runs `work` in one machine's namespace. The sockets that it opens stay in that namespace.
    pub(crate) fn within<T: Send>(&self, nth: usize, work: impl FnOnce() -> T + Send) -> T {
        let name = &self.names[nth];
        let enter = || {
            platform::enter_namespace(name);
            work()
        };
        std::thread::scope(|threads| threads.spawn(enter).join().unwrap())
    }
}

impl Drop for Lan {
    fn drop(&mut self) {
        for name in self.names.iter().chain([&self.switch]) {
            let _ = Command::new("ip").args(["netns", "delete", name]).status();
        }
    }
}
