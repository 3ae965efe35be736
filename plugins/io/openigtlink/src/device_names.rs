//! Gives each outgoing object a unique OpenIGTLink device name. Other programs tell transforms
//! apart by device name alone, and some read only the 20 bytes in the header.

use crate::message::{CRC, NAME_WIDTH};
use madake_world::directory::ObjectId;
use std::collections::{HashMap, HashSet};

/// How many bytes of its start a shortened name keeps.
const PREFIX_BYTES: usize = 6;
/// How many bytes of its end a shortened name keeps. Names often differ only in a final number.
const SUFFIX_BYTES: usize = 8;

#[derive(Debug, PartialEq)]
pub(crate) struct DeviceName {
    pub(crate) full: String,
    /// The name for the header's device name field. It is derived from `full` alone, so it is the
    /// same in every session.
    pub(crate) short: String,
}

impl DeviceName {
    fn new(full: String) -> Self {
        if full.len() <= NAME_WIDTH {
            return Self { short: full.clone(), full };
        }
        let start = &full[..full.floor_char_boundary(PREFIX_BYTES)];
        let end = &full[full.ceil_char_boundary(full.len() - SUFFIX_BYTES)..];
        let checksum = CRC.checksum(full.as_bytes()) as u16;
        Self { short: format!("{start}~{end}~{checksum:04x}"), full }
    }
}

/// The device names in use. An object keeps its name for as long as it is sent, and no two objects
/// share a name.
#[derive(Default)]
pub(crate) struct DeviceNames {
    assigned: HashMap<ObjectId, DeviceName>,
    /// The short forms of the assigned names.
    taken: HashSet<String>,
}

impl DeviceNames {
    /// The device name of `object`, which is assigned at the first call. If another object has the
    /// same name or short form, a number is appended.
    pub(crate) fn assign(&mut self, object: ObjectId, name: &str) -> &DeviceName {
        self.assigned.entry(object).or_insert_with(|| {
            let mut candidate = DeviceName::new(name.into());
            let mut number = 1;
            while !self.taken.insert(candidate.short.clone()) {
                number += 1;
                candidate = DeviceName::new(format!("{name} ({number})"));
            }
            candidate
        })
    }

    /// Frees the device names of all objects that are not in `objects`.
    pub(crate) fn retain(&mut self, objects: &HashSet<ObjectId>) {
        for (_, name) in self.assigned.extract_if(|object, _| !objects.contains(object)) {
            self.taken.remove(&name.short);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_shortened_between_characters() {
        let name = DeviceName::new(format!("a{}", "顎".repeat(8)));
        assert!(name.short.starts_with("a顎~顎顎~") && name.short.len() <= NAME_WIDTH);
    }

    #[test]
    fn duplicate_names_are_numbered_and_stay_assigned() {
        let [first, second, third] = [1, 2, 3].map(ObjectId);
        let mut names = DeviceNames::default();
        assert_eq!(names.assign(first, "jaw").short, "jaw");
        assert_eq!(names.assign(second, "jaw").short, "jaw (2)");
        names.retain(&[second].into());
        assert_eq!(names.assign(second, "jaw").short, "jaw (2)");
        assert_eq!(names.assign(third, "jaw").short, "jaw");
    }
}
