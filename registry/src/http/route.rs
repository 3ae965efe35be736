//! Chooses whether an HTTP request goes directly to its server or through the system's proxy.

use super::STALL_TIMEOUT;
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use madake_bundle::is_participant_url;
use reqwest::{Client, ClientBuilder, StatusCode, redirect::Policy};
use std::fmt;
use std::net::IpAddr;
use std::time::Duration;
use url::{Host, Url};

/// The time-out of a direct connection when a proxy remains to be tried. It is short because a
/// firewall may drop the connection attempt silently.
const DIRECT_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// One way to reach a server.
pub(super) enum HttpRoute {
    Direct,
    /// A direct connection with a short time-out, because a proxy will be tried next.
    DirectFirst,
    /// A connection through the proxy at this address, which has no login and so may be shown.
    Proxy(Uri),
}

impl HttpRoute {
    /// The routes to try for `url`, in order. A private address or a participant is tried directly
    /// first: a proxy seldom reaches the local network, and a participant's datagrams bypass it
    /// too. The proxy is still tried next, since it may be the only way there.
    pub(super) fn candidates_for(url: &Url) -> impl Iterator<Item = Self> {
        let address = match url.host() {
            Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
            Some(Host::Ipv6(address)) => Some(IpAddr::from(address)),
            _ => None,
        };
        // A loopback URL is never proxied, because it would then mean the proxy's own machine.
        let is_loopback = address.is_some_and(|address| address.is_loopback())
            || url.host_str() == Some("localhost");
        let (routes, may_be_local) = match proxy_for(url).filter(|_| !is_loopback) {
            None => (vec![Self::Direct], false),
            Some(proxy) if address.is_some_and(is_private) || is_participant_url(url) => {
                (vec![Self::DirectFirst, Self::Proxy(proxy)], false)
            }
            Some(proxy) => (vec![Self::Proxy(proxy)], true),
        };
        // The iterator is lazy, so the host name is resolved only after the proxy has failed.
        let last = std::iter::once_with(move || may_be_local && leads_to_private_network(url));
        routes.into_iter().chain(last.filter_map(|is_local| is_local.then_some(Self::Direct)))
    }

    /// Configures a client for one request by this route. The client follows no redirects, because
    /// the next URL may need another route.
    pub(super) fn client(&self, url: &Url) -> ClientBuilder {
        // Installing the provider fails only if one is installed already.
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
        // Plain HTTP skips the system's certificates, which are slow to read and may be missing.
        if url.scheme() == "http" && !has_tls_proxy {
            client = client.tls_certs_only([]);
        }
        match self {
            Self::Direct => client.no_proxy().connect_timeout(STALL_TIMEOUT),
            Self::DirectFirst => client.no_proxy().connect_timeout(DIRECT_CONNECT_TIMEOUT),
            Self::Proxy(_) => client.connect_timeout(STALL_TIMEOUT),
        }
    }

    /// Whether `status` may be the proxy's own refusal, and not an answer from the server.
    pub(super) fn may_have_refused(&self, status: StatusCode) -> bool {
        matches!(self, Self::Proxy(_)) && matches!(status.as_u16(), 403 | 407 | 500..=504)
    }

    /// Appends the proxy's address to the `cause` of a failure, if this route uses a proxy.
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

impl fmt::Display for HttpRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct | Self::DirectFirst => f.write_str("direct"),
            Self::Proxy(proxy) => write!(f, "proxy {proxy}"),
        }
    }
}

/// The proxy that reqwest will use for `url`, found with the same matcher that reqwest uses.
fn proxy_for(url: &Url) -> Option<Uri> {
    let server = url.origin().ascii_serialization().parse().ok()?;
    Some(Matcher::from_system().intercept(&server)?.uri().clone())
}

fn leads_to_private_network(url: &Url) -> bool {
    let addresses = url.socket_addrs(|| None).unwrap_or_default();
    !addresses.is_empty() && addresses.iter().all(|address| is_private(address.ip()))
}

/// Whether `address` is unreachable from the internet: private, link-local, loopback or shared.
fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(ip) => {
            // 100.64.0.0/10 is the shared address space, which VPNs and carrier-grade NATs use.
            let is_shared = matches!(ip.octets(), [100, 64..128, ..]);
            ip.is_private() || ip.is_link_local() || ip.is_loopback() || is_shared
        }
        IpAddr::V6(ip) => ip.is_unique_local() || ip.is_unicast_link_local() || ip.is_loopback(),
    }
}
