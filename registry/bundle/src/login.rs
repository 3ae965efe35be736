//! The user name and password of an HTTP URL, kept apart from the URL.

use url::Url;

/// A user name and password for HTTP basic authentication, percent-encoded. It has no `Display` or
/// `Debug`, so it cannot be logged.
#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    user: String,
    password: Option<String>,
}

impl Login {
    /// Removes the login from `url` and returns it, if there is one.
    pub fn take_from(url: &mut Url) -> Option<Self> {
        let login = Self { user: url.username().into(), password: url.password().map(Into::into) };
        if login.user.is_empty() && login.password.is_none() {
            return None;
        }
        url.set_password(None).and_then(|()| url.set_username("")).ok().map(|()| login)
    }

    /// Puts this login into `url`.
    pub(crate) fn add_to(&self, url: &mut Url) {
        // These setters fail only for a URL with no host, which is left as it is.
        let _ = url.set_username(&self.user);
        let _ = url.set_password(self.password.as_deref());
    }
}
