//! Ownership: passing an object to another participant, contested grabs, and the fidelity at which
//! a receiver follows.

use crate::support::{User, eventually, on_every_transport};
use serde_json::json;

on_every_transport!(
    #[cfg_attr(not(target_os = "linux"), ignore = "needs a pseudo-terminal")]
    an_object_passes_only_to_somebody_who_accepts_it
);
fn an_object_passes_only_to_somebody_who_accepts_it(transport: &str) {
    let [surgeon, colleague, sceptic] = [(); 3].map(|()| User::new());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    surgeon.make_drone();
    let (mut host, link) = surgeon.host(&["jaw.stl", "--transport", transport]);
    host.tell(json!({ "do": "add", "name": "drone", "module": "drone.bar" }));
    let mut guest = colleague.start(&["open", &link, "--untrusted", "once", "--name", "Guest"]);
    guest.await_object("drone", "state", "live");
    // The sceptic approves the session, and leaves the trust question about the drone unanswered.
    let mut careful = sceptic.start_in_terminal(&["open", &link, "--name", "Sceptic"]);
    careful.await_words("[t]rust this signer");
    careful.type_line("once");
    careful.await_words("NATIVE CODE");
    host.expect(json!({ "event": "peer", "name": "Sceptic" }));

    assert!(
        host.error_of(json!({ "do": "pass", "object": "drone", "to": "Sceptic" }))
            .contains("not accepted")
    );
    assert_eq!(host.object("drone")["owner"], host.id());
    assert!(
        host.error_of(json!({ "do": "pass", "object": "drone", "to": "Nobody" }))
            .contains("no peer")
    );

    host.tell(json!({ "do": "grab", "object": "jaw" }));
    host.tell(json!({ "do": "place", "object": "jaw", "position": [1, 2, 3] }));
    for name in ["jaw", "drone"] {
        host.tell(json!({ "do": "pass", "object": name, "to": "Guest" }));
        assert_eq!(
            [host.object(name)["owner"].clone(), guest.object(name)["owner"].clone()],
            [guest.id(), guest.id()]
        );
    }
    assert_eq!(guest.object("jaw")["position"], json!([1.0, 2.0, 3.0]));
}

on_every_transport!(a_receiver_at_low_fidelity_gets_fewer_updates_and_the_same_last_pose);
fn a_receiver_at_low_fidelity_gets_fewer_updates_and_the_same_last_pose(transport: &str) {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = user.host(&["jaw.stl", "--transport", transport]);
    let mut guests = [user.join(&link), user.join(&link)];
    guests[0].tell(json!({ "do": "fidelity", "level": "low" }));
    assert!(
        guests[1]
            .error_of(json!({ "do": "fidelity", "level": "best" }))
            .contains("low, medium or high")
    );
    host.tell(json!({ "do": "grab", "object": "jaw" }));
    for step in 0..=1000 {
        host.tell(json!({ "do": "place", "object": "jaw", "position": [step, 0, 0] }));
    }
    let [low, high] = guests.each_mut().map(|guest| {
        guest.await_object("jaw", "position", json!([1000.0, 0.0, 0.0]));
        guest.count("bytes_received")
    });
    assert!(low * 2 < high, "{low} bytes against {high}");
}

#[test]
fn of_four_who_grab_at_once_each_loser_is_told() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = user.host(&["jaw.stl"]);
    let mut rivals = [(); 4]
        .map(|()| user.start(&["open", &link, "--untrusted", "once", "--impair", "delay=500ms"]));
    for rival in &mut rivals {
        rival.await_live(&["jaw"]);
    }
    for rival in &mut rivals {
        rival.type_line(json!({ "do": "grab", "object": "jaw" }));
    }
    let have_grabbed =
        rivals.each_mut().map(|rival| rival.expect(json!({ "reply": "grab" }))["ok"] == true);
    let winner = eventually("all agree who holds it", || {
        let jaw = Some(host.object("jaw")).filter(|jaw| jaw["held"] == true)?;
        let agree = rivals.iter_mut().all(|rival| rival.object("jaw")["owner"] == jaw["owner"]);
        agree.then(|| jaw["owner"].clone())
    });
    for (rival, has_grabbed) in rivals.iter_mut().zip(have_grabbed) {
        let lost = json!({ "event": "grab-lost", "name": "jaw" });
        if has_grabbed && rival.id() != winner {
            rival.expect(lost);
            rival.await_words("you no longer hold jaw");
        } else {
            assert!(!rival.has_seen(lost));
        }
    }
}
