//! What surrounds a session: a network and a screen.

use rustix::process::{Pid, Signal, kill_process_group};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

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

/// Two network namespaces, joined by a cable and to nothing else.
pub(crate) struct TwoMachines {
    pub(crate) names: [String; 2],
}

impl TwoMachines {
    pub(crate) const ADDRESSES: [&str; 2] = ["10.77.0.1", "10.77.0.2"];

    pub(crate) fn connect(label: &str) -> Self {
        let machines = Self {
            names: [0, 1].map(|nth| format!("madake-{}-{label}-{nth}", std::process::id())),
        };
        let ip = |line: String| {
            assert!(
                Command::new("ip").args(line.split(' ')).status().unwrap().success(),
                "ip {line}"
            )
        };
        let [near, far] = &machines.names;
        machines.names.iter().for_each(|name| ip(format!("netns add {name}")));
        ip(format!("link add cable netns {near} type veth peer name cable netns {far}"));
        for (name, address) in machines.names.iter().zip(Self::ADDRESSES) {
            ip(format!("-n {name} address add {address}/24 dev cable"));
            ip(format!("-n {name} link set cable up"));
            ip(format!("-n {name} link set lo up"));
        }
        machines
    }
}

impl Drop for TwoMachines {
    fn drop(&mut self) {
        for name in &self.names {
            let _ = Command::new("ip").args(["netns", "delete", name]).status();
        }
    }
}

/// An X server of 640 by 480 pixels, with no window manager.
pub(crate) struct Screen {
    _server: Daemon,
    pub(crate) display: String,
}

impl Screen {
    pub(crate) fn start() -> Self {
        let arguments =
            ["-displayfd", "1", "-screen", "0", "640x480x24", "-nolisten", "tcp", "-noreset"];
        let mut server = Daemon::start(
            Command::new("Xvfb").args(arguments).stdout(Stdio::piped()).stderr(Stdio::null()),
        );
        let number = BufReader::new(server.0.stdout.take().unwrap()).lines().next();
        Self { _server: server, display: format!(":{}", number.unwrap().unwrap()) }
    }

    pub(crate) fn xdotool(&self, line: &str) {
        assert!(
            Command::new("xdotool")
                .args(line.split(' '))
                .env("DISPLAY", &self.display)
                .status()
                .unwrap()
                .success()
        );
    }
}
