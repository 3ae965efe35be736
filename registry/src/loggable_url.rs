//! Prints a URL in a log without its secrets.

use std::fmt;
use url::{Position, Url};

/// Displays a URL's scheme, host, port and path. It leaves out the login, the query, which often has
/// a token, and the fragment, which may have a session's key.
pub(crate) struct LoggableUrl<'a>(pub(crate) &'a Url);

impl fmt::Display for LoggableUrl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.0.scheme(), &self.0[Position::BeforeHost..Position::AfterPath])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_logged_url_has_no_login_query_or_fragment() {
        let logged = |text: &str| LoggableUrl(&text.parse().unwrap()).to_string();
        let secret = "https://ada:password@a.example:444/x.bar?token=t#key=k";
        assert_eq!(logged(secret), "https://a.example:444/x.bar");
        assert_eq!(logged("file:///x.bar#key=k"), "file:///x.bar");
    }
}
