//! Answers the queries that an object may make while it handles an event.

use madake_module::Result;
use madake_module::abi::{RSlice, RVec};
use madake_object::records::{self, Query};
use madake_object::{Participant, service::QueriesProvider};
use madake_world::directory::{MAX_NAME_BYTES, ObjectId};
use madake_world::{Part, channels::Channels, scene::Scene};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

/// A shared index of objects by name. Two objects that were added concurrently can have the same
/// name.
#[derive(Clone, Default)]
pub(crate) struct NameIndex(Rc<RefCell<BTreeSet<(String, ObjectId)>>>);

impl NameIndex {
    pub(crate) fn insert(&self, name: &str, id: ObjectId) {
        self.0.borrow_mut().insert((name.into(), id));
    }

    pub(crate) fn remove(&self, name: &str, id: ObjectId) {
        self.0.borrow_mut().remove(&(name.into(), id));
    }

    /// `stem`, or if an object has that name, `stem` with the first number from 2 that none has.
    /// The stem is cut if the number would make the name too long.
    pub(crate) fn unused(&self, stem: &str) -> String {
        let numbered = (2..).map(|number| {
            let suffix = format!("-{number}");
            let end = stem.floor_char_boundary(MAX_NAME_BYTES - suffix.len());
            format!("{}{suffix}", &stem[..end])
        });
        let mut names = [stem.to_owned()].into_iter().chain(numbered);
        names.find(|name| self.find(name).is_none()).unwrap_or_default()
    }

    /// Fails if the user has given a name that an object has.
    pub(crate) fn expect_unused(&self, name: Option<&str>) -> Result<()> {
        match name.filter(|name| self.find(name).is_some()) {
            Some(name) => {
                Err(format!("there is an object named {name:?} already; choose another name")
                    .into())
            }
            None => Ok(()),
        }
    }

    /// The least id among the objects with this name.
    pub(crate) fn find(&self, name: &str) -> Option<ObjectId> {
        let namesakes = (name.to_owned(), ObjectId(0))..=(name.to_owned(), ObjectId(u64::MAX));
        self.0.borrow().range(namesakes).next().map(|(_, id)| *id)
    }
}

/// The provider of the `Queries` service that is passed to object modules.
pub(crate) struct QueryHandler {
    pub(crate) channels: Channels,
    pub(crate) scene: Scene,
    pub(crate) names: NameIndex,
}

impl QueriesProvider for QueryHandler {
    fn ask(&mut self, query: RSlice<'_, u8>) -> Result<RVec<u8>> {
        let mut answer = RVec::new();
        match records::read(&query).next() {
            Some(Query::Motion(name)) => {
                let motion = self
                    .names
                    .find(name)
                    .map(|id| self.scene.motion(id, Part::BODY))
                    .transpose()?;
                records::write(&mut answer, &motion.and_then(|motion| motion.into_option()));
            }
            Some(Query::Participants) => {
                let peers = self.channels.peers()?.into_iter().chain([self.channels.me()?]);
                let mut all: Vec<_> =
                    peers.map(|peer| Participant::new(peer.id, peer.name.into())).collect();
                all.sort_by_key(|participant| participant.id);
                records::write(&mut answer, &all);
            }
            _ => {}
        }
        Ok(answer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_numbered_name_is_never_too_long() {
        let names = NameIndex::default();
        let longest = "é".repeat(MAX_NAME_BYTES / 2);
        names.insert("jaw", ObjectId(1));
        names.insert(&longest, ObjectId(2));
        assert_eq!(names.unused("jaw"), "jaw-2");
        assert_eq!(names.unused(&longest), format!("{}-2", "é".repeat(99)));
    }
}
