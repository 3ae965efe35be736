//! Checks safety invariants on each simulated machine. The checker sends numbered reliable
//! messages, and fails if one arrives twice, out of order, corrupt, or after an unreported gap. It
//! also fails if an object reappears after its removal.

use madake_module::{Host, Place, Result};
use madake_world::channels::{self, ChannelId, Channels, Delivery};
use madake_world::directory::ObjectId;
use madake_world::environment::{self, Environment};
use madake_world::{Batch, PeerId, link::Link};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// The channel of the numbered messages that go to every peer.
pub(crate) const BROADCAST_CHANNEL: ChannelId = ChannelId(14);
/// The channel of the numbered messages that go to one peer.
const UNICAST_CHANNEL: ChannelId = ChannelId(15);

/// The receiving state of one sender's messages on one channel.
#[derive(Default)]
struct ReceivedStream {
    /// The number of the next message expected.
    next: u64,
    /// The reported gaps that have not yet excused a skipped number. Gap events are not ordered
    /// among the messages, so each excuses one skip in its own batch or in the next.
    gaps: u64,
}

/// A module on each simulated machine that fails when a reliability invariant is violated.
pub(crate) struct InvariantChecker {
    channels: Channels,
    /// How many numbered messages have been sent to each peer, and under `None` to everyone.
    sent: BTreeMap<Option<PeerId>, u64>,
    streams: BTreeMap<(PeerId, ChannelId), ReceivedStream>,
    /// The objects that this machine has seen removed.
    pub(crate) removed: BTreeSet<ObjectId>,
    /// The lines that objects have logged on this machine.
    pub(crate) log: Vec<String>,
    /// How many numbered messages have been received and checked.
    pub(crate) messages: u64,
    /// Whether the world has cells. If so an object may reappear, by coming back into range.
    has_cells: bool,
    /// How many gaps the directory's streams have had, each of which only a snapshot can cover.
    /// Each peer's first gap is not counted, since it may only mean that this machine joined late.
    pub(crate) directory_gaps: u64,
}

/// The message with this number and length. Its bytes are a function of both, so a lost or
/// misplaced fragment is detected.
fn message(number: u64, length: usize) -> Vec<u8> {
    let mut filler = vec![0; length.saturating_sub(8)];
    fastrand::Rng::with_seed(number << 32 | filler.len() as u64).fill(&mut filler);
    [&number.to_be_bytes()[..], &filler].concat()
}

impl InvariantChecker {
    pub(super) fn start(
        host: &Host<()>,
        channels: Channels,
        environment: Option<Environment>,
    ) -> Result<Rc<RefCell<Self>>> {
        for channel in [BROADCAST_CHANNEL, UNICAST_CHANNEL] {
            channels.subscribe(channel, true)?;
        }
        let after_channels = Place::After(channels.node()?);
        let checker = Rc::new(RefCell::new(Self {
            channels,
            sent: BTreeMap::new(),
            streams: BTreeMap::new(),
            removed: BTreeSet::new(),
            log: Vec::new(),
            messages: 0,
            has_cells: host.service::<Link>()?.invitation()?.grid.is_some(),
            directory_gaps: 0,
        }));
        let shared = checker.clone();
        host.add_callback("messages", after_channels, move |()| {
            shared.borrow_mut().check_messages()
        })?;
        if let Some(environment) = environment {
            let shared = checker.clone();
            host.add_callback("objects", Place::After(environment.node()?), move |()| {
                shared.borrow_mut().check_objects(&environment.events()?)
            })?;
        }
        Ok(checker)
    }

    /// Sends the next numbered message to one peer, or with `None` to everyone.
    pub(crate) fn send(&mut self, to: Option<PeerId>, length: usize) -> Result<()> {
        let (channel, delivery) = to.map_or((BROADCAST_CHANNEL, Delivery::Reliable), |peer| {
            (UNICAST_CHANNEL, Delivery::ReliableTo(peer))
        });
        let sent = self.sent.entry(to).or_default();
        *sent += 1;
        self.channels.send(channel, delivery, message(*sent - 1, length).as_slice().into())
    }

    /// Whether this machine has received the last broadcast and the last unicast message that
    /// `sender` sent it.
    pub(crate) fn has_caught_up_with(&self, sender: &Self) -> Result<bool> {
        let me = self.channels.me()?.id;
        let from = sender.channels.me()?.id;
        Ok([(None, BROADCAST_CHANNEL), (Some(me), UNICAST_CHANNEL)].into_iter().all(
            |(to, channel)| {
                let stream = self.streams.get(&(from, channel));
                sender
                    .sent
                    .get(&to)
                    .is_none_or(|sent| stream.is_some_and(|stream| stream.next == *sent))
            },
        ))
    }

    fn check_messages(&mut self) -> Result<()> {
        let mut fresh_gaps: BTreeMap<_, u64> = BTreeMap::new();
        for event in self.channels.events()? {
            if let channels::Event::Gap(peer, channel) = event {
                let stream = self.streams.entry((peer, channel)).or_default();
                self.directory_gaps +=
                    u64::from(channel == ChannelId::DIRECTORY && stream.gaps > 0);
                stream.gaps += 1;
                *fresh_gaps.entry((peer, channel)).or_default() += 1;
            }
        }
        for channel in [BROADCAST_CHANNEL, UNICAST_CHANNEL] {
            let mut arrived = Batch::default();
            self.channels.receive(channel, &mut arrived)?;
            for (envelope, bytes) in arrived.iter() {
                let key = (envelope.from, channel);
                let number = u64::from_be_bytes(*bytes.first_chunk().ok_or("a message is cut")?);
                let ReceivedStream { next, gaps } = self.streams.entry(key).or_default();
                if number < *next
                    || number > *next && *gaps == 0
                    || bytes != message(number, bytes.len())
                {
                    return Err(format!(
                        "message {number} of {} came where {next} was due, or came damaged",
                        envelope.from
                    )
                    .into());
                }
                *gaps = (*gaps - u64::from(number > *next))
                    .min(fresh_gaps.get(&key).copied().unwrap_or(0));
                *next = number + 1;
                self.messages += 1;
            }
        }
        Ok(())
    }

    fn check_objects(&mut self, events: &[environment::Event]) -> Result<()> {
        for event in events {
            match event {
                environment::Event::Removed(id, _) => {
                    self.removed.insert(*id);
                }
                environment::Event::Log(_, text) => self.log.push(text.to_string()),
                environment::Event::Added(id, name)
                    if self.removed.contains(id) && !self.has_cells =>
                {
                    return Err(format!("{name} has come back after its removal").into());
                }
                _ => {}
            }
        }
        Ok(())
    }
}
