//! HTTP.

use crate::bundle::MAX_BYTES;
use reqwest::blocking::Client;
use std::error::Error;
use std::io::{self, Read, Write};
use std::time::Duration;
use url::{Host, Url};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a server may send nothing. A slow download may take as long as it likes.
const STALL_TIME: Duration = Duration::from_secs(30);

/// Copies what is at `url`, and returns where it was found after redirects, or why it was not.
pub(crate) fn download(url: &Url, to: &mut impl Write) -> Result<Url, String> {
    // Fails only if this has been done before.
    #[expect(
        deprecated,
        reason = "ring has no post-quantum exchange, but needs no second C library"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = Client::builder()
        .user_agent(concat!("madake/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIME)
        .timeout(STALL_TIME);
    // A proxy's loopback is not ours.
    let client = if is_loopback(url) { client.no_proxy() } else { client };
    let response = client.build().and_then(|client| client.get(url.clone()).send());
    let response = response.map_err(|error| root_cause(&error))?;
    if !response.status().is_success() {
        return Err(format!("the server answered {}", response.status()));
    }
    let too_large = || "it is over the limit of 4 GiB".to_owned();
    if response.content_length().is_some_and(|length| length > MAX_BYTES) {
        return Err(too_large());
    }
    let found_at = response.url().clone();
    let length = io::copy(&mut response.take(MAX_BYTES + 1), to).map_err(|why| root_cause(&why))?;
    if length > MAX_BYTES { Err(too_large()) } else { Ok(found_at) }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The outer errors say only that a request failed.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .unwrap_or(error)
        .to_string()
}
