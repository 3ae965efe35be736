//! Makes up for how OpenRTI handles the end of its server.
//!
//! Its library reports a lost connection only after a socket error. When the server closes the connection, the
//! library goes on as a server of its own, and gives that to whoever connects with the same designator again.

use std::io::{ErrorKind, Read};
use std::net::TcpStream;
use url::Url;

const DEFAULT_PORT: u16 = 14321;

/// The designator as a URL that differs for each `attempt`. None unless the RTI is OpenRTI, and `designator`
/// leads to its server over TCP.
pub(crate) fn server_url(rti_name: &str, designator: &str, attempt: u64) -> Option<Url> {
    let (scheme, address) = designator.split_once("://").unwrap_or(("rti", designator));
    if rti_name != "OpenRTI" || scheme != "rti" {
        return None;
    }
    let host = if address.is_empty() || address.starts_with([':', '/']) { "localhost" } else { "" };
    let mut url = Url::parse(&format!("rti://{host}{address}")).ok()?;
    if url.path().is_empty() {
        url.set_path("/");
    }
    url.set_fragment(Some(&attempt.to_string()));
    Some(url)
}

/// A silent connection of our own to the server, which closes when that ends.
pub(crate) struct ServerWatch(TcpStream);

impl ServerWatch {
    pub(crate) fn open(server: &Url) -> std::io::Result<Self> {
        let stream = TcpStream::connect(&server.socket_addrs(|| Some(DEFAULT_PORT))?[..])?;
        stream.set_nonblocking(true)?;
        Ok(Self(stream))
    }

    pub(crate) fn has_closed(&mut self) -> bool {
        match self.0.read(&mut [0; 256]) {
            Ok(length) => length == 0,
            Err(error) => !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::TcpListener;

    #[test]
    fn only_a_designator_of_openrtis_server_is_changed() {
        let url = |rti, designator| server_url(rti, designator, 7).map(String::from);
        assert_eq!([url("pRTI", "host"), url("OpenRTI", "pipe://name")], [None, None]);
        assert_eq!(url("OpenRTI", "").unwrap(), "rti://localhost/#7");
        assert_eq!(url("OpenRTI", "rti://10.0.0.5:1516").unwrap(), "rti://10.0.0.5:1516/#7");
    }

    #[test]
    fn a_damaged_designator_is_left_alone_or_differs_for_each_attempt() {
        let samples = ["rti://rti.invalid:1516/drill?a=b#c", "[::1]:1516", ":1516", ""];
        madake_fuzz::text(&samples, 2000, |designator| {
            let Some(url) = server_url("OpenRTI", designator, 7) else { return false };
            assert_eq!((url.scheme(), url.fragment()), ("rti", Some("7")));
            true
        });
    }

    #[test]
    fn the_watch_sees_the_server_close() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = server_url("OpenRTI", &server.local_addr().unwrap().to_string(), 0).unwrap();
        let mut watch = ServerWatch::open(&url).unwrap();
        assert!(!watch.has_closed());
        drop(server.accept());
        watch.0.set_nonblocking(false).unwrap();
        assert!(watch.has_closed());
    }
}
