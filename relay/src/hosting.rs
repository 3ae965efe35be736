//! How a host puts a session on a relay, and what the relay reads of that.

use anyhow::{Context, Result, anyhow, ensure};
use axum::http::HeaderMap;
use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use madake_gateway::relay_folder;
use madake_registry::{Link, participant_path, put};
use madake_signing::{Digest, PublicKey, Signature, SigningKey};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use url::Url;

const ADMISSION_HEADER: &str = "madake-admission";
const SIGNATURE_HEADER: &str = "madake-signature";
const GENERATION_HEADER: &str = "madake-generation";

/// The relay's answer to a request to host.
#[derive(Serialize, Deserialize)]
pub(crate) struct Registration {
    /// The names of the session's bundles that the relay has.
    pub(crate) bundles: Vec<String>,
    /// How many more bytes it takes.
    pub(crate) free_bytes: u64,
}

/// Reads a relay's address as a user types it. Without a scheme it is `https`.
pub fn parse_relay_url(text: &str) -> Result<Url> {
    let text = text.trim();
    let scheme = if text.contains("://") { "" } else { "https://" };
    let link = format!("{scheme}{}/", text.trim_end_matches('/')).parse::<Link>().ok();
    let is_plain =
        |link: &Link| link.login.is_none() && link.url.query().is_none() && !text.contains('#');
    Ok(link
        .filter(is_plain)
        .context("that is no relay's address; give one such as https://relay.example.org")?
        .url)
}

/// A host's signed request to have a relay carry a session.
pub struct HostingRequest {
    folder: Url,
    headers: [(&'static str, String); 3],
    bundles: Vec<(Digest, PathBuf)>,
}

impl HostingRequest {
    /// `bundles` are the sealed files that a newcomer needs before it can ask any participant, and
    /// `generation` is that of the key which seals them.
    pub fn new(
        relay: &Url,
        admission_key: &[u8; 32],
        generation: u32,
        signer: &SigningKey,
        bundles: Vec<(Digest, PathBuf)>,
    ) -> Result<Self> {
        let signature = signer.sign_hosting(admission_key)?;
        Ok(Self {
            folder: relay.join(&format!("{}/", relay_folder(admission_key)))?,
            headers: [
                (ADMISSION_HEADER, hex::encode(admission_key)),
                (SIGNATURE_HEADER, BASE64.encode(signature.0)),
                (GENERATION_HEADER, generation.to_string()),
            ],
            bundles,
        })
    }

    /// The URL of the session's folder at the relay.
    pub fn folder(&self) -> &Url {
        &self.folder
    }

    /// Registers the session, and uploads the bundles that the relay lacks. It blocks.
    pub fn upload(&self) -> Result<()> {
        let answer = put(&self.folder, &self.headers, None).map_err(|why| anyhow!(why))?;
        let Registration { bundles, free_bytes } = serde_json::from_str(&answer)
            .ok()
            .context("it is no Madake relay; check its address")?;
        let mut missing = Vec::new();
        let mut bytes = 0;
        for (digest, file) in &self.bundles {
            let name = participant_path(*digest)[1..].to_owned();
            if !bundles.contains(&name) {
                bytes += file
                    .metadata()
                    .with_context(|| format!("cannot read {}", file.display()))?
                    .len();
                missing.push((name, file));
            }
        }
        let megabytes = |bytes: u64| bytes as f64 / 1e6;
        ensure!(
            bytes <= free_bytes,
            "the session has {:.1} MB, and the relay takes {:.1} MB; ask its administrator to raise --max-storage",
            megabytes(bytes),
            megabytes(free_bytes)
        );
        for (name, file) in missing {
            put(&self.folder.join(&name)?, &self.headers, Some(file))
                .map_err(|why| anyhow!(why))?;
        }
        Ok(())
    }
}

/// The admission key in a request for the session in `folder`, and who has signed it.
pub(crate) fn read_request(folder: &str, headers: &HeaderMap) -> Option<([u8; 32], PublicKey)> {
    let admission_key = hex::decode(headers.get(ADMISSION_HEADER)?).ok()?.try_into().ok()?;
    let signature = Signature(BASE64.decode(headers.get(SIGNATURE_HEADER)?).ok()?);
    (relay_folder(&admission_key) == folder).then_some(())?;
    Some((admission_key, signature.signer_of_hosting(&admission_key)?))
}

/// The generation of the key that seals a request's bundles.
pub(crate) fn read_generation(headers: &HeaderMap) -> Option<u32> {
    headers.get(GENERATION_HEADER)?.to_str().ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use axum::http::HeaderValue;

    #[test]
    fn a_relays_address_may_lack_its_scheme_and_its_last_slash() {
        let parse = |text| parse_relay_url(text).ok().map(String::from);
        assert_eq!(parse(" relay.example.org\n").unwrap(), "https://relay.example.org/");
        assert_eq!(parse("http://[::1]:80/madake/").unwrap(), "http://[::1]/madake/");
        for text in ["", "ftp://a", "https://me:secret@a", "https://a/b.bar#key=1", "a b"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_signature_holds_only_for_its_own_session() {
        let signer = SigningKey::generate().unwrap();
        let [one, other] = [1, 2].map(|nth| {
            HostingRequest::new(&parse_relay_url("a").unwrap(), &[nth; 32], 0, &signer, Vec::new())
                .unwrap()
                .headers
        });
        let read = |nth, headers: [&(&'static str, String); 2]| {
            let headers =
                headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            read_request(&relay_folder(&[nth; 32]), &HeaderMap::from_iter(headers))
        };
        assert_eq!(read(1, [&one[0], &one[1]]), Some(([1; 32], signer.public())));
        assert_eq!(read(2, [&one[0], &one[1]]), None);
        assert_eq!(read(2, [&other[0], &one[1]]), None);
    }

    #[test]
    fn a_damaged_address_is_refused_or_is_a_folder_with_no_login() {
        let samples = ["relay.example.org", "http://[::1]:8080/madake/"];
        madake_fuzz::text(&samples, 1000, |text| {
            let Ok(relay) = parse_relay_url(text) else { return false };
            assert!(matches!(relay.scheme(), "http" | "https") && relay.path().ends_with('/'));
            assert!(relay.username().is_empty() && relay.password().is_none());
            assert_eq!(relay.join("session/").unwrap().origin(), relay.origin());
            true
        });
    }

    #[test]
    fn a_damaged_request_is_refused_or_has_the_same_session_and_host() {
        let signer = SigningKey::generate().unwrap();
        let relay = parse_relay_url("relay.example.org").unwrap();
        let request = HostingRequest::new(&relay, &[1; 32], 7, &signer, Vec::new()).unwrap();
        let values = request.headers.map(|(_, value)| value).join("\n");
        let folder = relay_folder(&[1; 32]);
        madake_fuzz::text(&[values], 200, |text| {
            let names = [ADMISSION_HEADER, SIGNATURE_HEADER, GENERATION_HEADER];
            let mut headers = HeaderMap::new();
            for (name, line) in names.into_iter().zip(text.lines()) {
                let Ok(value) = HeaderValue::from_bytes(line.as_bytes()) else { return false };
                headers.insert(name, value);
            }
            let Some((admission_key, host)) = read_request(&folder, &headers) else { return false };
            assert_eq!(admission_key, [1_u8; 32]);
            assert_eq!(host, signer.public());
            read_generation(&headers).is_some()
        });
    }
}
