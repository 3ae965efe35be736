//! Listening for a while to which sessions exist.

use crate::sap::{SapMessage, SessionId};
use madake_module::{Reply, Time, abi::RVec};
use madake_world::discovery::PublicSession;
use std::collections::BTreeMap;
use std::time::Duration;

const QUERY_INTERVAL: Duration = Duration::from_millis(300);
const QUERIES_PER_SCAN: u8 = 4;
const MAX_SESSIONS: usize = 4096;

pub(crate) struct SessionScan {
    until: Time,
    /// When to ask next, and how many more times.
    questions: (Time, u8),
    sessions: BTreeMap<SessionId, PublicSession>,
    reply: Reply<RVec<PublicSession>>,
}

impl SessionScan {
    pub(crate) fn new(now: Time, length: Duration, reply: Reply<RVec<PublicSession>>) -> Self {
        Self {
            until: now + length,
            questions: (now, QUERIES_PER_SCAN),
            sessions: BTreeMap::new(),
            reply,
        }
    }

    pub(crate) fn handle_message(&mut self, message: &SapMessage) {
        match message {
            SapMessage::Announced(id, Some(session)) if self.sessions.len() < MAX_SESSIONS => {
                _ = self.sessions.insert(*id, session.clone())
            }
            SapMessage::Deleted(id) => _ = self.sessions.remove(id),
            SapMessage::Announced(..) => {}
        }
    }

    /// Whether to ask now.
    pub(crate) fn poll_query(&mut self, now: Time) -> bool {
        let is_due = self.questions.1 > 0 && self.questions.0 <= now;
        if is_due {
            self.questions = (now + QUERY_INTERVAL, self.questions.1 - 1);
        }
        is_due
    }

    pub(crate) fn deadline(&self) -> Time {
        if self.questions.1 > 0 { self.questions.0.min(self.until) } else { self.until }
    }

    pub(crate) fn is_over(&self, now: Time) -> bool {
        self.until <= now
    }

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
