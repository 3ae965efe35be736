use super::*;
use madake_object::{Pair, Pose};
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
fn taking_hold_stops_it_where_it_is() {
    let mut pair = Pair::<Rigid>::new("{}").unwrap();
    pair.input(Input::Move(Motion { velocity: [1.0, 0.0, 0.0], growth: 2.0, ..Motion::default() }));
    pair.wait(SECOND);
    pair.input(TOUCH);
    pair.wait(SECOND);
    assert_eq!(pair.poses().map(|pose| pose.position), [[1.0, 0.0, 0.0]; 2]);
    assert_eq!(pair.replica().links[0].shown.scale_at(pair.now()), 2.0);
}

#[test]
fn each_part_has_a_packet_of_its_own() {
    let turn = Motion { spin: [1.0, 0.0, 0.0], ..Motion::default() };
    let [one, many] = ["[{}]", "[{}, {}, {}, {}]"].map(|parts| {
        let mut pair = Pair::<Rigid>::new(&format!(r#"{{"parts": {parts}}}"#)).unwrap();
        pair.input(Input::MovePart(Part(1), turn));
        pair.input(Input::MovePart(Part(9), turn));
        assert_eq!(pair.replica().links[1].shown, turn);
        pair.join_late().unwrap();
        assert_eq!(pair.replica().links[1].shown, turn);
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
