//! Tests of `rigid`, each with an owner's instance and a replica.

use super::*;
use madake_object::{Pair, PeerId, Pose};
use std::time::Duration;

const TOUCH: Input = Input::Touch { part: Part::BODY, point: [0.0; 3] };
const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_spin_is_sent_once_and_reaches_a_late_joiner() {
    let mut pair = Pair::<Rigid>::new("{}").unwrap();
    pair.input(Input::Move(Motion { spin: [0.0, 0.1, 0.0], ..Motion::default() }));
    let sent = pair.bytes_sent();
    pair.wait(SECOND * 10);
    pair.join_late().unwrap();
    pair.wait(SECOND * 10);

    let [owner, replica] = pair.poses();
    assert!((owner.angle_to(Pose::default()) - 2.0).abs() < 1e-6);
    assert!(owner.angle_to(replica) < 1e-6);
    assert_eq!(pair.bytes_sent(), sent);
}

#[test]
fn a_state_that_was_saved_during_a_drag_does_not_fly_on() {
    let mut pair = Pair::<Rigid>::new("{}").unwrap();
    pair.input(TOUCH);
    for step in 1..=20 {
        pair.wait(SECOND / 100);
        pair.input(Input::Move(Motion::still(Pose::at([f64::from(step) / 100.0, 0.0, 0.0]))));
    }
    pair.join_late().unwrap();
    let [x, ..] = pair.replica().parts[0].shown.at(pair.now() + SECOND).position;
    assert!((x - 0.2).abs() < 0.001, "{x}");
}

#[test]
fn grabbing_stops_the_body_where_it_is() {
    let mut pair = Pair::<Rigid>::new("{}").unwrap();
    pair.input(Input::Move(Motion { velocity: [1.0, 0.0, 0.0], growth: 2.0, ..Motion::default() }));
    pair.wait(SECOND);
    pair.input(TOUCH);
    pair.wait(SECOND);
    assert_eq!(pair.poses().map(|pose| pose.position), [[1.0, 0.0, 0.0]; 2]);
    assert_eq!(pair.replica().parts[0].shown.scale_at(pair.now()), 2.0);
}

#[test]
fn each_part_has_a_packet_of_its_own() {
    let turn = Motion { spin: [1.0, 0.0, 0.0], ..Motion::default() };
    let [one, many] = ["[{}]", "[{}, {}, {}, {}]"].map(|parts| {
        let mut pair = Pair::<Rigid>::new(&format!(r#"{{"parts": {parts}}}"#)).unwrap();
        pair.input(Input::MovePart(Part(1), turn));
        pair.input(Input::MovePart(Part(9), turn));
        assert_eq!(pair.replica().parts[1].shown, turn);
        pair.join_late().unwrap();
        assert_eq!(pair.replica().parts[1].shown, turn);
        assert_eq!(pair.poses(), [Pose::default(); 2]);
        pair.bytes_sent()
    });
    assert_eq!(one, many);
}

#[test]
fn a_drag_is_predicted_and_ends_in_exactly_its_last_pose() {
    let bytes_of = |config| {
        let mut pair = Pair::<Rigid>::new(config).unwrap();
        pair.input(TOUCH);
        for frame in 0..120 {
            let angle = f64::from(frame) / 60.0;
            pair.wait(SECOND / 60);
            pair.input(Input::Move(Motion::still(
                Pose::at([angle.sin() / 10.0, 0.0, 0.0]).turned([0.0, angle, 0.0]),
            )));
            let [owner, replica] = pair.poses();
            assert!(owner.distance_to(replica) < 0.005, "frame {frame}");
        }
        pair.wait(SECOND / 5);
        let [owner, replica] = pair.poses();
        assert_eq!(owner, replica);
        pair.bytes_sent()
    };
    assert!(
        bytes_of("{}") * 5
            < bytes_of(r#"{"reckoning": {"millimetres": 0, "convergence": "snap"}}"#)
    );
}

#[test]
fn a_mistake_in_the_config_is_named() {
    for (config, word) in [
        (r#"{"reckoning": {"order": 3}}"#, "1 or 2"),
        (r#"{"reckoning": {"degrees": -1}}"#, "0 or more"),
        (r#"{"reckoning": {"convergence": "soft"}}"#, "cubic"),
        (r#"{"parts": [{"joint": 1}]}"#, "position"),
    ] {
        assert!(Pair::<Rigid>::new(config).err().unwrap().to_string().contains(word), "{config}");
    }
}

#[test]
fn parts_past_the_limit_are_refused() {
    let with =
        |count| Pair::<Rigid>::new(&format!(r#"{{"parts": [{}]}}"#, vec!["{}"; count].join(",")));
    assert_eq!(with(MAX_PARTS - 1).unwrap().replica().parts.len(), MAX_PARTS);
    assert!(with(MAX_PARTS).err().unwrap().to_string().contains("4096 parts"));
}

#[test]
fn a_damaged_config_is_refused_or_works() {
    let samples = [
        r#"{"model": "jaw.stl", "scale": 0.001, "colour": [1, 0.5, 0, 1], "label": "jaw"}"#,
        r#"{"parts": [{"shape": {"sphere": {"radius": 0.1}}, "position": [0, 1.5, 2]}]}"#,
        r#"{"reckoning": {"order": 1, "millimetres": 2, "degrees": 1, "convergence": "linear"}}"#,
    ];
    madake_fuzz::text(&samples, 3000, |config| {
        let Ok(mut pair) = Pair::<Rigid>::new(config) else { return false };
        pair.input(TOUCH);
        pair.input(Input::Move(Motion::still(Pose::at([1.0, 0.0, 0.0]))));
        pair.wait(SECOND);
        assert!(pair.poses().iter().all(|pose| pose.is_valid()));
        true
    });
}

#[test]
fn damaged_packets_show_only_valid_motions() {
    /// A test object whose config is a list of bytes, which it receives as a message when it is
    /// created.
    struct Preloaded(Rigid);
    impl Object for Preloaded {
        fn create(context: &mut Context, setup: Setup) -> Result<Self> {
            let (bytes, now) = (setup.config::<Vec<u8>>()?, context.now());
            let mut rigid = Rigid::create(context, Setup::new("rigid", setup.pose, 0, "{}"))?;
            rigid.receive(context, Message::new(PeerId(0), now, &bytes));
            Ok(Self(rigid))
        }
    }
    let (still, now) = (Motion::still(Pose::at([1.0, 2.0, 3.0])), Time::default());
    let moving = Motion { spin: [0.0, 1.0, 0.0], growth: 2.0, until: now + SECOND, ..still };
    let packets = [
        ControlPacket { subject: 0, update: MotionUpdate::new(&moving, now) },
        ControlPacket { subject: 1, update: MotionUpdate::rounded(&moving, now) },
        ControlPacket { subject: 1, update: MotionUpdate::rounded(&still, now) },
    ];
    madake_fuzz::bytes(
        &packets.map(|packet| postcard::to_stdvec(&packet).unwrap()),
        1500,
        |bytes| {
            let shown =
                Pair::<Preloaded>::new(&format!("{bytes:?}")).unwrap().replica().0.parts[0].shown;
            assert!(shown.is_valid());
            shown != Motion::default()
        },
    );
}

#[test]
fn packets_are_as_released() {
    let still = Motion::still(Pose::at([1.0, 2.0, 3.0]));
    let moving = Motion { velocity: [4.0; 3], spin: [0.5; 3], scale: 2.0, ..still };
    let packet = |encoding: MotionEncoder, motion| ControlPacket {
        subject: 5,
        update: encoding(motion, Time::default()),
    };
    let packets = [
        ("still", packet(MotionUpdate::new, &still)),
        ("still-rounded", packet(MotionUpdate::rounded, &still)),
        ("moving", packet(MotionUpdate::new, &moving)),
        ("moving-rounded", packet(MotionUpdate::rounded, &moving)),
    ];
    madake_fuzz::pin_serialised("src/packet.pinned", &packets);
}
