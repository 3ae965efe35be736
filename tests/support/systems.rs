//! What surrounds a session: other programs, and a network.

use super::User;
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use std::process::{Child, Command};
use std::{fs::File, os::fd::AsFd};

/// A program that runs until this is dropped, and then ends with all that it has started.
pub(crate) struct Daemon(pub(crate) Child);

impl Daemon {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(std::os::unix::process::CommandExt::process_group(command, 0).spawn().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Asked, and not killed, so that it removes its sockets.
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

/// Network namespaces, each with a `cable` to one switch, and joined to nothing else.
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

    /// Its ports are `port0`, `port1` and so on.
    pub(crate) fn switch(&self) -> User {
        User::on(&self.switch)
    }

    /// Has `work` done on one of the machines. The sockets that it opens stay there.
    pub(crate) fn within<T: Send>(&self, nth: usize, work: impl FnOnce() -> T + Send) -> T {
        let namespace = File::open(format!("/run/netns/{}", self.names[nth])).unwrap();
        let enter = || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
                .map(|()| work())
        };
        std::thread::scope(|threads| threads.spawn(enter).join().unwrap().unwrap())
    }
}

impl Drop for Lan {
    fn drop(&mut self) {
        for name in self.names.iter().chain([&self.switch]) {
            let _ = Command::new("ip").args(["netns", "delete", name]).status();
        }
    }
}
