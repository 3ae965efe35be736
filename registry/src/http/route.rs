//! Whether a request goes straight to its server, or through the system's proxy.

use super::STALL_TIMEOUT;
use crate::link::is_participant_url;
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::blocking::{Client, ClientBuilder};
use reqwest::{StatusCode, redirect::Policy};
use std::net::IpAddr;
use std::time::Duration;
use url::{Host, Url};

/// How long a direct connection may take if a proxy is left to try. A firewall may drop it silently.
const DIRECT_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) enum HttpRoute {
    Direct,
    /// Direct, with a proxy to try next.
    DirectFirst,
    /// The proxy's address has no login.
    Proxy(Uri),
}

impl HttpRoute {
    /// The routes to try, in order. A proxy seldom reaches the local network or a participant, whose
    /// datagrams do not go through it either; but it may be the only way there.
    pub(super) fn candidates_for(url: &Url) -> impl Iterator<Item = Self> {
        let address = match url.host() {
            Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
            Some(Host::Ipv6(address)) => Some(IpAddr::from(address)),
            _ => None,
        };
        // A proxy's loopback is not ours.
        let is_loopback =
            address.is_some_and(|it| it.is_loopback()) || url.host_str() == Some("localhost");
        let (routes, may_be_local) = match proxy_for(url).filter(|_| !is_loopback) {
            None => (vec![Self::Direct], false),
            Some(proxy) if address.is_some_and(is_private) || is_participant_url(url) => {
                (vec![Self::DirectFirst, Self::Proxy(proxy)], false)
            }
            Some(proxy) => (vec![Self::Proxy(proxy)], true),
        };
        // The name is looked up only once the proxy has failed.
        let last = std::iter::once_with(move || may_be_local && leads_to_private_network(url));
        routes.into_iter().chain(last.filter_map(|is_local| is_local.then_some(Self::Direct)))
    }

    /// For one request. It follows no redirect, since the next URL may need another route.
    pub(super) fn client(&self, url: &Url) -> ClientBuilder {
        // Fails only if this has been done before.
        #[expect(
            deprecated,
            reason = "ring has no post-quantum exchange, but needs no second C library"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut client = Client::builder()
            .user_agent(concat!("madake/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none());
        let has_tls_proxy =
            matches!(self, Self::Proxy(proxy) if proxy.scheme_str() == Some("https"));
        // The system's certificates are slow to read, and a machine may have none.
        if url.scheme() == "http" && !has_tls_proxy {
            client = client.tls_certs_only([]);
        }
        match self {
            Self::Direct => client.no_proxy().connect_timeout(STALL_TIMEOUT),
            Self::DirectFirst => client.no_proxy().connect_timeout(DIRECT_CONNECT_TIMEOUT),
            Self::Proxy(_) => client.connect_timeout(STALL_TIMEOUT),
        }
    }

    /// Whether this status may be a proxy's own answer, for a server that it did not ask.
    pub(super) fn may_have_refused(&self, status: StatusCode) -> bool {
        matches!(self, Self::Proxy(_)) && matches!(status.as_u16(), 403 | 407 | 500..=504)
    }

    /// Adds to the cause of a failure which proxy was used, if one was.
    pub(super) fn mention_proxy(&self, cause: String) -> String {
        match self {
            Self::Proxy(proxy) => {
                format!(
                    "{cause}, through the proxy {proxy} (NO_PROXY names hosts to reach without it)"
                )
            }
            Self::Direct | Self::DirectFirst => cause,
        }
    }
}

/// The proxy that reqwest takes for `url`: it has the same matcher.
fn proxy_for(url: &Url) -> Option<Uri> {
    let server = url.origin().ascii_serialization().parse().ok()?;
    Some(Matcher::from_system().intercept(&server)?.uri().clone())
}

fn leads_to_private_network(url: &Url) -> bool {
    let addresses = url.socket_addrs(|| None).unwrap_or_default();
    !addresses.is_empty() && addresses.iter().all(|address| is_private(address.ip()))
}

/// Whether the internet has no route to this address.
fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(ip) => {
            // 100.64.0.0/10, which VPNs and large networks use.
            let is_shared = matches!(ip.octets(), [100, 64..128, ..]);
            ip.is_private() || ip.is_link_local() || ip.is_loopback() || is_shared
        }
        IpAddr::V6(ip) => ip.is_unique_local() || ip.is_unicast_link_local() || ip.is_loopback(),
    }
}
