//! Fixtures for this crate's unit tests: drafts, signing keys and a mock HTTP server.

use crate::Draft;
use madake_signing::{Manifest, SigningKey};
use std::io::{BufRead, BufReader, Write};
use std::{net::TcpListener, path::Path};
use url::Url;

/// The draft of an empty bundle with version 1.0.0.
pub(crate) fn draft(name: &str) -> Draft {
    Draft::new(Manifest::new(name.parse().unwrap(), semver::Version::new(1, 0, 0)))
}

pub(crate) fn key(folder: &Path, name: &str) -> SigningKey {
    SigningKey::create(&folder.join(name)).unwrap()
}

/// Starts a mock HTTP server on loopback. `answer` maps a request's path to the status line, with
/// any headers, and the body.
pub(crate) fn serve_http(answer: impl Fn(&str) -> (String, Vec<u8>) + Send + 'static) -> Url {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = request.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
            let (head, body) = answer(path.trim_start_matches('/'));
            let head = format!("HTTP/1.0 {head}\r\n\r\n");
            let _ = stream.write_all(&[head.into_bytes(), body].concat());
        }
    });
    url.parse().unwrap()
}
