//! Reading a response's body, within limits of size and time.

use super::{StallDetector, root_cause};
use crate::Leash;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use reqwest::{blocking::Response, header::CONTENT_ENCODING};
use std::io::{self, Read};

/// How the body is compressed, if it is. Some servers compress although they are asked not to.
pub(super) fn content_encoding(response: &Response) -> Option<String> {
    let name = response.headers().get(CONTENT_ENCODING)?.to_str().ok()?;
    Some(name.trim().to_ascii_lowercase()).filter(|name| !["", "identity"].contains(&name.as_str()))
}

fn too_large(limit: u64) -> String {
    format!("it is over the limit of {} MiB", limit >> 20)
}

/// The bytes as they come. They have limits of their own, since any amount may unpack to nothing.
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

/// Hands a body to `take` piece by piece, unpacked, until it ends, `take` says so, or it passes a limit.
pub(super) fn read_body<E: From<String>>(
    response: Response,
    limit: u64,
    leash: Option<&Leash>,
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
        // Storage services also put words here that mean no compression.
        _ => Box::new(transfer),
    };
    let (mut buffer, mut total) = (vec![0; 64 << 10], 0);
    loop {
        let count = body.read(&mut buffer).map_err(|why| root_cause(&why))?;
        total += count as u64;
        leash.map_or(Ok(()), |leash| leash.spend(count))?;
        if total > limit {
            return Err(too_large(limit).into());
        } else if count == 0 || !take(&buffer[..count])? {
            return Ok(());
        }
    }
}
