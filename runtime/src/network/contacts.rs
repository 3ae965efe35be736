//! The contacts of a link: the addresses of participants or relays to try first.

use crate::{interrupt::Interrupt, messenger::Messenger};
use madake_kit::{MAX_RELAYS, RELAY_PREFIX};
use madake_registry::Link;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use tracing::debug;

/// A link's contacts past this many are left out.
const MAX_CONTACTS: usize = 16;
/// How long the DNS may take for all of a link's contacts together.
const DNS_TIMEOUT: Duration = Duration::from_secs(6);
const INTERRUPT_POLL_INTERVAL: Duration = Duration::from_millis(50);

type DnsAnswer = std::io::Result<std::vec::IntoIter<SocketAddr>>;

/// A link's `via`, with each host name replaced by its addresses.
///
/// Addresses that the link may not lead to are left out, such as loopback for a link from another
/// machine. A contact that is no `HOST:PORT`, or is not resolved in time, stays as it is. A relay keeps
/// its name, and stays only if it is resolved and all its addresses are allowed.
pub(crate) fn resolve_contacts(
    link: &Link,
    messenger: &Messenger,
    interrupt: &Interrupt,
) -> Vec<String> {
    let has_only_relays = link.via.iter().all(|contact| contact.starts_with(RELAY_PREFIX));
    let limit = if has_only_relays { MAX_RELAYS } else { MAX_CONTACTS };
    let queries = Vec::from_iter(link.via.iter().take(limit).map(|contact| start_query(contact)));
    let deadline = Instant::now() + DNS_TIMEOUT;
    let is_allowed = |address: &SocketAddr| {
        let is_allowed = madake_registry::is_allowed_contact(link, address.ip());
        if !is_allowed {
            debug!(%address, "left out a contact: a link from elsewhere may not lead there");
        }
        is_allowed
    };
    let mut contacts = Vec::new();
    for (contact, query) in link.via.iter().zip(queries) {
        let is_relay = contact.starts_with(RELAY_PREFIX);
        match await_answer(&query, deadline, interrupt) {
            Some(Ok(mut addresses)) if is_relay => {
                if addresses.all(|address| is_allowed(&address)) {
                    contacts.push(contact.clone());
                }
            }
            Some(Ok(addresses)) => {
                contacts.extend(addresses.filter(is_allowed).map(|address| address.to_string()));
            }
            _ if contact.parse::<SocketAddr>().is_ok() => {}
            _ if is_relay => messenger.warn(format!(
                "the relay {contact} cannot be looked up, and is left out; check the link and the network"
            )),
            _ => {
                debug!(?contact, "a contact's name was not resolved");
                contacts.push(contact.clone());
            }
        }
    }
    contacts.truncate(limit);
    contacts
}

/// Resolves a contact on a thread of its own, since the system's resolver cannot be cancelled.
fn start_query(contact: &str) -> Receiver<DnsAnswer> {
    let (answer, query) = mpsc::channel();
    let name = address_of(contact).to_owned();
    // A thread that cannot start drops its sender, which counts as a failed query.
    let _ = std::thread::Builder::new().spawn(move || answer.send(name.to_socket_addrs()));
    query
}

fn await_answer(
    query: &Receiver<DnsAnswer>,
    deadline: Instant,
    interrupt: &Interrupt,
) -> Option<DnsAnswer> {
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        match query.recv_timeout(left.min(INTERRUPT_POLL_INTERVAL)) {
            Err(RecvTimeoutError::Timeout) if !left.is_zero() && !interrupt.is_pending() => {}
            answer => return answer.ok(),
        }
    }
}

fn address_of(contact: &str) -> &str {
    contact.strip_prefix(RELAY_PREFIX).unwrap_or(contact)
}

/// Whether a session uses a relay on another machine: one of a link's `contacts`, or one that the user
/// has `listed` in a setting.
pub(crate) fn has_remote_relay(contacts: &[String], listed: Option<&String>) -> bool {
    let named =
        contacts.iter().map(String::as_str).filter(|contact| contact.starts_with(RELAY_PREFIX));
    let mut relays = named.chain(listed.into_iter().flat_map(|list| list.split(',')));
    relays.any(|relay| {
        let address = address_of(relay.trim()).parse::<SocketAddr>();
        !address.is_ok_and(|address| address.ip().is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// None of the tests' contacts is a name, so nothing is asked of a name server.
    fn contacts(via: impl IntoIterator<Item = String>) -> Vec<String> {
        let link: Link = "https://example.org/a.bar".parse().unwrap();
        resolve_contacts(
            &Link { via: via.into_iter().collect(), ..link },
            &Messenger::new(std::sync::Arc::new(crate::frontend::Silent)),
            &Interrupt::default(),
        )
    }

    #[test]
    fn a_link_gives_16_contacts_or_64_relays() {
        let kept = |prefix: &str, count: u16| {
            contacts((1..=count).map(|port| format!("{prefix}192.0.2.1:{port}"))).len()
        };
        assert_eq!(
            [kept("", 16), kept("", 17), kept(RELAY_PREFIX, 64), kept(RELAY_PREFIX, 65)],
            [16, 16, 64, 64]
        );
    }

    #[test]
    fn a_relay_that_is_local_or_cannot_be_looked_up_is_left_out() {
        let via = ["tcp/127.0.0.1:7447", "tcp/no-port", "tcp/192.0.2.1:7447"];
        assert_eq!(contacts(via.map(String::from)), ["tcp/192.0.2.1:7447"]);
    }
}
