//! Reads and decompresses an HTTP response's body, within limits on size and on stalling.

use super::{StallDetector, root_cause::root_cause};
use crate::FetchPolicy;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use reqwest::{blocking::Response, header::CONTENT_ENCODING};
use std::io::{self, Read};

/// The body's `Content-Encoding` in lower case, or `None` if it is not compressed. Some servers
/// compress even when the request asks for `identity`.
pub(super) fn content_encoding(response: &Response) -> Option<String> {
    let name = response.headers().get(CONTENT_ENCODING)?.to_str().ok()?;
    Some(name.trim().to_ascii_lowercase()).filter(|name| !["", "identity"].contains(&name.as_str()))
}

fn too_large(limit: u64) -> String {
    format!("it is over the limit of {} MiB", limit >> 20)
}

/// A response's body before decompression, with limits on size and stalling. The compressed bytes
/// need their own limits, because any number of them can decompress to nothing.
struct LimitedBody {
    response: Response,
    stall_detector: StallDetector,
    total: u64,
    limit: u64,
}

impl Read for LimitedBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.response.read(buffer)?;
        self.total += count as u64;
        if self.total > self.limit {
            return Err(io::Error::other(too_large(self.limit)));
        } else if count > 0 {
            self.stall_detector.record_bytes(count).map_err(io::Error::other)?;
        }
        Ok(count)
    }
}

/// Passes a response's decompressed body to `take` in chunks, until the body ends or `take` returns
/// false. Fails if the body exceeds `limit` bytes or the policy's download allowance.
pub(super) fn read_body<E: From<String>>(
    response: Response,
    limit: u64,
    policy: Option<&FetchPolicy>,
    mut take: impl FnMut(&[u8]) -> Result<bool, E>,
) -> Result<(), E> {
    if response.content_length().is_some_and(|length| length > limit) {
        return Err(too_large(limit).into());
    }
    let encoding = content_encoding(&response);
    let transfer = LimitedBody { response, stall_detector: StallDetector::new(), total: 0, limit };
    let mut body: Box<dyn Read> = match encoding.as_deref() {
        Some("gzip" | "x-gzip") => Box::new(MultiGzDecoder::new(transfer)),
        Some("deflate") => Box::new(ZlibDecoder::new(transfer)),
        Some(name @ ("br" | "zstd")) => {
            return Err(
                format!("the server compresses it with {name}, and only gzip is read").into()
            );
        }
        // Unknown encodings are read as plain, because storage services put other words in this
        // header.
        _ => Box::new(transfer),
    };
    let mut buffer = vec![0; 64 << 10];
    let mut total = 0;
    loop {
        let count = body.read(&mut buffer).map_err(|why| root_cause(&why))?;
        total += count as u64;
        if let Some(policy) = policy {
            policy.spend(count)?;
        }
        if total > limit {
            return Err(too_large(limit).into());
        } else if count == 0 || !take(&buffer[..count])? {
            return Ok(());
        }
    }
}
