//! A relay on loopback, and participants who lose all their UDP, so that all their traffic goes through it.

use super::{User, participant::Participant, web_port::WebRelay};

pub(crate) const NO_UDP: [&str; 2] = ["--impair", "loss=100%"];

/// A relay that trusts the surgeon.
pub(crate) struct Clinic {
    pub(crate) relay: WebRelay,
    pub(crate) operator: User,
    pub(crate) surgeon: User,
}

impl Clinic {
    pub(crate) fn start(limits: &[&str]) -> Self {
        let [operator, surgeon] = [(); 2].map(|()| User::new());
        operator.trust(&surgeon);
        Self {
            relay: operator.start_web_relay(&[&["--http", "127.0.0.1:0"], limits].concat()),
            operator,
            surgeon,
        }
    }

    pub(crate) fn host(&self) -> (Participant, String) {
        self.surgeon.host_jaw(&[&["--relay", &self.relay.url], &NO_UDP[..]].concat())
    }

    pub(crate) fn restart_relay(&mut self) {
        let address = self.relay.url["http://".len()..].trim_end_matches('/').to_owned();
        self.relay = self.operator.start_web_relay(&["--http", &address]);
    }
}

pub(crate) fn join_without_udp(user: &User, link: &str) -> Participant {
    user.join_with(link, &NO_UDP)
}
