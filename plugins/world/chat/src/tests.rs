use crate::history::{History, MAX_BYTES};
use crate::line::{Line, text_of};
use crate::replica::{Message, Replica};
use madake_module::Time;
use madake_world::PeerId;
use madake_world::channels::{Delivery, Event, MAX_RELIABLE, Peer};
use std::time::Duration;

const STEP: Duration = Duration::from_millis(50);

/// Replicas on a network that loses a third of the unreliable messages.
struct TestNetwork {
    now: Time,
    replicas: Vec<Replica>,
    is_apart: bool,
    random: fastrand::Rng,
    sent: usize,
}

fn peer(index: usize) -> Peer {
    Peer { id: PeerId(index as u64), name: format!("guest {index}").into() }
}

impl TestNetwork {
    fn of(count: usize) -> Self {
        let random = fastrand::Rng::with_seed(1);
        let mut room =
            Self { now: Time::default(), replicas: Vec::new(), is_apart: false, random, sent: 0 };
        for _ in 0..count {
            room.join();
        }
        room
    }

    fn join(&mut self) {
        let newcomer = peer(self.replicas.len());
        self.replicas.push(Replica::new(self.now, newcomer.clone(), History::default()));
        for replica in &mut self.replicas {
            replica.handle_event(self.now, &Event::PeerJoined(newcomer.clone()));
        }
    }

    fn say(&mut self, index: usize, text: &str) {
        self.replicas[index].say(self.now, 100 - index as u64, text).unwrap();
    }

    fn run(&mut self, seconds: u32) {
        for _ in 0..seconds * 20 {
            self.now = self.now + STEP;
            for from in 0..self.replicas.len() {
                self.replicas[from].handle_time(self.now);
                for (delivery, message) in std::mem::take(&mut self.replicas[from].outbox) {
                    self.deliver(from, delivery, &madake_kit::encoded(&message));
                }
            }
        }
    }

    fn deliver(&mut self, from: usize, delivery: Delivery, bytes: &[u8]) {
        assert!(bytes.len() <= MAX_RELIABLE);
        self.sent += 1;
        for (to, replica) in self.replicas.iter_mut().enumerate().filter(|(to, _)| *to != from) {
            let arrives = match delivery {
                Delivery::ReliableTo(id) => id == peer(to).id,
                Delivery::Reliable => true,
                _ => self.random.u8(..3) > 0,
            };
            if arrives && !self.is_apart {
                replica.handle_message(
                    self.now,
                    0,
                    peer(from).id,
                    postcard::from_bytes(bytes).unwrap(),
                );
            }
        }
    }

    /// The texts that all the replicas must agree on.
    fn texts(&self) -> Vec<&str> {
        let lines = self.replicas[0].history.lines();
        assert!(self.replicas.iter().all(|replica| replica.history.lines() == lines));
        lines.iter().map(|line| line.text.as_str()).collect()
    }
}

fn line(author: u64, clock: u64, text: &str) -> Line {
    Line {
        clock,
        unix_seconds: 1_800_000_000,
        author: PeerId(author),
        name: "guest".into(),
        text: text.into(),
    }
}

#[test]
fn a_late_joiner_gets_the_history_and_an_answer_follows_its_question() {
    let mut room = TestNetwork::of(30);
    room.say(0, "which side?");
    room.run(1);
    room.say(29, "left");
    room.run(100);
    room.sent = 0;
    room.join();
    room.run(5);
    assert_eq!(room.texts(), ["which side?", "left"]);
    assert!(room.replicas[30].events.iter().all(|event| event.is_history));
    assert!(room.replicas.iter().all(|replica| replica.events.len() == 2));
    assert!(room.sent < 30, "the crowd has sent {} messages", room.sent);
}

#[test]
fn what_was_written_apart_is_merged() {
    let mut room = TestNetwork::of(3);
    room.is_apart = true;
    room.say(0, "here");
    room.say(1, "there");
    room.run(100);
    room.is_apart = false;
    room.run(100);
    assert_eq!(room.texts(), ["there", "here"]);
}

#[test]
fn a_flood_is_refused_by_its_sender_and_costs_nobody_else_a_line() {
    let mut room = TestNetwork::of(2);
    room.say(0, "keep this");
    room.run(1);
    let accepted = (0..1000).filter(|_| room.replicas[1].say(room.now, 0, "spam").is_ok()).count();
    assert_eq!(accepted, 101);

    let flood = (0..2000).map(|clock| line(1, clock, &"x".repeat(2000)));
    room.replicas[1].history.merge(flood.clone().collect());
    for line in flood {
        room.replicas[0].handle_message(room.now, 0, PeerId(1), Message::Said(line));
    }
    assert_eq!(room.replicas[0].events.len(), 1 + 201);
    room.run(200);
    assert!(room.texts().contains(&"keep this"));
    assert!(room.replicas[0].history.to_stored().len() <= MAX_BYTES);
}

#[test]
fn a_forged_history_cannot_silence_anybody() {
    let mut room = TestNetwork::of(2);
    for clock in [u64::MAX, u32::MAX.into()] {
        let forged = (0..800).map(|nth| line(0, clock, &format!("{nth:2000}")));
        room.replicas[0].handle_message(room.now, 0, PeerId(1), Message::Summary(1));
        room.replicas[0].handle_message(room.now, 0, PeerId(1), Message::Answer(forged.collect()));
        room.run(10);
        room.say(0, &"x".repeat(2000));
        assert!(room.replicas[0].history.lines().last().unwrap().text.starts_with('x'));
    }
}

#[test]
fn markup_stays_and_control_characters_go() {
    let mut room = TestNetwork::of(2);
    room.say(0, "<b>5 mm</b> & $(ls)\n\u{1b}[2J\u{202e}right");
    for refused in [" \n", &"é".repeat(2001)] {
        assert!(room.replicas[0].say(room.now, 0, refused).is_err());
    }
    assert!(text_of(&"é".repeat(2000)).is_ok());
    for forged in [line(1, 9, "a\u{1b}[2J"), line(7, 9, "in another's name")] {
        room.replicas[0].handle_message(room.now, 0, PeerId(1), Message::Said(forged));
    }
    room.replicas[0].handle_message(
        room.now,
        0,
        PeerId(1),
        Message::Answer(vec![line(7, 9, "unasked")]),
    );
    room.run(1);
    assert_eq!(room.texts(), ["<b>5 mm</b> & $(ls)  [2J right"]);
}

fn samples() -> [(&'static str, Message); 4] {
    [
        ("said", Message::Said(line(1, 2, "hello"))),
        (
            "summary",
            Message::Summary(
                History::from_stored(&madake_kit::encoded(&line(1, 2, "hello"))).root_hash(),
            ),
        ),
        ("request", Message::Request([(PeerId(1), 3)].into())),
        ("answer", Message::Answer(vec![line(1, 2, "hello"), line(2, 3, "hi")])),
    ]
}

#[test]
fn messages_are_as_released() {
    madake_fuzz::pin_serialised("src/message.pinned", &samples());
}

#[test]
fn a_damaged_message_leaves_a_history_that_can_be_kept() {
    madake_fuzz::bytes(
        &samples().map(|(_, message)| madake_kit::encoded(&message)),
        5000,
        |bytes| {
            let Ok(message) = postcard::from_bytes(bytes) else { return false };
            let now = Time::default();
            let mut replica = Replica::new(now, peer(0), History::default());
            replica.handle_message(now, 0, PeerId(1), Message::Summary(1));
            replica.handle_message(now, 0, PeerId(1), message);
            replica.say(now, 0, "still here").unwrap();
            let kept = History::from_stored(&replica.history.to_stored().repeat(2));
            assert_eq!(kept.lines(), replica.history.lines());
            true
        },
    );
}
