//! The chat's lines, as a set that only grows until it is full. Copies merge in any order.

use crate::line::Line;
use madake_world::PeerId;
use siphasher::sip::SipHasher13;
use std::collections::{BTreeMap, BTreeSet};

/// That is about 15,000 ordinary lines, and fits in one reliable message.
pub(crate) const MAX_BYTES: usize = 1_500_000;

#[derive(Default)]
struct AuthorLines {
    lines: BTreeSet<Line>,
    bytes: usize,
    /// The exclusive or of the lines' hashes.
    hash: u64,
}

#[derive(Default)]
pub(crate) struct History {
    authors: BTreeMap<PeerId, AuthorLines>,
    bytes: usize,
    /// The greatest Lamport clock so far.
    clock: u64,
}

fn hash_of(line: &Line) -> u64 {
    SipHasher13::new().hash(&madake_kit::encoded(line))
}

impl History {
    pub(crate) fn is_empty(&self) -> bool {
        self.authors.is_empty()
    }

    pub(crate) fn next_clock(&self) -> u64 {
        self.clock.saturating_add(1)
    }

    /// Adds the valid ones of `lines`, and returns those that are new here, in order.
    pub(crate) fn merge(&mut self, mut lines: Vec<Line>) -> Vec<Line> {
        lines.retain(|line| line.is_valid() && self.insert(line));
        self.trim();
        lines.retain(|line| {
            self.authors.get(&line.author).is_some_and(|author| author.lines.contains(line))
        });
        lines.sort();
        lines
    }

    fn insert(&mut self, line: &Line) -> bool {
        let author = self.authors.entry(line.author).or_default();
        let is_new = author.lines.insert(line.clone());
        if is_new {
            author.bytes += line.bytes();
            author.hash ^= hash_of(line);
            self.bytes += line.bytes();
            self.clock = self.clock.max(line.clock);
        }
        is_new
    }

    /// Whoever has written the most loses their oldest line first. So a flood costs only its author's lines.
    fn trim(&mut self) {
        if self.bytes <= MAX_BYTES {
            return;
        }
        let mut sizes =
            BTreeSet::from_iter(self.authors.iter().map(|(id, author)| (author.bytes, *id)));
        while self.bytes > MAX_BYTES
            && let Some((_, id)) = sizes.pop_last()
            && let Some(author) = self.authors.get_mut(&id)
            && let Some(oldest) = author.lines.pop_first()
        {
            author.bytes -= oldest.bytes();
            author.hash ^= hash_of(&oldest);
            self.bytes -= oldest.bytes();
            sizes.insert((author.bytes, id));
        }
        self.authors.retain(|_, author| !author.lines.is_empty());
    }

    /// All the lines, in order.
    pub(crate) fn lines(&self) -> Vec<&Line> {
        let mut lines = Vec::from_iter(self.authors.values().flat_map(|author| &author.lines));
        lines.sort();
        lines
    }

    pub(crate) fn root_hash(&self) -> u64 {
        self.authors.values().fold(0, |root, author| root ^ author.hash)
    }

    pub(crate) fn author_hashes(&self) -> BTreeMap<PeerId, u64> {
        self.authors.iter().map(|(id, author)| (*id, author.hash)).collect()
    }

    /// The lines of each author for whom another copy has a different hash, or none.
    pub(crate) fn lines_unlike(&self, hashes: &BTreeMap<PeerId, u64>) -> Vec<Line> {
        let differing =
            self.authors.iter().filter(|(id, author)| hashes.get(id) != Some(&author.hash));
        differing.flat_map(|(_, author)| &author.lines).cloned().collect()
    }

    /// The stored form: the lines one after the other in any order, so that two stored forms in a row are
    /// one too.
    pub(crate) fn to_stored(&self) -> Vec<u8> {
        let mut stored = Vec::with_capacity(self.bytes);
        for line in self.authors.values().flat_map(|author| &author.lines) {
            madake_kit::encode(line, &mut stored);
        }
        stored
    }

    pub(crate) fn from_stored(mut bytes: &[u8]) -> Self {
        let mut lines = Vec::new();
        while let Ok((line, rest)) = postcard::take_from_bytes(bytes) {
            lines.push(line);
            bytes = rest;
        }
        let mut history = Self::default();
        history.merge(lines);
        history
    }
}
