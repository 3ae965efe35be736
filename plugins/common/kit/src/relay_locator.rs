//! Parses and validates the addresses of relays.

use std::{fmt, str::FromStr};

/// The prefix of every relay's address.
pub const RELAY_PREFIX: &str = "tcp/";
/// The most relays that one session may have.
pub const MAX_RELAYS: usize = 64;
/// Zenoh's standard port, used where an address names none.
const DEFAULT_PORT: u16 = 7447;

/// A relay's address, `tcp/HOST:PORT`. Zenoh's own locator syntax is wider, and would let an
/// invitation link configure the connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RelayLocator(String);

impl RelayLocator {
    /// Parses a user's comma-separated list of relays.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
        let all: Vec<_> = parts.map(str::parse).collect::<Result<_, _>>()?;
        if all.len() > MAX_RELAYS {
            Err(format!("give at most {MAX_RELAYS} relays"))
        } else {
            Ok(all)
        }
    }

    /// The valid relays among an invitation link's contacts, up to `MAX_RELAYS`.
    pub fn from_contacts<'a>(contacts: impl Iterator<Item = &'a str>) -> Vec<Self> {
        let named = contacts.filter(|contact| contact.starts_with(RELAY_PREFIX));
        named.filter_map(|contact| contact.parse().ok()).take(MAX_RELAYS).collect()
    }
}

impl FromStr for RelayLocator {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = text.strip_prefix(RELAY_PREFIX).unwrap_or(text);
        let split = address.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
        let (host, port) =
            split.map_or((address, Ok(DEFAULT_PORT)), |(host, port)| (host, port.parse()));
        let is_host_char =
            |letter: char| letter.is_ascii_alphanumeric() || ".-_:[]".contains(letter);
        let is_valid_host = (1..256).contains(&host.len())
            && host.chars().all(is_host_char)
            && host.contains(':') == host.starts_with('[');
        match port {
            Ok(port) if is_valid_host => Ok(Self(format!("{RELAY_PREFIX}{host}:{port}"))),
            _ => Err(format!("a relay cannot be at {text:?}; write tcp/HOST:PORT")),
        }
    }
}

impl fmt::Display for RelayLocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_relays_are_an_error_in_a_setting_and_truncated_in_a_link() {
        let relays = Vec::from_iter((0..65).map(|port| format!("tcp/relay.invalid:{port}")));
        assert_eq!(RelayLocator::parse_list(&relays[..64].join(",")).unwrap().len(), 64);
        assert!(RelayLocator::parse_list(&relays.join(",")).unwrap_err().contains("at most 64"));
        assert_eq!(RelayLocator::from_contacts(relays.iter().map(String::as_str)).len(), 64);
    }

    #[test]
    fn no_damaged_locator_configures_a_connection() {
        let samples = ["tcp/relay.invalid:7447", "192.0.2.1, tcp/[2001:db8::1]:9", "[2001:db8::1]"];
        madake_fuzz::text(&samples, 30_000, |text| {
            let Ok(relays) = RelayLocator::parse_list(text) else { return false };
            for relay in relays {
                assert!(!relay.0["tcp/".len()..].contains(['/', '?', '#', '=', ';']));
                assert_eq!(relay.to_string().parse::<RelayLocator>(), Ok(relay));
            }
            true
        });
    }
}
