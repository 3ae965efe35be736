//! A relay's web port, and certificates for it.

use super::{User, participant::Participant, web};
use madake_registry::Link;
use serde_json::json;

const NEW_KEY: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

pub(crate) struct WebRelay {
    pub(crate) process: Participant,
    /// It ends in a slash.
    pub(crate) url: String,
}

impl WebRelay {
    /// The value of one of the metrics of a relay that serves plain HTTP.
    pub(crate) fn metric(&self, name: &str) -> u64 {
        let page = String::from_utf8(web::get(&format!("{}metrics", self.url), "*/*")).unwrap();
        let value =
            page.lines().find_map(|line| line.strip_prefix(&format!("madake_relay_{name} ")));
        value.unwrap().parse().unwrap()
    }
}

impl User {
    /// Starts `madake relay` with `options` that give it a web port, and returns once it listens.
    pub(crate) fn start_web_relay(&self, options: &[&str]) -> WebRelay {
        let mut process = Participant::piped(self.command(&["relay", "--json"]).args(options));
        let url =
            process.expect(json!({ "event": "listening" }))["urls"][0].as_str().unwrap().into();
        WebRelay { process, url }
    }

    /// Writes `site.crt` and `site.key` for a subject such as `DNS:localhost`, valid for 30 days from
    /// `days_ago`. Their authority is `ca.crt`, which is made the first time.
    pub(crate) fn make_certificate(&self, subject: &str, days_ago: u32) {
        let at = |days: u32| {
            format!("LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketime.so.1) FAKETIME=-{days}d")
        };
        self.shell(&format!(
            "[ -e ca.crt ] || {} {NEW_KEY} -days 999 -subj /CN=Hospital -keyout ca.key -out ca.crt
            {} {NEW_KEY} -days 30 -subj /CN=site -keyout site.key -out site.crt -CA ca.crt -CAkey ca.key \
            -addext subjectAltName={subject} -addext basicConstraints=CA:false",
            at(100),
            at(days_ago)
        ));
    }
}

/// The URL of a relayed session's folder, and the key that admits to it.
pub(crate) fn admission_of(link: &str) -> (url::Url, [u8; 32]) {
    let link: Link = link.parse().unwrap();
    let secret =
        madake_crypto::SessionSecret::new(&link.digest.unwrap().0, link.key.map(|key| key.0));
    (link.url.join(".").unwrap(), madake_gateway::admission_key(&secret.transport_key()))
}
