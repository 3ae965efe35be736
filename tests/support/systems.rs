//! What surrounds a session: a web server, a network and a screen.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

/// A plain web server on loopback.
pub(crate) struct Web {
    origin: String,
    responses: Arc<Mutex<HashMap<String, Vec<u8>>>>,
}

impl Web {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            responses: Arc::default(),
        };
        let responses = web.responses.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path =
                    request.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
                let response = responses.lock().unwrap().get(path).cloned();
                let _ =
                    stream.write_all(&response.unwrap_or(b"HTTP/1.0 404 Not Found\r\n\r\n".into()));
            }
        });
        web
    }

    pub(crate) fn url(&self, name: &str) -> String {
        format!("{}/{name}", self.origin)
    }

    /// Serves `body`, and returns its URL.
    pub(crate) fn put(&self, name: &str, body: &[u8]) -> String {
        self.respond(name, &format!("200 OK\r\nContent-Length: {}", body.len()), body)
    }

    pub(crate) fn respond(&self, name: &str, head: &str, body: &[u8]) -> String {
        let response = [format!("HTTP/1.0 {head}\r\n\r\n").as_bytes(), body].concat();
        self.responses.lock().unwrap().insert(format!("/{name}"), response);
        self.url(name)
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
    server: Child,
    pub(crate) display: String,
}

impl Screen {
    pub(crate) fn start() -> Self {
        let arguments =
            ["-displayfd", "1", "-screen", "0", "640x480x24", "-nolisten", "tcp", "-noreset"];
        let server = Command::new("Xvfb")
            .args(arguments)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        let mut screen = Self { server: server.unwrap(), display: String::new() };
        let number = BufReader::new(screen.server.stdout.take().unwrap()).lines().next();
        screen.display = format!(":{}", number.unwrap().unwrap());
        screen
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

impl Drop for Screen {
    fn drop(&mut self) {
        // Asked, and not killed, so that it removes its socket.
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.server),
            rustix::process::Signal::TERM,
        );
        let _ = self.server.wait();
    }
}
