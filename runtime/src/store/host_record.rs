//! What only a host's home keeps of a session: its name, its key and its link.

use super::folder::SessionFolder;
use anyhow::{Context, Result, anyhow};
use madake_crypto::OwnerSecret;
use madake_files::{read_text, write_private_file};
use madake_registry::{Link, SessionKey};
use madake_signing::{Digest, Format};
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, SocketAddr};

const FORMAT: Format = Format::required(1);

/// The contents of `hosted.toml`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct HostRecord {
    format: u32,
    /// The session's name in this home.
    pub(crate) name: String,
    pub(crate) digest: Digest,
    /// The session's first key in hexadecimal, unless the session is public.
    key: Option<String>,
    /// The owner's secret in hexadecimal, unless the session is public.
    owner: Option<String>,
    /// The link's `transport`.
    pub(crate) transport: Option<String>,
    /// The digests of the absolute paths of the files that the session was made of.
    pub(crate) sources: Vec<Digest>,
    /// Whether the host chose `--lan`, or opened the session to the local network later.
    pub(crate) lan: bool,
    /// The host's `--port`, which a firewall may rely on.
    pub(crate) port: Option<u16>,
    /// The host's `--advertise`.
    pub(crate) advertise: Option<String>,
    /// The link that was last given out.
    pub(crate) link: Option<String>,
}

impl HostRecord {
    pub(crate) fn new(name: String, digest: Digest, key: Option<SessionKey>) -> Self {
        Self {
            format: FORMAT.number,
            name,
            digest,
            key: key.map(|key| hex::encode(key.0)),
            owner: None,
            transport: None,
            sources: Vec::new(),
            lan: false,
            port: None,
            advertise: None,
            link: None,
        }
    }

    /// None if the folder holds a guest's copy.
    pub(crate) fn read(folder: &SessionFolder) -> Result<Option<Self>> {
        let path = folder.host_record();
        let text = match read_text(&path) {
            Err(error) if error.is_missing() => return Ok(None),
            text => text?,
        };
        FORMAT.parse(&text).map(Some).with_context(|| format!("cannot read {}", path.display()))
    }

    pub(super) fn write(&self, folder: &SessionFolder) -> Result<()> {
        let text = toml::to_string(self)?;
        Ok(write_private_file(&folder.host_record(), text.as_bytes())?)
    }

    pub(crate) fn key(&self) -> Result<Option<SessionKey>> {
        self.key.as_deref().map(|text| self.decode(text).map(SessionKey)).transpose()
    }

    pub(crate) fn owner(&self) -> Result<Option<OwnerSecret>> {
        self.owner.as_deref().map(|text| self.decode(text).map(OwnerSecret)).transpose()
    }

    pub(crate) fn set_owner(&mut self, secret: Option<[u8; 32]>) {
        self.owner = secret.map(hex::encode);
    }

    fn decode(&self, text: &str) -> Result<[u8; 32]> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes).map_err(|_| {
            anyhow!("the key of {} is damaged; open the session by its link", self.name)
        })?;
        Ok(bytes)
    }

    pub(crate) fn link(&self) -> Option<Link> {
        self.link.as_ref()?.parse().ok()
    }

    /// The IP address of the participant who made a link, unless the link has a name for it.
    pub(crate) fn address_of(link: &Link) -> Option<IpAddr> {
        if link.is_relayed {
            return Some(link.via.first()?.parse::<SocketAddr>().ok()?.ip());
        }
        match link.url.host()? {
            url::Host::Ipv4(ip) => Some(ip.into()),
            url::Host::Ipv6(ip) => Some(ip.into()),
            url::Host::Domain(_) => None,
        }
    }

    /// Records a link that has been given out. A link for this machine alone does not replace one
    /// that reaches others, so that a day without a network does not cost the session its link.
    pub(super) fn note_link(&mut self, link: &Link) {
        let is_local = |link: &Link| {
            !link.is_relayed && Self::address_of(link).is_some_and(|ip| ip.is_loopback())
        };
        if !is_local(link) || self.link().is_none_or(|old| is_local(&old)) {
            self.link = Some(link.to_string());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_registry::TransportName;

    fn sample(link: &str) -> String {
        let mut record = HostRecord::new("jaw".into(), Digest([1; 32]), Some(SessionKey([2; 32])));
        record.set_owner(Some([3; 32]));
        record.transport = Some("mesh".into());
        record.sources = vec![Digest([4; 32])];
        record.port = Some(4000);
        record.advertise = Some("example.org".into());
        record.link = Some(link.into());
        toml::to_string(&record).unwrap()
    }

    #[test]
    fn a_damaged_record_is_refused_or_can_be_used_and_written_again() {
        let samples = [
            sample("http://192.0.2.1:4000/a.bar#via=192.0.2.1:4001"),
            sample("https://example.org/session/a.bar#relay=1&via=192.0.2.1:4000"),
        ];
        let local: Link = "http://127.0.0.1:4000/a.bar".parse().unwrap();
        madake_fuzz::text(&samples, 300, |text| {
            let Ok(mut record) = FORMAT.parse::<HostRecord>(text) else { return false };
            record.note_link(&local);
            let address = HostRecord::address_of(&record.link().unwrap());
            let written = toml::to_string(&record).unwrap();
            assert!(FORMAT.parse::<HostRecord>(&written).unwrap() == record);
            let transport = record.transport.as_deref().map(str::parse::<TransportName>);
            address.is_some()
                && transport.transpose().is_ok()
                && record.key().is_ok()
                && record.owner().is_ok()
        });
    }
}
