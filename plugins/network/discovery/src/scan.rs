//! A scan for public sessions: it sends a few queries, and collects announcements for a while.

use crate::sap::{SapMessage, SessionId};
use madake_module::{Reply, Time, abi::RVec};
use madake_world::discovery::PublicSession;
use std::collections::BTreeMap;
use std::time::Duration;

const QUERY_INTERVAL: Duration = Duration::from_millis(300);
const QUERIES_PER_SCAN: u8 = 4;
/// Sessions beyond this many are not listed.
const MAX_SESSIONS: usize = 4096;

pub(crate) struct SessionScan {
    until: Time,
    next_query: Time,
    queries_left: u8,
    sessions: BTreeMap<SessionId, PublicSession>,
    reply: Reply<RVec<PublicSession>>,
}

impl SessionScan {
    pub(crate) fn new(now: Time, length: Duration, reply: Reply<RVec<PublicSession>>) -> Self {
        Self {
            until: now + length,
            next_query: now,
            queries_left: QUERIES_PER_SCAN,
            sessions: BTreeMap::new(),
            reply,
        }
    }

    pub(crate) fn handle_message(&mut self, message: &SapMessage) {
        match message {
            SapMessage::Announced(id, Some(session)) if self.sessions.len() < MAX_SESSIONS => {
                self.sessions.insert(*id, session.clone());
            }
            SapMessage::Deleted(id) => {
                self.sessions.remove(id);
            }
            SapMessage::Announced(..) => {}
        }
    }

    /// Whether to send a query now.
    pub(crate) fn poll_query(&mut self, now: Time) -> bool {
        let is_due = self.queries_left > 0 && self.next_query <= now;
        if is_due {
            self.next_query = now + QUERY_INTERVAL;
            self.queries_left -= 1;
        }
        is_due
    }

    pub(crate) fn deadline(&self) -> Time {
        if self.queries_left > 0 { self.next_query.min(self.until) } else { self.until }
    }

    pub(crate) fn is_over(&self, now: Time) -> bool {
        self.until <= now
    }

    /// Replies with the sessions that were heard, sorted by name.
    pub(crate) fn finish(self) {
        let mut sessions: Vec<_> = self.sessions.into_values().collect();
        sessions.sort_by(|a, b| a.name.cmp(&b.name));
        self.reply.send(Ok(sessions.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_module::{Waker, ticket};

    #[test]
    fn sessions_past_the_limit_are_not_listed() {
        let listed = [4096, 4097].map(|count: u128| {
            let (reply, ticket) = ticket(Waker::new(|| ()));
            let mut scan = SessionScan::new(Time::default(), Duration::ZERO, reply);
            for id in (0..count).map(|nth| SessionId::of((nth << 65).to_be_bytes())) {
                let session = PublicSession { name: "a/b".into(), link: "".into() };
                scan.handle_message(&SapMessage::Announced(id, Some(session)));
            }
            scan.finish();
            ticket.redeem().unwrap().unwrap().len()
        });
        assert_eq!(listed, [4096; 2]);
    }
}
