//! The present interface, beside the frozen one.

use abi_stable::{StableAbi, abi_stability::abi_checking::check_layout_compatibility};
use std::collections::BTreeSet;

mod recompiled {
    use present_object as madake_object;

    include!("tally.rs");

    #[test]
    fn its_source_works_with_the_present_interface() {
        let mut pair = madake_object::Pair::<Tally>::new("{}").unwrap();
        pair.input(Input::Touch { part: Part::BODY, point: [0.0; 3] });
        assert_eq!(pair.replica().0, 1);
    }
}

fn fit<Old: StableAbi, New: StableAbi>() -> bool {
    check_layout_compatibility(Old::LAYOUT, New::LAYOUT).is_ok()
        && check_layout_compatibility(New::LAYOUT, Old::LAYOUT).is_ok()
}

macro_rules! compare {
    ($old:ident, $new:ident: $($place:ident::$name:ident),*) => {$(
        let name = <$old::$place::$name as madake_module::Interface>::NAME;
        assert_eq!(name, <$new::$place::$name as present_module::Interface>::NAME);
        assert!(fit::<$old::$place::$name, $new::$place::$name>(), "{name} has changed");
    )*};
}

#[test]
fn every_released_interface_keeps_its_name_and_layout() {
    assert!(fit::<madake_module::kernel::Entry, present_module::kernel::Entry>());
    compare!(madake_module, present_module: kernel::Callback, kernel::Kernel);
    compare!(madake_object, present_object: service::Calls, service::Objects, service::Queries);
    compare!(madake_world, present_world:
        asa::Asa, blobs::Blobs, bundles::Bundles, channels::Channels, console::Command,
        console::Console, counters::Counters, directory::Directory, discovery::Discovery,
        environment::Environment, link::Link, relays::Courier,
        relays::Relays, sandbox::Sandbox, tracker::Tracker,
        transport::Transport, udp::Udp, viewer::Viewer
    );
    assert!(!fit::<madake_world::channels::Event, present_world::directory::Event>());
}

/// Whatever the frozen crate reads as a record of this type, the present one must read as the same.
/// It gives the tags that were met.
macro_rules! tags_read_alike {
    ($($type:tt)*) => {{
        let (mut random, mut tags) = (fastrand::Rng::with_seed(1), BTreeSet::new());
        for _ in 0..20_000 {
            let mut record = [400_u32.to_le_bytes().into(), vec![random.u8(..24)]].concat();
            let greatest = random.u8(1..12);
            record.extend((1..400).map(|_| random.u8(..=greatest)));
            if let Some(old) = madake_object::records::read::<madake_object::$($type)*>(&record).next() {
                let new = present_object::records::read::<present_object::$($type)*>(&record).next().unwrap();
                assert_eq!(format!("{old:?}"), format!("{new:?}"));
                assert_eq!(madake_object::records::one(&old), present_object::records::one(&new));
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
