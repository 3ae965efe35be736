//! Stores HTTP logins by server. A login is stripped from its URL on input and added back only to
//! requests to the same origin, so no URL that is stored, shown or shared contains a password.

use crate::{Link, Login};
use madake_signing::Manifest;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use url::{Origin, Url};

/// The known logins, by origin (scheme, host and port). Clones share the logins.
#[derive(Clone, Default)]
pub struct Credentials(Arc<Mutex<HashMap<Origin, Login>>>);

impl Credentials {
    /// Remembers the login of a link, if it has one.
    pub fn remember(&self, link: &Link) {
        if let Some(login) = &link.login {
            self.logins().insert(link.url.origin(), login.clone());
        }
    }

    /// Remembers the login of `url`, if it has one, and returns the URL without it.
    pub fn take(&self, url: &Url) -> Url {
        let mut bare = url.clone();
        if let Some(login) = Login::take_from(&mut bare) {
            self.logins().insert(bare.origin(), login);
        }
        bare
    }

    /// Strips and remembers the login of every URL in a manifest. Returns whether any URL had one.
    pub fn take_all(&self, manifest: &mut Manifest) -> bool {
        let Manifest { dependencies, pins, objects, .. } = manifest;
        let mut sources = Vec::from_iter(dependencies.values_mut());
        let mut pins = Vec::from_iter(pins.values_mut());
        for object in objects {
            sources.extend(&mut object.from);
            pins.extend(object.pins.values_mut());
        }
        let sources = sources
            .into_iter()
            .flat_map(|source| source.url.iter_mut().chain(&mut source.registry));
        let mut had_login = false;
        for text in sources.chain(pins.into_iter().map(|pin| &mut pin.url)) {
            if let Some(bare) = self.take_from_text(text) {
                *text = bare;
                had_login = true;
            }
        }
        had_login
    }

    /// If `text` is a URL with a login, remembers the login and returns the URL without it.
    fn take_from_text(&self, text: &str) -> Option<String> {
        if text.starts_with("//") {
            let bare = self.take_from_text(&format!("https:{text}"))?;
            return bare.strip_prefix("https:").map(String::from);
        }
        let url = Url::parse(text).ok()?;
        Some(self.take(&url)).filter(|bare| *bare != url).map(String::from)
    }

    /// Whether requests for `url` carry a login.
    pub fn has_login_for(&self, url: &Url) -> bool {
        self.logins().contains_key(&url.origin())
    }

    /// Returns `url` with the login for its origin added, if one is known.
    pub fn add_to(&self, url: &Url) -> Url {
        let mut whole = url.clone();
        if let Some(login) = self.logins().get(&url.origin()) {
            login.add_to(&mut whole);
        }
        whole
    }

    fn logins(&self) -> MutexGuard<'_, HashMap<Origin, Login>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Strips the login from a URL, so that it may be shown or shared. Other text is returned
/// unchanged.
pub fn without_login(text: &str) -> String {
    Credentials::default().take_from_text(text).unwrap_or_else(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_back_only_to_its_own_scheme_host_and_port() {
        let credentials = Credentials::default();
        let bare = credentials.take(&"https://ada:p%40ss@a.example/x.bar".parse().unwrap());
        assert_eq!(bare.as_str(), "https://a.example/x.bar");
        let sent = |url: &str| String::from(credentials.add_to(&url.parse().unwrap()));
        assert_eq!(sent("https://a.example/y.bar"), "https://ada:p%40ss@a.example/y.bar");
        for other in ["http://a.example/", "https://a.example:444/", "https://b.a.example/"] {
            assert_eq!(sent(other), other);
        }
    }

    #[test]
    fn only_a_login_is_taken_out_of_a_text() {
        let texts =
            ["http://token@a.example/x", "//a:b@a.example/x", "../a@b.bar", "HTTP://a.example"];
        assert_eq!(
            texts.map(without_login),
            ["http://a.example/x", "//a.example/x", "../a@b.bar", "HTTP://a.example"]
        );
    }
}
