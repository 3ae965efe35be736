//! A loopback HTTP server whose responses a test sets, and a minimal HTTP client.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

/// Writes the response to a request, given the request line and the header lines.
type Handler = Arc<dyn Fn(&[String], &mut TcpStream) -> io::Result<()> + Send + Sync>;

pub(crate) struct Web {
    origin: String,
    handlers: Arc<Mutex<HashMap<String, Handler>>>,
}

impl Web {
    pub(crate) fn start() -> Self {
        Self::at("127.0.0.1:0")
    }

    pub(crate) fn at(address: &str) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let web = Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            handlers: Arc::default(),
        };
        let handlers = web.handlers.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let target =
                    request.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
                let handler = handlers.lock().unwrap().get(target.trim_start_matches('/')).cloned();
                std::thread::spawn(move || match handler {
                    Some(handler) => handler(&request, &mut stream),
                    None => stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n"),
                });
            }
        });
        web
    }

    pub(crate) fn url(&self, name: &str) -> String {
        format!("{}/{name}", self.origin)
    }

    /// Serves `body` at the path `name`, and returns its URL.
    pub(crate) fn put(&self, name: &str, body: &[u8]) -> String {
        self.respond(name, &format!("200 OK\r\nContent-Length: {}", body.len()), body)
    }

    /// Serves a snapshot of the files below `folder` under the path `name`, and returns that path's
    /// URL.
    pub(crate) fn mirror(&self, name: &str, folder: &Path) -> String {
        for entry in folder.read_dir().unwrap().map(Result::unwrap) {
            let name = format!("{name}/{}", entry.file_name().display());
            match std::fs::read(entry.path()) {
                Ok(body) => self.put(&name, &body),
                Err(_) => self.mirror(&name, &entry.path()),
            };
        }
        self.url(name)
    }

    pub(crate) fn respond(&self, name: &str, head: &str, body: &[u8]) -> String {
        let response = [format!("HTTP/1.0 {head}\r\n\r\n").as_bytes(), body].concat();
        self.handle(name, move |_, stream| stream.write_all(&response))
    }

    pub(crate) fn handle(
        &self,
        name: &str,
        handler: impl Fn(&[String], &mut TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> String {
        self.handlers.lock().unwrap().insert(name.into(), Arc::new(handler));
        self.url(name)
    }

    /// Removes every handler, so that all later requests get 404.
    pub(crate) fn clear(&self) {
        self.handlers.lock().unwrap().clear();
    }
}

/// Sends a GET request with this `Accept` header, and returns the raw response, headers included.
pub(crate) fn get(link: &str, accept: &str) -> Vec<u8> {
    let (url, mut response) = (url::Url::parse(link).unwrap(), Vec::new());
    let mut stream = TcpStream::connect(url.authority()).unwrap();
    write!(stream, "GET {} HTTP/1.0\r\nAccept: {accept}\r\n\r\n", url.path()).unwrap();
    stream.read_to_end(&mut response).unwrap();
    response
}
