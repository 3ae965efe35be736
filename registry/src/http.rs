//! The HTTP client. It follows the system's proxy settings and certificates.

use crate::Leash;
use crate::{archive::MAX_BYTES, bundle::check_start};
use reqwest::blocking::{Client, ClientBuilder, Response};
use reqwest::header::{LOCATION, RANGE};
use reqwest::{StatusCode, redirect::Policy};
use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};
use url::{Host, Url};

/// In each such period a server must send at least [`TRICKLE`] bytes. Within that, a slow download
/// may take as long as it likes.
pub(crate) const STALL_TIME: Duration = Duration::from_secs(15);
const TRICKLE: u64 = 16 << 10;
/// How often one fetch picks up a download that broke off after making headway.
const ATTEMPTS: usize = 5;
const MAX_REDIRECTS: usize = 10;

/// Hears of a download: its URL, how long it has run, the bytes so far and, if known, in all.
pub type Progress = Arc<dyn Fn(&Url, Duration, u64, Option<u64>) + Send + Sync>;

/// Notices a transfer that only trickles.
pub(crate) struct Pace {
    since: Instant,
    bytes: u64,
}

impl Pace {
    pub(crate) fn new() -> Self {
        Self { since: Instant::now(), bytes: 0 }
    }

    pub(crate) fn note(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes as u64;
        if self.bytes >= TRICKLE {
            *self = Self::new();
        }
        if self.since.elapsed() > STALL_TIME { Err("it comes too slowly".into()) } else { Ok(()) }
    }
}

/// How long an upload may take: a minute, and its bytes at 100 kB a second.
pub(crate) fn patience_for(bytes: u64) -> Duration {
    Duration::from_secs(60 + bytes / 100_000)
}

/// Why a download did not finish.
pub(crate) enum Failure {
    Network(String),
    Disk(io::Error),
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Network(cause)
    }
}

/// For one request. It follows no redirect, since the next URL may need other settings.
pub(crate) fn client(url: &Url) -> ClientBuilder {
    // Fails only if this has been done before.
    #[expect(
        deprecated,
        reason = "ring has no post-quantum exchange, but needs no second C library"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut client = Client::builder()
        .user_agent(concat!("madake/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(STALL_TIME);
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    // The system's certificates are slow to read, and a machine may have none.
    if url.scheme() == "http" && (is_loopback || !has_proxy_with_tls()) {
        client = client.tls_certs_only([]);
    }
    // A proxy's loopback is not ours.
    if is_loopback { client.no_proxy() } else { client }
}

/// Whether plain HTTP may go to a proxy that is itself reached by HTTPS.
fn has_proxy_with_tls() -> bool {
    ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .any(|proxy| proxy.to_ascii_lowercase().starts_with("https:"))
}

/// Redirects are followed here, so that the leash holds at every step.
fn get(
    url: &Url,
    from: u64,
    patience: Duration,
    leash: Option<&Leash>,
) -> Result<Response, String> {
    let mut url = url.clone();
    for _ in 0..=MAX_REDIRECTS {
        let mut client = client(&url).timeout(patience);
        if let Some(leash) = leash {
            client = client
                .resolve_to_addrs(url.host_str().unwrap_or_default(), &leash.addresses(&url)?);
        }
        let request = client.build().map_err(|why| root_cause(&why))?.get(url.clone());
        let request =
            if from > 0 { request.header(RANGE, format!("bytes={from}-")) } else { request };
        let response = request.send().map_err(|why| root_cause(&why))?;
        let location = response
            .headers()
            .get(LOCATION)
            .and_then(|it| url.join(str::from_utf8(it.as_bytes()).ok()?).ok());
        match (response.status(), location) {
            (status, _) if status.is_success() => return Ok(response),
            (status, Some(next)) if status.is_redirection() => url = next,
            (StatusCode::RANGE_NOT_SATISFIABLE, _) if from > 0 => {
                return get(&url, 0, patience, leash);
            }
            (status, _) => return Err(format!("the server answered {status}")),
        }
    }
    Err("too many redirects".into())
}

/// Hands a body to `take` piece by piece, until it ends, `take` says so, or it passes a limit.
fn drain<E: From<String>>(
    mut response: Response,
    limit: u64,
    leash: Option<&Leash>,
    mut take: impl FnMut(&[u8]) -> Result<bool, E>,
) -> Result<(), E> {
    let too_large = || format!("it is over the limit of {} MiB", limit >> 20).into();
    if response.content_length().is_some_and(|length| length > limit) {
        return Err(too_large());
    }
    let (mut buffer, mut total, mut pace) = (vec![0; 64 << 10], 0, Pace::new());
    loop {
        let count = response.read(&mut buffer).map_err(|why| root_cause(&why))?;
        total += count as u64;
        leash.map_or(Ok(()), |leash| leash.spend(count))?;
        if total > limit {
            return Err(too_large());
        } else if count == 0 || !take(&buffer[..count])? {
            return Ok(());
        }
        pace.note(count)?;
    }
}

/// A small file, such as an index.
pub(crate) fn read(
    url: &Url,
    limit: u64,
    patience: Duration,
    leash: Option<&Leash>,
) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let keep = |piece: &[u8]| {
        bytes.extend_from_slice(piece);
        Ok(true)
    };
    drain(get(url, 0, patience, leash)?, limit, leash, keep).map(|()| bytes)
}

/// Completes `file`, which may hold the start of the bundle at `url`, and returns where that was
/// found after redirects. It stops early at what is plainly no bundle.
pub(crate) fn download(
    url: &Url,
    file: &mut File,
    progress: &Progress,
    leash: Option<&Leash>,
) -> Result<Url, Failure> {
    let (began, mut attempts) = (Instant::now(), 1..ATTEMPTS);
    loop {
        let had = file.seek(SeekFrom::End(0)).map_err(Failure::Disk)?;
        let response = get(url, had, STALL_TIME, leash)?;
        let mut done = if response.status() == StatusCode::PARTIAL_CONTENT { had } else { 0 };
        file.set_len(done)
            .and_then(|()| file.seek(SeekFrom::Start(done)))
            .map_err(Failure::Disk)?;
        let (found_at, total) = (
            response.url().clone(),
            response.content_length().map(|rest| rest.saturating_add(done)),
        );
        let outcome = drain(response, MAX_BYTES.saturating_sub(done), leash, |piece| {
            let is_junk = done == 0 && piece.len() >= 16 && check_start(piece).is_err();
            file.write_all(piece).map_err(Failure::Disk)?;
            done += piece.len() as u64;
            progress(url, began.elapsed(), done, total);
            Ok(!is_junk)
        });
        let is_worth_resuming =
            done >= had + TRICKLE && total.is_some() && attempts.next().is_some();
        if !matches!(outcome, Err(Failure::Network(_))) || !is_worth_resuming {
            return outcome.map(|()| found_at);
        }
    }
}

/// The outer errors say only that a request failed.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let cause = std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .unwrap_or(error)
        .to_string();
    let is_private = cause.contains("UnknownIssuer");
    cause
        + if is_private {
            " (add its authority to the system's certificates, or name that in SSL_CERT_FILE)"
        } else {
            ""
        }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::web;

    #[test]
    fn ten_redirects_are_followed_and_no_more() {
        let url = web(|path| match path.parse::<u32>().unwrap() {
            0 => ("200 OK".into(), b"here".into()),
            left => (format!("302 Found\r\nLocation: {}", left - 1), Vec::new()),
        });
        let follow = |count: &str| read(&url.join(count).unwrap(), 4, STALL_TIME, None);
        assert_eq!(follow("10").unwrap(), b"here");
        assert_eq!(follow("11").unwrap_err(), "too many redirects");
    }

    #[test]
    fn a_body_may_reach_its_limit_whether_or_not_it_declares_its_length() {
        for head in ["200 OK", "200 OK\r\nContent-Length: 100"] {
            let url = web(move |_| (head.into(), vec![0; 100]));
            let fits = |limit| read(&url, limit, STALL_TIME, None).is_ok();
            assert_eq!([100, 99].map(fits), [true, false], "{head}");
        }
    }

    #[test]
    fn a_transfer_has_15_seconds_for_each_16_kib() {
        let is_in_time = |seconds, bytes| {
            let since = Instant::now() - Duration::from_secs(seconds);
            Pace { since, bytes: 0 }.note(bytes).is_ok()
        };
        assert!(is_in_time(10, 1) && is_in_time(16, 16 << 10));
        assert!(!is_in_time(16, (16 << 10) - 1));
    }
}
