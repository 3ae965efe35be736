use std::{fmt, str::FromStr};

const USUAL_PORT: u16 = 7447;
const MAX_RELAYS: usize = 64;

/// Where a relay is: `tcp/HOST:PORT`. Zenoh's own would also let a link configure the connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Locator(String);

impl Locator {
    /// Those in a list with commas.
    pub(super) fn list(text: &str) -> Result<Vec<Self>, String> {
        let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
        let all: Vec<_> = parts.map(str::parse).collect::<Result<_, _>>()?;
        if all.len() > MAX_RELAYS {
            Err(format!("give at most {MAX_RELAYS} relays"))
        } else {
            Ok(all)
        }
    }
}

impl FromStr for Locator {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = text.strip_prefix("tcp/").unwrap_or(text);
        let split = address.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
        let (host, port) =
            split.map_or((address, Ok(USUAL_PORT)), |(host, port)| (host, port.parse()));
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || ".-_:[]".contains(letter);
        let is_host = (1..256).contains(&host.len())
            && host.chars().all(is_plain)
            && host.contains(':') == host.starts_with('[');
        match port {
            Ok(port) if is_host => Ok(Self(format!("tcp/{host}:{port}"))),
            _ => Err(format!("a relay cannot be at {text:?}; write tcp/HOST:PORT")),
        }
    }
}

impl fmt::Display for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
