//! Avatars and marks (pins, cuts and tints), as the other participants see them.

use crate::support::participant::{Participant, pose};
use crate::support::pictures::{self, find, is_bone};
use crate::support::{User, eventually};
use madake_world::Pose;
use serde_json::{Value, json};

fn avatars(session: &mut Participant) -> Vec<Value> {
    let objects = session.tell(json!({ "do": "objects" }))["objects"].as_array().unwrap().clone();
    objects.into_iter().filter(|object| !object["avatar_of"].is_null()).collect()
}

fn host_a_model(user: &User) -> (Participant, String) {
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    user.host(&["jaw.stl", "--size", "320x240"])
}

#[test]
fn an_avatar_shows_where_its_participant_looks_from_and_goes_with_them() {
    let (surgeon, colleague) = (User::new(), User::new());
    let (mut host, link) = host_a_model(&surgeon);
    let mut guest = colleague.start(&[
        "open",
        &link,
        "--untrusted",
        "once",
        "--name",
        "Guest",
        "--avatar",
        "madake/avatar",
    ]);
    assert!(
        guest.error_of(json!({ "do": "view", "follow": host.id() })).contains("shows an avatar")
    );
    guest.tell(json!({ "do": "view", "eye": [0, 0, 1], "target": [0, 0, 0] }));
    let avatar = eventually("the avatar is in place", || {
        avatars(&mut host).pop().filter(|avatar| pose(avatar).position[2] > 0.1)
    });
    assert_eq!(avatar["avatar_of"], guest.id());
    host.error_of(json!({ "do": "grab", "object": avatar["id"] }));

    host.tell(json!({ "do": "view", "follow": "Guest" }));
    guest.tell(json!({ "do": "view", "eye": [0.3, 0.2, -0.1], "target": [0.04, 0.04, 0.04] }));
    eventually("the host looks from the same place", || {
        let eye =
            serde_json::from_value(host.tell(json!({ "do": "view" }))["eye"].clone()).unwrap();
        (Pose::at(eye).distance_to(Pose::at([0.3, 0.2, -0.1])) < 1e-4).then_some(())
    });
    drop(guest);
    eventually("the avatar has gone", || avatars(&mut host).is_empty().then_some(()));
}

#[test]
fn a_participant_appears_as_a_module_of_their_own_which_the_others_fetch() {
    let (surgeon, colleague) = (User::new(), User::new());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    colleague.make_drone();
    surgeon.trust(&colleague);
    let (mut host, link) = surgeon.host(&["jaw.stl"]);
    let mut guest =
        colleague.start(&["open", &link, "--untrusted", "once", "--avatar", "drone.bar"]);
    let avatar = eventually("the avatar runs", || {
        avatars(&mut host).pop().filter(|avatar| avatar["state"] == "live")
    });
    assert_eq!((&avatar["module"], &avatar["avatar_of"]), (&json!("example/drone"), &guest.id()));
    guest.quit();
    host.expect(json!({ "event": "module", "name": "example/drone", "state": "unloaded" }));
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_late_joiner_sees_the_marks_and_they_move_with_the_model() {
    let (surgeon, colleague) = (User::new(), User::new());
    let (mut host, link) = host_a_model(&surgeon);
    let mark = |name: &str, config: Value| json!({ "do": "add", "name": name, "module": "madake/marks", "config": config });
    let look = |user, session: &mut Participant| {
        session.tell(json!({ "do": "view", "eye": [0.04, 0.04, -0.5], "target": [0.04, 0.04, 0] }));
        pictures::take(user, session)
    };
    let is_green = |[red, green, blue]: [u8; 3]| green > 120 && red < 70 && blue < 70;
    let (whole, _) = find(&look(&surgeon, &mut host), is_bone);
    host.tell(mark(
        "cut",
        json!({ "kind": "cut", "at": { "object": "jaw", "normal": [0, 1, 0] } }),
    ));
    let (rest, _) = find(&look(&surgeon, &mut host), is_bone);
    assert!(
        (rest / whole - 0.75).abs() < 0.05,
        "the upper half of a triangle is a quarter of it: {rest} of {whole}"
    );

    host.tell(mark("pin", json!({ "kind": "pin", "colour": [0, 1, 0, 1], "at": { "object": "jaw", "position": [0, -0.02, -0.04], "normal": [0, 0, -1] } })));
    let mut guest = colleague.start(&["open", &link, "--untrusted", "once", "--size", "320x240"]);
    guest.await_live(&["jaw", "cut", "pin"]);
    let (share, [_, top, ..]) = find(&look(&colleague, &mut guest), is_green);
    assert!(share > 0.0);
    host.tell(json!({ "do": "place", "object": "jaw", "position": [0.04, 0.09, 0.04] }));
    eventually("the pin has risen", || {
        (find(&look(&colleague, &mut guest), is_green).1[1] < top - 0.15).then_some(())
    });

    host.tell(mark(
        "veil",
        json!({ "kind": "tint", "at": { "object": "jaw" }, "colour": [1, 1, 1, 0] }),
    ));
    eventually("the model is hidden", || {
        (find(&look(&colleague, &mut guest), is_bone).0 < whole / 20.0).then_some(())
    });
}

#[test]
fn a_presenter_brings_everyone_to_their_view_and_each_may_leave_it() {
    let [teacher, student, latecomer] = [(); 3].map(|()| User::new());
    let (mut host, link) = teacher.host_jaw(&["--avatar", "madake/avatar"]);
    let look_from = |participant: &mut Participant, x: f64| {
        participant.tell(json!({ "do": "view", "eye": [x, 0, 1], "target": [0, 0, 0] }));
    };
    let await_eye = |participant: &mut Participant, x: f64| {
        eventually("the view has moved", || {
            participant.tell(json!({ "do": "view" }))["eye"][0]
                .as_f64()
                .filter(|eye| (eye - x).abs() < 1e-3)
        });
    };
    let mut guest = student.join(&link);
    look_from(&mut guest, -5.0);
    assert!(guest.error_of(json!({ "do": "present" })).contains("--avatar"));
    look_from(&mut host, 1.0);
    eventually("the host has an avatar", || {
        (host.attempt(json!({ "do": "present" }))["ok"] == true).then_some(())
    });
    await_eye(&mut guest, 1.0);

    look_from(&mut guest, -5.0);
    look_from(&mut host, 2.0);
    let mut late = latecomer.join(&link);
    await_eye(&mut late, 2.0);
    look_from(&mut host, 3.0);
    await_eye(&mut late, 3.0);
    await_eye(&mut guest, -5.0);
}
