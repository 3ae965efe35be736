//! The gateways that the page knows of, which it tries in turn.

use crate::dom;
use madake_bundle::{Link, participant_path};
use madake_contents::with_role;
use madake_crypto::SessionSecret;
use madake_gateway::{PATH, admission_key, relay_folder};
use madake_module::Result;
use madake_signing::Digest;
use madake_world::{PeerId, roles::Keyring};
use std::collections::BTreeMap;
use std::net::IpAddr;
use url::{Host, Url};

pub(crate) struct GatewayList {
    page_link: Link,
    session: Digest,
    /// The session's link at the server of the latest gateway that has admitted the page.
    pub(crate) live_link: Link,
    /// The gateway of the page's own server, and then those of the link's contacts.
    of_link: Vec<Url>,
    /// The gateways that participants have offered.
    pub(crate) offered: BTreeMap<PeerId, Url>,
    last_tried: Option<Url>,
    /// The session's relay. It is tried first, since no gateway reaches everybody.
    relay: Option<Url>,
    /// Whether the page must leave its gateway for the relay.
    pub(crate) must_move: bool,
}

/// Whether a URL leads to this device itself, or only to its own cable.
fn is_local(url: &Url) -> bool {
    let ip = match url.host() {
        Some(Host::Ipv4(ip)) => IpAddr::V4(ip),
        Some(Host::Ipv6(ip)) => ip.to_canonical(),
        _ => {
            return url
                .domain()
                .is_none_or(|name| name.trim_end_matches('.').ends_with("localhost"));
        }
    };
    ip.is_loopback()
        || ip.is_unspecified()
        || match ip {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        }
}

/// The URL of the WebSocket in the folder of an `http` or `https` URL.
fn socket_beside(url: &Url) -> Option<Url> {
    Url::parse(&url.join(&format!(".{PATH}")).ok()?.as_str().replacen("http", "ws", 1)).ok()
}

impl GatewayList {
    pub(crate) fn new(link: &Link, session: Digest) -> Self {
        let mut list = Self {
            page_link: link.clone(),
            session,
            live_link: link.clone(),
            of_link: Vec::new(),
            offered: BTreeMap::new(),
            last_tried: None,
            relay: None,
            must_move: false,
        };
        // The path is relative, since a proxy may serve the page below a prefix.
        let own = socket_beside(&link.url);
        list.relay = own.clone().filter(|_| link.is_relayed);
        let of_contacts = link.via.iter().filter_map(|contact| list.gateway_at(contact));
        list.of_link = own.into_iter().chain(of_contacts).collect();
        list
    }

    /// The URL of the gateway at `HOST:PORT`, if `authority` is no more than that. Only the link of a
    /// local page may lead to a local gateway.
    pub(crate) fn gateway_at(&self, authority: &str) -> Option<Url> {
        let url = Url::parse(&format!("ws://{authority}{PATH}")).ok()?;
        let is_plain = !authority.contains(['@', '/', '\\', '?', '#']);
        (is_plain && (!is_local(&url) || is_local(&self.page_link.url))).then_some(url)
    }

    fn has_relay(&self) -> bool {
        self.relay.is_some()
    }

    /// Moves to the relay that a participant has named, unless the page has one.
    pub(crate) fn follow(&mut self, relay: &str) {
        let Some(keys) = self.page_link.key_chain().filter(|_| !self.has_relay()) else { return };
        let admission_key =
            admission_key(&SessionSecret::new(&self.session.0, Some(keys.first())).transport_key());
        let folder = relay
            .parse::<Link>()
            .ok()
            .and_then(|relay| relay.url.join(&format!("{}/", relay_folder(&admission_key))).ok());
        self.relay = folder
            .filter(|url| !is_local(url) || is_local(&self.page_link.url))
            .and_then(|url| socket_beside(&url));
        self.must_move = self.has_relay();
        self.last_tried = None;
    }

    /// Puts new keys in the page's address, and in the link by which it rejoins.
    pub(crate) fn renew_links(&mut self, keyring: &Keyring) -> Result<()> {
        self.page_link = with_role(self.page_link.clone(), Some(keyring), None)?;
        self.live_link = with_role(self.live_link.clone(), Some(keyring), None)?;
        dom::set_address(&self.page_link.to_string());
        dom::set_for_rejoining("link", &self.live_link.to_string());
        Ok(())
    }

    /// Notes that the gateway that was tried last has admitted the page.
    pub(crate) fn note_admission(&mut self) {
        self.live_link = self.page_link.clone();
        if let Some(gateway) = self
            .last_tried
            .as_ref()
            .filter(|url| Some(*url) != self.of_link.first() && Some(*url) != self.relay.as_ref())
            && let Ok(url) =
                format!("http://{}{}", gateway.authority(), participant_path(self.session)).parse()
        {
            self.live_link.url = url;
            self.live_link.via.insert(0, gateway.authority().into());
        }
        dom::set_for_rejoining("link", &self.live_link.to_string());
    }

    /// Each gateway once. Those that were offered come before the link's contacts, which may be old.
    pub(crate) fn all(&self) -> Vec<&Url> {
        let mut all = Vec::from_iter(&self.relay);
        if self.page_link.is_relayed {
            return all;
        }
        let of_link = self.of_link.iter();
        for url in of_link.clone().take(1).chain(self.offered.values()).chain(of_link) {
            if !all.contains(&url) {
                all.push(url);
            }
        }
        all
    }

    /// The gateway after the one that was tried last.
    pub(crate) fn next(&mut self) -> Option<Url> {
        let all = self.all();
        let last = all.iter().position(|url| Some(*url) == self.last_tried.as_ref());
        let next = all.get(last.map_or(0, |index| (index + 1) % all.len())).copied().cloned();
        self.last_tried.clone_from(&next);
        next
    }
}
