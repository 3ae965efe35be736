//! Compares the binary layouts and the records of today's `plugin-api` with those of release 0.1.
#![cfg(test)]

use abi_stable::{StableAbi, abi_stability::abi_checking::check_layout_compatibility};
use std::collections::BTreeSet;

fn has_same_layout<Old: StableAbi, New: StableAbi>() -> bool {
    check_layout_compatibility(Old::LAYOUT, New::LAYOUT).is_ok()
        && check_layout_compatibility(New::LAYOUT, Old::LAYOUT).is_ok()
}

/// Asserts that each of these interfaces has the same name and layout in the two crates.
macro_rules! compare {
    ($old:ident, $new:ident: $($place:ident::$name:ident),*) => {$(
        let name = <$old::$place::$name as released_module::Interface>::NAME;
        assert_eq!(name, <$new::$place::$name as madake_module::Interface>::NAME);
        assert!(has_same_layout::<$old::$place::$name, $new::$place::$name>(), "{name} has changed");
    )*};
}

#[test]
fn every_interface_that_has_kept_its_revision_has_kept_its_layout() {
    assert!(has_same_layout::<released_module::kernel::Entry, madake_module::kernel::Entry>());
    compare!(released_module, madake_module: kernel::Callback, kernel::Kernel);
    compare!(released_object, madake_object: service::Calls, service::Objects, service::Queries);
    compare!(released_world, madake_world:
        asa::Asa, channels::Channels, console::Command, console::Console,
        counters::Counters, environment::Environment,
        relays::Courier, relays::Relays, sandbox::Sandbox, tracker::Tracker, transport::Transport,
        udp::Udp, viewer::Viewer
    );
    assert!(!has_same_layout::<released_world::channels::Event, madake_world::directory::Event>());
}

/// Asserts that random bytes which the release decodes as a record of this type decode to the same
/// value today. It evaluates to the number of distinct tags that were met.
macro_rules! tags_read_alike {
    ($($type:tt)*) => {{
        let mut random = fastrand::Rng::with_seed(1);
        let mut tags = BTreeSet::new();
        for _ in 0..20_000 {
            let mut record = [400_u32.to_le_bytes().into(), vec![random.u8(..24)]].concat();
            let greatest = random.u8(1..12);
            record.extend((1..400).map(|_| random.u8(..=greatest)));
            if let Some(old) = released_object::records::read::<released_object::$($type)*>(&record).next() {
                let new = madake_object::records::read::<madake_object::$($type)*>(&record).next().unwrap();
                // A private type that `Debug` shows has had its name changed.
                assert_eq!(format!("{old:?}").replace("Rest {", "MotionFields {"), format!("{new:?}"));
                assert_eq!(released_object::records::one(&old), madake_object::records::one(&new));
                tags.insert(record[4]);
            }
        }
        tags.len()
    }};
}

#[test]
fn every_released_record_means_what_it_did() {
    assert_eq!(tags_read_alike!(records::Event), 10);
    assert_eq!(tags_read_alike!(records::Effect), 17);
    assert_eq!(tags_read_alike!(records::Query), 4);
    assert_eq!(tags_read_alike!(Input), 7);
    assert_eq!(tags_read_alike!(Shape), 12);
    assert_eq!(tags_read_alike!(MotionUpdate), 3);
}
