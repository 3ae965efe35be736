//! Every entry, and a summary by which two tables find where they differ.

use crate::entry::{Claim, Entry};
use madake_module::Result;
use madake_world::directory::{Event, ObjectId};
use serde::Serialize;
use siphasher::sip::SipHasher13;
use std::collections::BTreeMap;

/// Tombstones count too.
const MAX_ENTRIES: usize = 250_000;
const MAX_BYTES: usize = 512 << 20;
const BUCKETS: usize = 64;

/// A hash that is the same in every build. It need not resist attack: members trust each other's word.
pub(crate) fn fingerprint(value: &impl Serialize) -> u64 {
    SipHasher13::new().hash(&postcard::to_stdvec(value).unwrap_or_default())
}

fn bucket(id: ObjectId) -> usize {
    (id.0 % BUCKETS as u64) as usize
}

/// All that tells two entries for one id apart.
fn essence(id: ObjectId, entry: &Entry) -> u64 {
    fingerprint(&(id, entry.removed, entry.edition(), entry.claim, entry.version()))
}

pub(crate) struct Table {
    entries: BTreeMap<ObjectId, Entry>,
    /// For each bucket of ids, a fingerprint of its entries.
    summary: [u64; BUCKETS],
    bytes: usize,
}

impl Default for Table {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), summary: [0; BUCKETS], bytes: 0 }
    }
}

impl Table {
    /// Merges a change in, and tells what it changed.
    pub(crate) fn merge(
        &mut self,
        id: ObjectId,
        change: Entry,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        change.check()?;
        if self.entries.len() >= MAX_ENTRIES && !self.entries.contains_key(&id) {
            return Err(
                format!("a session may have {MAX_ENTRIES} objects in all; host a new one").into()
            );
        }
        let (old_sizes, old_essence) =
            self.get(id).map(|it| (it.sizes(), essence(id, it))).unwrap_or_default();
        let growth: usize =
            change.sizes().iter().zip(old_sizes).map(|(new, old)| new.saturating_sub(old)).sum();
        if self.bytes + growth > MAX_BYTES {
            return Err(format!(
                "a session's configs and saved states may have {} MiB in all; remove some objects",
                MAX_BYTES >> 20
            )
            .into());
        }
        let entry = self.entries.entry(id).or_default();
        let (was_live, claim, version) = (entry.is_live(), entry.claim, entry.version());
        let edition = entry.edition();
        entry.merge(change);
        self.summary[bucket(id)] ^= old_essence ^ essence(id, entry);
        self.bytes =
            self.bytes + entry.sizes().iter().sum::<usize>() - old_sizes.iter().sum::<usize>();
        match (was_live, entry.is_live()) {
            (false, false) => {}
            (false, true) => events.push(Event::Added(id)),
            (true, false) => events.push(Event::Removed(id)),
            (true, true) => {
                events.extend((entry.edition() != edition).then_some(Event::Upgraded(id)));
                // State first, so that an heir carries on from its predecessor's last.
                events.extend((entry.version() != version).then_some(Event::Saved(id)));
                events.extend((entry.claim != claim).then_some(Event::Claimed(id)));
            }
        }
        Ok(())
    }

    pub(crate) fn get(&self, id: ObjectId) -> Option<&Entry> {
        self.entries.get(&id)
    }

    pub(crate) fn summary(&self) -> &[u64] {
        &self.summary
    }

    /// The entries, from `first` on, that the table with `summary` may lack. Nobody lacks a listed
    /// object that has never been touched.
    pub(crate) fn news_for(
        &self,
        summary: &[u64],
        first: ObjectId,
    ) -> impl Iterator<Item = (ObjectId, &Entry)> {
        self.entries.range(first..).map(|(id, entry)| (*id, entry)).filter(move |(id, entry)| {
            summary.get(bucket(*id)) != Some(&self.summary[bucket(*id)])
                && (entry.removed
                    || entry.claim != Claim::default()
                    || entry.edition() > Some((0, 0)))
        })
    }
}
