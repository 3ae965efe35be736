//! The downloading side, with no I/O and no clock: it finds a holder of the bundle, and then
//! requests pieces in a sliding window, as fast as the reader consumes them.

use crate::message::{BlobMessage, PIECE_BYTES};
use madake_module::{Error, Result, Time};
use madake_world::{PeerId, bundles::Digest, channels::Delivery};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::Sender;
use std::time::Duration;
use tracing::debug;

/// Downloads beyond this many are queued.
const MAX_CONCURRENT_DOWNLOADS: usize = 4;
/// The flow-control window: how many pieces of a download may be requested and not yet read.
pub(crate) const WINDOW_PIECES: u64 = 16;
const WANT_INTERVAL: Duration = Duration::from_millis(250);
/// A download fails if no holder is found in this long.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(3);
/// A download fails if no piece is received or read for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Carries a download's pieces to its reader. The first item is empty, and says that a holder was
/// found. The last is empty too, or is an error.
pub(crate) type PieceSender = Sender<Result<Vec<u8>>>;

struct Download {
    digest: Digest,
    piece_sender: PieceSender,
    state: DownloadState,
}

enum DownloadState {
    Queued,
    /// Sending `Want` messages. `fallback` is a holder that has been tried before, with the size
    /// that it gave. It is used only if no other answers by `until`.
    Searching {
        until: Time,
        want_at: Time,
        fallback: Option<(PeerId, u64)>,
    },
    Fetching(BlobTransfer),
}

struct BlobTransfer {
    holder: PeerId,
    size: u64,
    /// How many bytes have been requested.
    requested: u64,
    /// How many bytes have arrived.
    received: u64,
    /// How many bytes the reader has consumed.
    read: u64,
    stall_deadline: Time,
}

#[derive(Default)]
pub(crate) struct Downloads {
    all: BTreeMap<u64, Download>,
    /// The holders that each bundle has been fetched from. A retry prefers another, since the first
    /// may have sent bad bytes.
    tried_holders: BTreeSet<(Digest, PeerId)>,
}

impl Downloads {
    pub(crate) fn begin(&mut self, id: u64, digest: Digest, piece_sender: PieceSender) {
        self.all.insert(id, Download { digest, piece_sender, state: DownloadState::Queued });
    }

    pub(crate) fn cancel(&mut self, id: u64) {
        self.all.remove(&id);
    }

    /// Slides the window, because the reader has consumed a piece.
    pub(crate) fn handle_read(&mut self, now: Time, id: u64) {
        if let Some(Download { state: DownloadState::Fetching(transfer), .. }) =
            self.all.get_mut(&id)
        {
            transfer.read += u64::from(PIECE_BYTES);
            transfer.stall_deadline = now + STALL_TIMEOUT;
        }
    }

    pub(crate) fn handle_have(&mut self, now: Time, from: PeerId, digest: Digest, size: u64) {
        for download in
            self.all.values_mut().filter(|download| download.digest == digest && size > 0)
        {
            if let DownloadState::Searching { fallback, .. } = &mut download.state {
                *fallback = Some((from, size));
                if self.tried_holders.insert((digest, from)) {
                    download.fetch(now, from, size);
                }
            }
        }
    }

    pub(crate) fn handle_piece(&mut self, now: Time, from: PeerId, id: u64, bytes: &[u8]) {
        let Some(Download { state: DownloadState::Fetching(transfer), piece_sender, .. }) =
            self.all.get_mut(&id)
        else {
            return;
        };
        if transfer.holder != from {
            return;
        }
        let expected = transfer
            .requested
            .min(transfer.size)
            .saturating_sub(transfer.received)
            .min(PIECE_BYTES.into());
        if bytes.is_empty() || bytes.len() as u64 != expected {
            return self.end(id, Err("the participant who had it cannot give it".into()));
        }
        transfer.received += expected;
        transfer.stall_deadline = now + STALL_TIMEOUT;
        // If the reader has gone, its `Cancel` request follows.
        let _ = piece_sender.send(Ok(bytes.into()));
        if transfer.received == transfer.size {
            self.end(id, Ok(Vec::new()));
        }
    }

    pub(crate) fn handle_peer_left(&mut self, peer: PeerId) {
        self.tried_holders.retain(|(_, holder)| *holder != peer);
        self.handle_gap(peer);
    }

    /// Fails the downloads from `peer`, some of whose pieces will never arrive.
    pub(crate) fn handle_gap(&mut self, peer: PeerId) {
        let is_from_peer = |_: &u64, download: &mut Download| download.holder() == Some(peer);
        for (_, download) in self.all.extract_if(.., is_from_peer) {
            download.end(Err("the participant who had it has gone".into()));
        }
    }

    /// Runs the timers, appends the messages to send, and returns when to call again.
    pub(crate) fn poll(
        &mut self,
        now: Time,
        messages: &mut Vec<(Delivery, Vec<u8>)>,
    ) -> Option<Time> {
        let mut deadlines = Vec::new();
        let mut failures = Vec::new();
        for (id, download) in &mut self.all {
            if deadlines.len() < MAX_CONCURRENT_DOWNLOADS {
                match download.poll(now, *id, messages) {
                    Ok(deadline) => deadlines.push(deadline),
                    Err(error) => failures.push((*id, error)),
                }
            }
        }
        for (id, error) in failures {
            self.end(id, Err(error));
        }
        deadlines.into_iter().min()
    }

    fn end(&mut self, id: u64, last: Result<Vec<u8>>) {
        if let Some(download) = self.all.remove(&id) {
            download.end(last);
        }
    }
}

impl Download {
    fn holder(&self) -> Option<PeerId> {
        match &self.state {
            DownloadState::Fetching(transfer) => Some(transfer.holder),
            _ => None,
        }
    }

    /// Gives the reader the final item: an empty piece, or an error.
    fn end(self, last: Result<Vec<u8>>) {
        let bundle = digest_prefix(&self.digest);
        let holder = self.holder().map(tracing::field::display);
        match &last {
            Ok(_) => debug!(%bundle, holder, "fetched a bundle from a peer"),
            Err(error) => debug!(%bundle, holder, %error, "could not fetch a bundle from peers"),
        }
        // The reader may have gone, and then nobody needs the outcome.
        let _ = self.piece_sender.send(last);
    }

    fn fetch(&mut self, now: Time, holder: PeerId, size: u64) {
        debug!(bundle = %digest_prefix(&self.digest), %holder, size, "fetching a bundle from a peer");
        self.state = DownloadState::Fetching(BlobTransfer {
            holder,
            size,
            requested: 0,
            received: 0,
            read: 0,
            stall_deadline: now + STALL_TIMEOUT,
        });
        let _ = self.piece_sender.send(Ok(Vec::new()));
    }

    fn poll(
        &mut self,
        now: Time,
        id: u64,
        messages: &mut Vec<(Delivery, Vec<u8>)>,
    ) -> Result<Time> {
        match &mut self.state {
            DownloadState::Queued => {
                self.state = DownloadState::Searching {
                    until: now + SEARCH_TIMEOUT,
                    want_at: now,
                    fallback: None,
                }
            }
            DownloadState::Searching { until, fallback, .. } if *until <= now => {
                let (holder, size) = fallback.ok_or(Error::new("no participant has it"))?;
                self.fetch(now, holder, size);
            }
            DownloadState::Searching { until, want_at, .. } => {
                if *want_at <= now {
                    *want_at = now + WANT_INTERVAL;
                    messages.push((Delivery::Unreliable, BlobMessage::Want(self.digest).encode()));
                }
                return Ok(*want_at.min(until));
            }
            DownloadState::Fetching(transfer) if transfer.stall_deadline <= now => {
                return Err("the participant who had it has stopped sending".into());
            }
            DownloadState::Fetching(BlobTransfer {
                holder,
                size,
                requested,
                read,
                stall_deadline,
                ..
            }) => {
                while *requested < (*read + WINDOW_PIECES * u64::from(PIECE_BYTES)).min(*size) {
                    let request =
                        BlobMessage::Get { download: id, digest: self.digest, offset: *requested };
                    messages.push((Delivery::ReliableTo(*holder), request.encode()));
                    *requested += u64::from(PIECE_BYTES);
                }
                return Ok(*stall_deadline);
            }
        }
        self.poll(now, id, messages)
    }
}

/// The first bytes of a digest in hex, which name a bundle in the log.
fn digest_prefix(digest: &Digest) -> String {
    digest[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc::{Receiver, channel};

    const DIGEST: Digest = [1; 32];
    const NOW: Time = Time::from_nanos(0);
    const FULL: &[u8] = &[7; PIECE_BYTES as usize];

    fn searching(downloads: &mut Downloads, id: u64) -> Receiver<Result<Vec<u8>>> {
        let (piece_sender, pieces) = channel();
        downloads.begin(id, DIGEST, piece_sender);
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
        assert_eq!(requests(&mut downloads, NOW).len() as u64, WINDOW_PIECES);
        downloads.handle_read(NOW, 1);
        assert_eq!(requests(&mut downloads, NOW).len(), 1);
        for _ in 0..100 {
            downloads.handle_piece(NOW, PeerId(5), 1, FULL);
        }
        let came: Vec<_> = pieces.iter().skip(1).map(|piece| piece.is_ok()).collect();
        assert_eq!(came, [vec![true; WINDOW_PIECES as usize + 1], vec![false]].concat());
    }

    #[test]
    fn a_second_attempt_prefers_another_holder_and_falls_back_to_the_same() {
        let mut downloads = Downloads::default();
        for (id, (haves, holder)) in (1..).zip([(&[5][..], 5), (&[5, 6], 6), (&[5], 5)]) {
            let _pieces = searching(&mut downloads, id);
            for peer in haves.iter() {
                downloads.handle_have(NOW, PeerId(*peer), DIGEST, 10);
            }
            assert_eq!(
                requests(&mut downloads, NOW + SEARCH_TIMEOUT),
                [Delivery::ReliableTo(PeerId(holder))]
            );
            downloads.cancel(id);
        }
    }

    #[test]
    fn a_search_with_no_answer_fails_and_lets_the_next_begin() {
        let mut downloads = Downloads::default();
        let readers: Vec<_> =
            (0..=MAX_CONCURRENT_DOWNLOADS as u64).map(|id| searching(&mut downloads, id)).collect();
        assert_eq!(requests(&mut downloads, NOW + SEARCH_TIMEOUT), [Delivery::Unreliable]);
        let failed = readers.iter().filter(|pieces| matches!(pieces.try_recv(), Ok(Err(_))));
        assert_eq!(failed.count(), MAX_CONCURRENT_DOWNLOADS);
    }

    #[test]
    fn a_holder_that_leaves_fails_its_downloads_and_is_forgotten() {
        let mut downloads = Downloads::default();
        let pieces = searching(&mut downloads, 1);
        downloads.handle_have(NOW, PeerId(5), DIGEST, 10);
        downloads.handle_peer_left(PeerId(5));
        assert!(
            pieces.try_iter().any(|piece| piece.is_err()) && downloads.tried_holders.is_empty()
        );
    }

    const SAMPLES: [(&str, BlobMessage); 4] = [
        ("want", BlobMessage::Want(DIGEST)),
        ("have", BlobMessage::Have { digest: DIGEST, size: 10 }),
        ("get", BlobMessage::Get { download: 1, digest: DIGEST, offset: 0 }),
        ("piece", BlobMessage::Piece { download: 1, bytes: &[7; 10] }),
    ];

    #[test]
    fn messages_are_as_released() {
        madake_fuzz::pin_serialised("src/message.pinned", &SAMPLES);
    }

    #[test]
    fn damaged_messages_bring_no_more_than_was_asked_for() {
        madake_fuzz::bytes(&SAMPLES.map(|(_, it)| it.encode()), 20_000, |input| {
            let Ok(message) = postcard::from_bytes::<BlobMessage>(input) else { return false };
            let mut downloads = Downloads::default();
            let pieces = searching(&mut downloads, 1);
            if let BlobMessage::Have { digest, size } = message {
                downloads.handle_have(NOW, PeerId(5), digest, size);
            }
            downloads.handle_have(NOW, PeerId(5), DIGEST, 10);
            assert!(requests(&mut downloads, NOW).len() <= WINDOW_PIECES as usize);
            if let BlobMessage::Piece { download, bytes } = message {
                downloads.handle_piece(NOW, PeerId(5), download, bytes);
            }
            assert!(pieces.try_iter().flatten().map(|piece| piece.len()).sum::<usize>() <= 10);
            true
        });
    }
}
