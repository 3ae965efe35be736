//! The HTTP client for bundles and indexes: redirects, range requests and resumed downloads. It
//! uses the system's proxy settings and certificates.

mod body;
mod request;
mod root_cause;
mod route;
mod timeouts;
mod upgrade;

pub use request::HttpAccess;
pub(crate) use request::send;
pub(crate) use timeouts::{MIN_PROGRESS_BYTES, STALL_TIMEOUT, StallDetector, upload_timeout};
pub use upgrade::{UpgradeError, open_websocket};

use crate::loggable_url::LoggableUrl;
use body::{content_encoding, read_body};
use madake_bundle::{Login, MAX_BUNDLE_BYTES, check_magic};
use reqwest::header::{ACCEPT_ENCODING, CONTENT_LENGTH, LOCATION, RANGE};
use reqwest::{StatusCode, blocking::Response};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use url::Url;

/// The most requests in one download. A download is resumed only if it broke off after progress.
const MAX_DOWNLOAD_ATTEMPTS: usize = 5;
const MAX_REDIRECTS: usize = 10;
/// A download is judged to be slow only after this long.
const RATE_SAMPLE_TIME: Duration = Duration::from_millis(500);
/// A download is slow below this many bytes a second, which peers can easily match.
const SLOW_RATE: f64 = 2e6;

/// A callback for the progress of a download. Its arguments are the URL, the time elapsed, the
/// bytes received, and the total bytes if the server declared them.
pub type Progress = Arc<dyn Fn(&Url, Duration, u64, Option<u64>) + Send + Sync>;

/// Why a download did not finish.
#[derive(Debug)]
pub(crate) enum DownloadError {
    Network(String),
    Disk(io::Error),
    /// It was slow, and the caller had asked to be told.
    Slow,
}

/// What to do about a download that turns out to be on a slow line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SlowDownloadPolicy {
    Continue,
    GiveUp,
}

/// Whether `received` bytes in `elapsed` show a slow line, on which most of `total` is still to come.
fn is_slow(elapsed: Duration, received: u64, total: u64) -> bool {
    let rate = received as f64 / elapsed.as_secs_f64();
    elapsed >= RATE_SAMPLE_TIME && rate < SLOW_RATE && received < total / 4
}

impl From<String> for DownloadError {
    fn from(cause: String) -> Self {
        Self::Network(cause)
    }
}

/// Sends a GET for the bytes from offset `from`, and follows redirects. reqwest is not left to
/// follow them, so that the fetch policy checks every hop and a login goes only to its own server.
fn get(url: &Url, from: u64, timeout: Duration, access: &HttpAccess) -> Result<Response, String> {
    let mut url = url.clone();
    for _ in 0..=MAX_REDIRECTS {
        let answer = send(&url, timeout, access, |client, url| {
            let request = client.get(url).header(ACCEPT_ENCODING, "identity");
            Ok(if from > 0 { request.header(RANGE, format!("bytes={from}-")) } else { request })
        })?;
        let status = answer.response.status();
        let location = answer.response.headers().get(LOCATION);
        let location =
            location.and_then(|value| url.join(str::from_utf8(value.as_bytes()).ok()?).ok());
        // A range of a compressed body counts compressed bytes, but `from` counts decompressed
        // ones.
        let cannot_resume = status == StatusCode::RANGE_NOT_SATISFIABLE
            || status == StatusCode::PARTIAL_CONTENT
                && content_encoding(&answer.response).is_some();
        match location {
            _ if cannot_resume && from > 0 => return get(&url, 0, timeout, access),
            _ if status.is_success() => return Ok(answer.response),
            Some(next) if status.is_redirection() => url = next,
            _ => return Err(answer.status_message()),
        }
    }
    Err("too many redirects".into())
}

/// The URL that a response came from after redirects, without any login.
fn final_url(response: &Response) -> Url {
    let mut url = response.url().clone();
    Login::take_from(&mut url);
    url
}

/// Downloads a file of at most `limit` bytes, such as an index, into memory. Also returns its URL
/// after redirects.
pub(crate) fn read(
    url: &Url,
    limit: u64,
    timeout: Duration,
    access: &HttpAccess,
) -> Result<(Vec<u8>, Url), String> {
    let response = get(url, 0, timeout, access)?;
    let found_at = final_url(&response);
    let mut bytes = Vec::new();
    let append = |piece: &[u8]| -> Result<bool, String> {
        bytes.extend_from_slice(piece);
        Ok(true)
    };
    read_body(response, limit, access.fetch_policy.as_ref(), append)?;
    Ok((bytes, found_at))
}

/// The first `limit` bytes of a server's answer, as text. Its page may be in any encoding.
pub(crate) fn read_answer(response: Response, limit: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    response.take(limit).read_to_end(&mut bytes).map_err(|why| why.to_string())?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Sends a PUT with `headers` and the contents of `file`, and returns the response's text. If the server
/// refuses in plain text, that text is the error.
pub fn put(url: &Url, headers: &[(&str, String)], file: Option<&Path>) -> Result<String, String> {
    const MAX_ANSWER_BYTES: u64 = 1 << 20;
    let size = file.map(Path::metadata).transpose().map_err(|why| why.to_string())?;
    let timeout = size.map_or(STALL_TIMEOUT, |about| upload_timeout(about.len()));
    let sent = send(url, timeout, &HttpAccess::default(), |client, url| {
        let request = headers
            .iter()
            .fold(client.put(url), |request, (name, value)| request.header(*name, value));
        Ok(match file {
            Some(file) => request.body(File::open(file).map_err(|why| why.to_string())?),
            None => request.header(CONTENT_LENGTH, 0),
        })
    })?;
    let status_message = sent.status_message();
    let is_success = sent.response.status().is_success();
    let answer = read_answer(sent.response, MAX_ANSWER_BYTES)?;
    match answer.trim() {
        _ if is_success => Ok(answer),
        text if text.is_empty() || text.starts_with('<') => Err(status_message),
        text => Err(format!("{text:.400}")),
    }
}

/// Downloads the bundle at `url` into `file`, resuming after any bytes that `file` already has.
/// Returns the URL after redirects. It stops early if the first bytes are not a bundle's.
pub(crate) fn download(
    url: &Url,
    file: &mut File,
    slow_policy: SlowDownloadPolicy,
    progress: &Progress,
    access: &HttpAccess,
) -> Result<Url, DownloadError> {
    let policy = access.fetch_policy.as_ref();
    let began = Instant::now();
    let mut attempts = 0;
    loop {
        attempts += 1;
        let had = file.seek(SeekFrom::End(0)).map_err(DownloadError::Disk)?;
        let response = get(url, had, STALL_TIMEOUT, access)?;
        let mut done = if response.status() == StatusCode::PARTIAL_CONTENT { had } else { 0 };
        file.set_len(done)
            .and_then(|()| file.seek(SeekFrom::Start(done)))
            .map_err(DownloadError::Disk)?;
        let found_at = final_url(&response);
        let rest = response.content_length().filter(|_| content_encoding(&response).is_none());
        let total = rest.map(|rest| rest.saturating_add(done));
        let (answered, start) = (Instant::now(), done);
        let outcome = read_body(response, MAX_BUNDLE_BYTES.saturating_sub(done), policy, |piece| {
            let is_junk = done == 0 && piece.len() >= 16 && check_magic(piece).is_err();
            file.write_all(piece).map_err(DownloadError::Disk)?;
            done += piece.len() as u64;
            progress(url, began.elapsed(), done, total);
            if slow_policy == SlowDownloadPolicy::GiveUp
                && rest.is_some_and(|rest| is_slow(answered.elapsed(), done - start, rest))
            {
                return Err(DownloadError::Slow);
            }
            Ok(!is_junk)
        });
        let logged = LoggableUrl(url);
        match &outcome {
            Ok(()) => {
                tracing::debug!(url = %logged, bytes = done, resumed_from = had, "a download has ended")
            }
            Err(error) => {
                tracing::debug!(url = %logged, bytes = done, attempts, ?error, "a download broke off")
            }
        }
        let is_worth_resuming =
            done >= had + MIN_PROGRESS_BYTES && total.is_some() && attempts < MAX_DOWNLOAD_ATTEMPTS;
        if !matches!(outcome, Err(DownloadError::Network(_))) || !is_worth_resuming {
            return outcome.map(|()| found_at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::serve_http;

    #[test]
    fn a_download_is_slow_only_after_a_while_and_far_from_its_end() {
        let second = Duration::from_secs(1);
        assert!(is_slow(second, 500_000, 10_000_000));
        assert!(!is_slow(second / 4, 100_000, 10_000_000));
        assert!(!is_slow(second, 3_000_000, 100_000_000));
        assert!(!is_slow(second, 500_000, 1_000_000));
    }

    #[test]
    fn ten_redirects_are_followed_and_no_more() {
        let url = serve_http(|path| match path.parse::<u32>().unwrap() {
            0 => ("200 OK".into(), b"here".into()),
            left => (format!("302 Found\r\nLocation: {}", left - 1), Vec::new()),
        });
        let follow =
            |count: &str| read(&url.join(count).unwrap(), 4, STALL_TIMEOUT, &HttpAccess::default());
        assert_eq!(follow("10").unwrap().0, b"here");
        assert_eq!(follow("11").unwrap_err(), "too many redirects");
    }

    #[test]
    fn a_body_may_reach_its_limit_whether_or_not_it_declares_its_length() {
        for head in ["200 OK", "200 OK\r\nContent-Length: 100"] {
            let url = serve_http(move |_| (head.into(), vec![0; 100]));
            let fits = |limit| read(&url, limit, STALL_TIMEOUT, &HttpAccess::default()).is_ok();
            assert_eq!([100, 99].map(fits), [true, false], "{head}");
        }
    }

    #[test]
    fn a_compressed_body_is_held_to_its_limit_once_unpacked() {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(&[0; 10_000]).unwrap();
        let body = packer.finish().unwrap();
        let url = serve_http(move |_| ("200 OK\r\nContent-Encoding: gzip".into(), body.clone()));
        let fits = |limit| read(&url, limit, STALL_TIMEOUT, &HttpAccess::default()).is_ok();
        assert_eq!([10_000, 9_999].map(fits), [true, false]);
    }
}
