//! Keeps the transport from being told the same thing for every datagram.

use madake_module::Time;
use madake_world::{PeerId, transport::Route};
use std::time::Duration;

/// A notice is repeated after this long. The transports' time-outs are of seconds.
const REPEAT_INTERVAL: Duration = Duration::from_millis(50);

/// What the transport was last told.
#[derive(Default)]
pub(crate) struct TransportNotices {
    last_route: Option<(PeerId, Route, Time)>,
    last_action: Option<Time>,
}

impl TransportNotices {
    /// Whether to tell the transport that `peer` has been heard by `route`.
    pub(crate) fn should_confirm(&mut self, now: Time, peer: PeerId, route: Route) -> bool {
        let is_repeat = self.last_route.is_some_and(|(last_peer, last_route, time)| {
            (last_peer, last_route) == (peer, route) && now < time + REPEAT_INTERVAL
        });
        if !is_repeat {
            self.last_route = Some((peer, route, now));
        }
        !is_repeat
    }

    /// Call this when the transport has forgotten a peer, so that its return is confirmed at once.
    pub(crate) fn forget_route(&mut self) {
        self.last_route = None;
    }

    /// Whether to tell the transport that a local object has sent a message.
    pub(crate) fn should_note_action(&mut self, now: Time) -> bool {
        let is_repeat = self.last_action.is_some_and(|time| now < time + REPEAT_INTERVAL);
        if !is_repeat {
            self.last_action = Some(now);
        }
        !is_repeat
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_repeat_within_the_interval_is_held_back() {
        let mut notices = TransportNotices::default();
        let start = Time::default();
        let other_route = Route(std::net::SocketAddr::from(([10, 0, 0, 1], 1)).into());
        let confirmed = [
            (start, 1, Route::default()),
            (start + REPEAT_INTERVAL / 2, 1, Route::default()),
            (start + REPEAT_INTERVAL, 1, Route::default()),
            (start + REPEAT_INTERVAL, 1, other_route),
            (start + REPEAT_INTERVAL, 2, other_route),
        ]
        .map(|(now, peer, route)| notices.should_confirm(now, PeerId(peer), route));
        assert_eq!(confirmed, [true, false, true, true, true]);

        let times = [start, start + REPEAT_INTERVAL / 2, start + REPEAT_INTERVAL];
        assert_eq!(times.map(|now| notices.should_note_action(now)), [true, false, true]);
    }
}
