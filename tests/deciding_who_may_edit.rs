//! A teacher gives students a viewer's link, and lets one of them edit for a while.

use crate::support::{User, eventually, participant::Participant};
use serde_json::{Value, json};

const VIEWER: &str = "you are a viewer of this session";

fn role_of(participant: &mut Participant) -> Value {
    participant.tell(json!({ "do": "peers" }))["me"]["role"].take()
}

fn set_role(owner: &mut Participant, member: &mut Participant, role: &str) {
    owner.tell(json!({ "do": "role", "peer": member.id(), "role": role }));
    member.expect(json!({ "event": "role", "role": role }));
}

#[test]
fn a_viewer_follows_and_has_an_avatar_but_changes_nothing() {
    let [teacher, student] = [(); 2].map(|()| User::new());
    let (mut host, link) = teacher.host_jaw(&[]);
    let viewers_link = host.viewers_link();
    assert!(link.contains("&editor=") && !viewers_link.contains("editor="));
    let mut viewer = student.start(&[
        "open",
        &viewers_link,
        "--untrusted",
        "once",
        "--avatar",
        "madake/avatar",
        "--name",
        "Ana",
    ]);
    viewer.await_live(&["jaw"]);
    assert_eq!([role_of(&mut host), role_of(&mut viewer)], ["owner", "viewer"]);
    host.await_role_of(&viewer.id(), "viewer");
    viewer.await_role_of(&host.id(), "owner");
    viewer.tell(json!({ "do": "go", "position": [3, 0, 0] }));
    eventually("the avatar has moved", || (host.object("Ana")["position"][0] == 3.0).then_some(()));
    host.place("jaw", 1.0);
    viewer.await_place("jaw", 1.0);

    student.write_model("skull.stl", [0.0; 3], 160.0);
    for command in [
        json!({ "do": "place", "object": "jaw", "position": [0, 0, 0] }),
        json!({ "do": "grab", "object": "jaw" }),
        json!({ "do": "remove", "object": "jaw" }),
        json!({ "do": "lock", "object": "jaw" }),
        json!({ "do": "reset", "object": "jaw" }),
        json!({ "do": "units", "object": "jaw", "units": "m" }),
        json!({ "do": "split", "object": "jaw", "position": [1, 0, 0], "normal": [1, 0, 0] }),
        json!({ "do": "add", "name": "skull", "model": "skull.stl" }),
        json!({ "do": "undo" }),
    ] {
        let error = viewer.error_of(command);
        assert!(error.contains(VIEWER), "{error}");
    }
    assert!(
        viewer.error_of(json!({ "do": "share", "role": "editor" })).contains("no editor's link")
    );
    assert_eq!(viewer.tell(json!({ "do": "share" }))["role"], "viewer");
    let owner = host.id();
    assert!(
        viewer
            .error_of(json!({ "do": "dismiss", "peer": owner }))
            .contains("only the session's owner")
    );
    viewer.tell(json!({ "do": "save", "path": "notes.bar" }));
}

#[test]
fn a_viewer_edits_for_a_while_and_the_links_go_on_working() {
    let [teacher, student, colleague, latecomer] = [(); 4].map(|()| User::new());
    let (mut host, link) = teacher.host_jaw(&[]);
    let viewers_link = host.viewers_link();
    let mut viewer = student.join(&viewers_link);
    host.await_role_of(&viewer.id(), "viewer");
    set_role(&mut host, &mut viewer, "editor");
    viewer.await_live(&["jaw"]);
    viewer.pin("answer", "jaw");
    viewer.place("jaw", 1.0);
    viewer.tell(json!({ "do": "grab", "object": "jaw" }));
    host.await_object("jaw", "held", true);

    set_role(&mut host, &mut viewer, "viewer");
    assert!(viewer.error_of(json!({ "do": "remove", "object": "answer" })).contains(VIEWER));
    host.await_place("jaw", 1.0);
    host.place("jaw", 2.0);
    viewer.await_place("jaw", 2.0);
    assert_eq!([host.share(), host.viewers_link()], [link.clone(), viewers_link.clone()]);

    let mut editor = colleague.join(&link);
    editor.await_live(&["answer"]);
    editor.place("jaw", 3.0);
    let mut late = latecomer.join(&viewers_link);
    for member in [&mut host, &mut viewer, &mut late] {
        member.await_place("jaw", 3.0);
    }
}

#[test]
fn an_editor_who_is_made_a_viewer_stays_one_and_the_other_editors_go_on() {
    let [teacher, first, second] = [(); 3].map(|()| User::new());
    let (mut host, link) = teacher.host_jaw(&[]);
    let [mut demoted, mut editor] = [&first, &second].map(|user| user.join(&link));
    for guest in [&mut demoted, &mut editor] {
        host.await_role_of(&guest.id(), "editor");
    }
    set_role(&mut host, &mut demoted, "viewer");
    editor.await_live(&["jaw"]);
    editor.place("jaw", 1.0);
    demoted.await_place("jaw", 1.0);
    assert!(!editor.has_seen(json!({ "event": "role" })));

    demoted.quit();
    editor.quit();
    assert_eq!([&first, &second].map(|user| role_of(&mut user.join(&link))), ["viewer", "editor"]);
}

#[test]
fn with_the_owner_away_viewers_pass_the_work_on_and_editors_go_on() {
    let [teacher, first, second, colleague] = [(); 4].map(|()| User::new());
    let (mut host, _) = teacher.host_jaw(&[]);
    let mut viewer = first.join(&host.viewers_link());
    let link = viewer.share();
    let host_link = host.share();
    host.pin("note", "jaw");
    host.place("jaw", 1.0);
    viewer.await_place("jaw", 1.0);
    host.quit();

    let mut late = second.join(&link);
    late.await_live(&["note"]);
    late.await_place("jaw", 1.0);
    let mut editors_link: madake_registry::Link = link.parse().unwrap();
    editors_link.role = host_link.parse::<madake_registry::Link>().unwrap().role;
    let mut editor = colleague.join(&editors_link.to_string());
    editor.await_place("jaw", 1.0);
    editor.place("jaw", 2.0);
    late.await_place("jaw", 2.0);
    let error = editor.error_of(json!({ "do": "role", "peer": late.id(), "role": "editor" }));
    assert!(error.contains("only the session's owner"), "{error}");

    let (mut host, _) = teacher.resume(&[]);
    host.await_place("jaw", 2.0);
    host.await_role_of(&late.id(), "viewer");
    set_role(&mut host, &mut late, "editor");
}

#[test]
fn a_public_session_has_no_roles() {
    let teacher = User::new();
    // No other test hosts this model, so no other has the same public session.
    teacher.write_model("roleless.stl", [0.0; 3], 71.0);
    let (mut host, link) = teacher.host(&["roleless.stl", "--public"]);
    assert!(!link.contains("editor="));
    assert_eq!(role_of(&mut host), "editor");
    assert!(host.error_of(json!({ "do": "share", "role": "viewer" })).contains("no owner"));
}
