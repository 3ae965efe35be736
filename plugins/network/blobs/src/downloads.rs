//! The asking side, with no I/O and no clock: find a holder, and then ask it for piece after piece
//! as fast as the reader takes them.

use crate::message::{Message, PIECE};
use madake_module::{Error, Result, Time};
use madake_world::{PeerId, bundles::Digest, channels::Delivery};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::Sender;
use std::time::Duration;

/// Further downloads wait their turn.
const MAX_AT_ONCE: usize = 4;
/// How many pieces of one download may be asked for and not yet read.
pub(crate) const WINDOW: u64 = 16;
const WANT_INTERVAL: Duration = Duration::from_millis(250);
const SEARCH_TIME: Duration = Duration::from_secs(3);
const STALL_TIME: Duration = Duration::from_secs(30);

/// The first item is empty, and says that a holder was found. The last is empty too, or an error.
pub(crate) type Outlet = Sender<Result<Vec<u8>>>;

struct Download {
    digest: Digest,
    outlet: Outlet,
    step: Step,
}

enum Step {
    Queued,
    /// `fallback` is a holder that has been tried before.
    Searching {
        until: Time,
        want_at: Time,
        fallback: Option<(PeerId, u64)>,
    },
    Fetching(Transfer),
}

struct Transfer {
    holder: PeerId,
    size: u64,
    /// These count bytes.
    asked: u64,
    received: u64,
    read: u64,
    stalled_at: Time,
}

#[derive(Default)]
pub(crate) struct Downloads {
    all: BTreeMap<u64, Download>,
    tried: BTreeSet<(Digest, PeerId)>,
}

impl Downloads {
    pub(crate) fn begin(&mut self, number: u64, digest: Digest, outlet: Outlet) {
        self.all.insert(number, Download { digest, outlet, step: Step::Queued });
    }

    pub(crate) fn cancel(&mut self, number: u64) {
        self.all.remove(&number);
    }

    /// The reader has taken a piece.
    pub(crate) fn handle_read(&mut self, now: Time, number: u64) {
        if let Some(Download { step: Step::Fetching(transfer), .. }) = self.all.get_mut(&number) {
            (transfer.read, transfer.stalled_at) =
                (transfer.read + u64::from(PIECE), now + STALL_TIME);
        }
    }

    pub(crate) fn handle_have(&mut self, now: Time, from: PeerId, digest: Digest, size: u64) {
        for download in self.all.values_mut().filter(|it| it.digest == digest && size > 0) {
            if let Step::Searching { fallback, .. } = &mut download.step {
                *fallback = Some((from, size));
                if self.tried.insert((digest, from)) {
                    download.fetch(now, from, size);
                }
            }
        }
    }

    pub(crate) fn handle_piece(&mut self, now: Time, from: PeerId, number: u64, bytes: &[u8]) {
        let Some(Download { step: Step::Fetching(transfer), outlet, .. }) =
            self.all.get_mut(&number)
        else {
            return;
        };
        if transfer.holder != from {
            return;
        }
        let expected =
            transfer.asked.min(transfer.size).saturating_sub(transfer.received).min(PIECE.into());
        if bytes.is_empty() || bytes.len() as u64 != expected {
            return self.end(number, Err("the participant who had it cannot give it".into()));
        }
        (transfer.received, transfer.stalled_at) = (transfer.received + expected, now + STALL_TIME);
        // If the reader has gone, `cancel` follows.
        let _ = outlet.send(Ok(bytes.into()));
        if transfer.received == transfer.size {
            self.end(number, Ok(Vec::new()));
        }
    }

    pub(crate) fn handle_departure(&mut self, peer: PeerId) {
        self.tried.retain(|(_, holder)| *holder != peer);
        self.handle_loss(peer);
    }

    /// Some of the peer's pieces will never come.
    pub(crate) fn handle_loss(&mut self, peer: PeerId) {
        let is_from_it = |_: &u64, it: &mut Download| matches!(&it.step, Step::Fetching(transfer) if transfer.holder == peer);
        for (_, download) in self.all.extract_if(.., is_from_it) {
            let _ = download.outlet.send(Err("the participant who had it has gone".into()));
        }
    }

    /// Does what is due, and returns when to call again.
    pub(crate) fn poll(
        &mut self,
        now: Time,
        messages: &mut Vec<(Delivery, Vec<u8>)>,
    ) -> Option<Time> {
        let (mut deadlines, mut failures) = (Vec::new(), Vec::new());
        for (number, download) in &mut self.all {
            if deadlines.len() < MAX_AT_ONCE {
                match download.poll(now, *number, messages) {
                    Ok(deadline) => deadlines.push(deadline),
                    Err(error) => failures.push((*number, error)),
                }
            }
        }
        failures.into_iter().for_each(|(number, error)| self.end(number, Err(error)));
        deadlines.into_iter().min()
    }

    fn end(&mut self, number: u64, last: Result<Vec<u8>>) {
        self.all.remove(&number).map(|download| download.outlet.send(last));
    }
}

impl Download {
    fn fetch(&mut self, now: Time, holder: PeerId, size: u64) {
        self.step = Step::Fetching(Transfer {
            holder,
            size,
            asked: 0,
            received: 0,
            read: 0,
            stalled_at: now + STALL_TIME,
        });
        let _ = self.outlet.send(Ok(Vec::new()));
    }

    fn poll(
        &mut self,
        now: Time,
        number: u64,
        messages: &mut Vec<(Delivery, Vec<u8>)>,
    ) -> Result<Time> {
        match &mut self.step {
            Step::Queued => {
                self.step =
                    Step::Searching { until: now + SEARCH_TIME, want_at: now, fallback: None }
            }
            Step::Searching { until, fallback, .. } if *until <= now => {
                let (holder, size) = fallback.ok_or(Error::new("no participant has it"))?;
                self.fetch(now, holder, size);
            }
            Step::Searching { until, want_at, .. } => {
                if *want_at <= now {
                    *want_at = now + WANT_INTERVAL;
                    messages.push((Delivery::Unreliable, Message::Want(self.digest).encode()));
                }
                return Ok(*want_at.min(until));
            }
            Step::Fetching(transfer) if transfer.stalled_at <= now => {
                return Err("the participant who had it has stopped sending".into());
            }
            Step::Fetching(Transfer { holder, size, asked, read, stalled_at, .. }) => {
                while *asked < (*read + WINDOW * u64::from(PIECE)).min(*size) {
                    let request =
                        Message::Get { download: number, digest: self.digest, offset: *asked };
                    messages.push((Delivery::ReliableTo(*holder), request.encode()));
                    *asked += u64::from(PIECE);
                }
                return Ok(*stalled_at);
            }
        }
        self.poll(now, number, messages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc::{Receiver, channel};

    const DIGEST: Digest = [1; 32];
    const NOW: Time = Time::from_nanos(0);
    const FULL: &[u8] = &[7; PIECE as usize];

    fn searching(downloads: &mut Downloads, number: u64) -> Receiver<Result<Vec<u8>>> {
        let (outlet, pieces) = channel();
        downloads.begin(number, DIGEST, outlet);
        downloads.poll(NOW, &mut Vec::new());
        pieces
    }

    fn requests(downloads: &mut Downloads, now: Time) -> Vec<Delivery> {
        let mut messages = Vec::new();
        downloads.poll(now, &mut messages);
        messages.into_iter().map(|(delivery, _)| delivery).collect()
    }

    #[test]
    fn a_holder_cannot_send_more_than_the_reader_has_room_for() {
        let mut downloads = Downloads::default();
        let pieces = searching(&mut downloads, 1);
        downloads.handle_have(NOW, PeerId(5), DIGEST, u64::MAX);
        assert_eq!(requests(&mut downloads, NOW).len() as u64, WINDOW);
        downloads.handle_read(NOW, 1);
        assert_eq!(requests(&mut downloads, NOW).len(), 1);
        (0..100).for_each(|_| downloads.handle_piece(NOW, PeerId(5), 1, FULL));
        let came: Vec<_> = pieces.iter().skip(1).map(|piece| piece.is_ok()).collect();
        assert_eq!(came, [vec![true; WINDOW as usize + 1], vec![false]].concat());
    }

    #[test]
    fn a_second_attempt_prefers_another_holder_and_makes_do_with_the_same() {
        let mut downloads = Downloads::default();
        for (number, (haves, holder)) in (1..).zip([(&[5][..], 5), (&[5, 6], 6), (&[5], 5)]) {
            let _pieces = searching(&mut downloads, number);
            haves.iter().for_each(|peer| downloads.handle_have(NOW, PeerId(*peer), DIGEST, 10));
            assert_eq!(
                requests(&mut downloads, NOW + SEARCH_TIME),
                [Delivery::ReliableTo(PeerId(holder))]
            );
            downloads.cancel(number);
        }
    }

    #[test]
    fn a_search_with_no_answer_fails_and_lets_the_next_begin() {
        let mut downloads = Downloads::default();
        let readers: Vec<_> =
            (0..=MAX_AT_ONCE as u64).map(|number| searching(&mut downloads, number)).collect();
        assert_eq!(requests(&mut downloads, NOW + SEARCH_TIME), [Delivery::Unreliable]);
        let failed = readers.iter().filter(|pieces| matches!(pieces.try_recv(), Ok(Err(_))));
        assert_eq!(failed.count(), MAX_AT_ONCE);
    }

    #[test]
    fn a_holder_that_leaves_fails_its_downloads_and_is_forgotten() {
        let mut downloads = Downloads::default();
        let pieces = searching(&mut downloads, 1);
        downloads.handle_have(NOW, PeerId(5), DIGEST, 10);
        downloads.handle_departure(PeerId(5));
        assert!(pieces.try_iter().any(|piece| piece.is_err()) && downloads.tried.is_empty());
    }

    const SAMPLES: [(&str, Message); 4] = [
        ("want", Message::Want(DIGEST)),
        ("have", Message::Have { digest: DIGEST, size: 10 }),
        ("get", Message::Get { download: 1, digest: DIGEST, offset: 0 }),
        ("piece", Message::Piece { download: 1, bytes: &[7; 10] }),
    ];

    #[test]
    fn messages_are_as_released() {
        madake_fuzz::pin_serialised("src/message.pinned", &SAMPLES);
    }

    #[test]
    fn damaged_messages_bring_no_more_than_was_asked_for() {
        madake_fuzz::bytes(&SAMPLES.map(|(_, it)| it.encode()), 20_000, |input| {
            let Ok(message) = postcard::from_bytes::<Message>(input) else { return false };
            let mut downloads = Downloads::default();
            let pieces = searching(&mut downloads, 1);
            if let Message::Have { digest, size } = message {
                downloads.handle_have(NOW, PeerId(5), digest, size);
            }
            downloads.handle_have(NOW, PeerId(5), DIGEST, 10);
            assert!(requests(&mut downloads, NOW).len() <= WINDOW as usize);
            if let Message::Piece { download, bytes } = message {
                downloads.handle_piece(NOW, PeerId(5), download, bytes);
            }
            assert!(pieces.try_iter().flatten().map(|piece| piece.len()).sum::<usize>() <= 10);
            true
        });
    }
}
