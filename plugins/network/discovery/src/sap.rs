//! Encoding and parsing of announcements: a SAP packet (RFC 2974) that holds an SDP description
//! (RFC 8866).

use madake_world::discovery::PublicSession;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{Ipv4Addr, SocketAddr};

/// The first byte of a SAP announcement: version 1, an IPv4 source, neither encrypted nor
/// compressed.
const ANNOUNCEMENT: u8 = 0b0010_0000;
/// The first byte of a SAP deletion: an announcement's, with the message type bit set.
const DELETION: u8 = 0b0010_0100;
const PAYLOAD_TYPE: &str = "application/sdp\0";
/// The start of the SDP origin line. The user name is fixed, since any participant may announce.
const ORIGIN: &str = "o=madake ";
/// The SDP session name of a private session.
const NAMELESS: &str = "-";
/// A longer announcement is neither sent nor read. The longest names and address take a third of
/// this.
pub(crate) const MAX_PACKET_BYTES: usize = 4096;

/// The SDP session id, which tells one session from the others and reveals nothing about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SessionId(u64);

impl SessionId {
    /// The top 63 bits of the session's environment id. Some SDP parsers require an id below 2^63.
    pub(crate) fn of(environment: [u8; 16]) -> Self {
        Self((u128::from_be_bytes(environment) >> 65) as u64)
    }
}

/// The contents of our session's announcement.
pub(crate) struct Announcement {
    pub(crate) id: SessionId,
    pub(crate) source: Ipv4Addr,
    /// The first of the session's consecutive multicast groups, and their number.
    pub(crate) groups: Option<(SocketAddr, usize)>,
    /// The name and link, if the session is public.
    pub(crate) public: Option<PublicSession>,
}

impl Announcement {
    pub(crate) fn packet(&self) -> Vec<u8> {
        self.wrap(ANNOUNCEMENT, &self.description())
    }

    /// The packet that withdraws the session. RFC 2974 asks for the `o=` line alone.
    pub(crate) fn deletion(&self) -> Vec<u8> {
        self.wrap(DELETION, &self.origin())
    }

    fn origin(&self) -> String {
        format!("{ORIGIN}{} 1 IN IP4 madake.invalid\r\n", self.id.0)
    }

    fn description(&self) -> String {
        let about = match &self.public {
            Some(PublicSession { name, link }) => format!("s={name}\r\nu={link}"),
            None => format!("s={NAMELESS}"),
        };
        let (address, port) = match self.groups {
            Some((first, count)) => (format!("{}/1/{count}", first.ip()), first.port()),
            None => (self.source.to_string(), 0),
        };
        let media = format!("m=application {port} udp madake\r\nc=IN IP4 {address}");
        format!("v=0\r\n{}{about}\r\nt=0 0\r\n{media}\r\n", self.origin())
    }

    /// Puts a SAP header before `payload`.
    fn wrap(&self, flags: u8, payload: &str) -> Vec<u8> {
        let mut hasher = DefaultHasher::new();
        self.description().hash(&mut hasher);
        let message_id = (hasher.finish() as u16).max(1).to_be_bytes();
        [
            &[flags, 0][..],
            &message_id,
            &self.source.octets(),
            PAYLOAD_TYPE.as_bytes(),
            payload.as_bytes(),
        ]
        .concat()
    }
}

/// A received SAP packet about a Madake session.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum SapMessage {
    /// The session exists. Its name and link are given if it is public.
    Announced(SessionId, Option<PublicSession>),
    Deleted(SessionId),
}

/// Parses a SAP packet, and returns `None` for another program's. A link counts only if it leads to
/// `sender`, so that an announcement cannot direct anyone to a third party.
pub(crate) fn parse(sender: SocketAddr, packet: &[u8]) -> Option<SapMessage> {
    if packet.len() > MAX_PACKET_BYTES {
        return None;
    }
    let (&[flags, authentication_words, ..], rest) = packet.split_first_chunk::<8>()?;
    let payload = str::from_utf8(rest.get(usize::from(authentication_words) * 4..)?).ok()?;
    let field = |start: &str| {
        payload.trim_start_matches(PAYLOAD_TYPE).lines().find_map(|line| line.strip_prefix(start))
    };
    let id = SessionId(field(ORIGIN)?.split(' ').next()?.parse().ok()?);
    let plain =
        |start| field(start).filter(|text| text.bytes().all(|byte| byte.is_ascii_graphic()));
    let leads_to_sender = |link: &&str| {
        url::Url::parse(link).is_ok_and(|url| {
            url.scheme() == "http" && url.host_str() == Some(&sender.ip().to_string())
        })
    };
    let public = plain("s=").zip(plain("u=").filter(leads_to_sender));
    match flags {
        ANNOUNCEMENT => Some(SapMessage::Announced(
            id,
            public.map(|(name, link)| PublicSession { name: name.into(), link: link.into() }),
        )),
        DELETION => Some(SapMessage::Deleted(id)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: SessionId = SessionId(42);

    fn announcement(name: &str, link: &str) -> Announcement {
        let public = Some(PublicSession { name: name.into(), link: link.into() });
        Announcement { id: ID, source: [192, 0, 2, 1].into(), groups: None, public }
    }

    fn parse_test_packet(packet: &[u8]) -> Option<SapMessage> {
        parse(([192, 0, 2, 1], 4000).into(), packet)
    }

    #[test]
    fn an_announcement_and_its_deletion_read_back() {
        let ours = announcement("ada/jaw", "http://192.0.2.1:80/a.bar#digest=0");
        assert_eq!(
            parse_test_packet(&ours.packet()),
            Some(SapMessage::Announced(ID, ours.public.clone()))
        );
        assert_eq!(parse_test_packet(&ours.deletion()), Some(SapMessage::Deleted(ID)));
    }

    #[test]
    fn a_link_to_somewhere_else_or_a_name_that_is_no_plain_text_is_not_listed() {
        let here = "http://192.0.2.1/a.bar";
        for (name, link) in [
            ("a/b", "http://127.0.0.1/a.bar"),
            ("a/b", "ftp://192.0.2.1/a.bar"),
            ("a/\u{1b}[2J", here),
        ] {
            assert_eq!(
                parse_test_packet(&announcement(name, link).packet()),
                Some(SapMessage::Announced(ID, None))
            );
        }
    }

    #[test]
    fn a_cut_header_or_an_unknown_kind_of_packet_is_ignored() {
        let packet = announcement("a/b", "http://192.0.2.1/a.bar").packet();
        assert!((0..30).all(|length| parse_test_packet(&packet[..length]).is_none()));
        for (index, byte) in [(0, 0b0010_0010), (0, 0b0011_0000), (1, 255)] {
            let mut altered = packet.clone();
            altered[index] = byte;
            assert_eq!(parse_test_packet(&altered), None);
        }
    }

    #[test]
    fn an_announcement_past_the_limit_is_ignored() {
        let packet = |length| announcement(&"a".repeat(length), "http://192.0.2.1/a.bar").packet();
        let longest = MAX_PACKET_BYTES - packet(0).len();
        assert!(
            parse_test_packet(&packet(longest)).is_some()
                && parse_test_packet(&packet(longest + 1)).is_none()
        );
    }

    #[test]
    fn no_damaged_announcement_lists_a_link_to_somewhere_else() {
        let public = announcement("ada/jaw", "http://192.0.2.1:80/a.bar#digest=0&via=192.0.2.1:80");
        let groups = Some((SocketAddr::from(([239, 192, 0, 0], 23253)), 16));
        let private = Announcement { groups, public: None, ..announcement("", "") };
        let samples = [public.packet(), public.deletion(), private.packet()];
        madake_fuzz::bytes(&samples, 20_000, |packet| {
            let outcome = parse_test_packet(packet);
            if let Some(SapMessage::Announced(_, Some(PublicSession { name, link }))) = &outcome {
                assert_eq!(url::Url::parse(link.as_str()).unwrap().host_str(), Some("192.0.2.1"));
                assert!(!name.as_str().contains(char::is_control));
            }
            outcome.is_some()
        });
    }
}
