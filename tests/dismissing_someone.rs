//! The owner dismisses a participant, and the session's key changes.

use crate::support::cheater::{Cheater, peer_number};
use crate::support::clinic::{Clinic, join_without_udp};
use crate::support::secrets::contains;
use crate::support::{User, eventually, on_every_transport, participant::Participant, web};
use madake_registry::{Bundle, BundleError, Link};
use serde_json::json;

/// Returns the new link.
fn dismiss(owner: &mut Participant, member: &mut Participant) -> String {
    let link = owner.tell(json!({ "do": "dismiss", "peer": member.id() }))["url"].take();
    assert!(!member.await_exit().success());
    member.await_words("the owner has dismissed you");
    link.as_str().unwrap().into()
}

fn assert_is_shut_out(user: &User, link: &str, why: &str) {
    let mut participant = user.start(&["open", link, "--untrusted", "once"]);
    assert!(!participant.await_exit().success());
    participant.await_words(why);
}

fn opens_with(link: &str, file: &[u8]) -> bool {
    let key = link.parse::<Link>().unwrap().key;
    match Bundle::read_from(std::io::Cursor::new(file.to_vec()), key) {
        Err(BundleError::Sealed) => false,
        outcome => outcome.is_ok(),
    }
}

fn those_who_stay_notice_nothing(transport: &str) {
    let [teacher, colleague, student, intruder, stranger] = [(); 5].map(|()| User::new());
    let (mut host, old_link) = teacher.host_jaw(&["--transport", transport]);
    let mut editor = colleague.join(&old_link);
    let mut viewer = student.join(&host.viewers_link());
    let mut unwanted = intruder.join(&old_link);
    let unwanted_id = unwanted.id();
    for member in [&mut editor, &mut viewer, &mut unwanted] {
        host.expect(json!({ "event": "peer", "peer": member.id() }));
    }
    editor.await_live(&["jaw"]);
    editor.tell(json!({ "do": "grab", "object": "jaw" }));

    let new_link = dismiss(&mut host, &mut unwanted);
    editor.place("jaw", 1.0);
    editor.tell(json!({ "do": "release", "object": "jaw" }));
    colleague.write_model("skull.stl", [0.0; 3], 160.0);
    editor.tell(json!({ "do": "add", "name": "skull", "model": "skull.stl" }));
    for member in [&mut host, &mut editor, &mut viewer] {
        member.await_place("jaw", 1.0);
        member.await_live(&["skull"]);
        member.expect(json!({ "event": "peer", "peer": unwanted_id, "state": "left" }));
        for event in [
            json!({ "event": "peer", "state": "left" }),
            json!({ "event": "role" }),
            json!({ "event": "grab-lost" }),
        ] {
            assert!(!member.has_come(&event), "{event}");
        }
    }

    assert_is_shut_out(&intruder, &old_link, "the owner has dismissed somebody");
    assert_is_shut_out(&stranger, &old_link, "as when the owner dismisses somebody");
    stranger.join(&new_link).await_live(&["jaw", "skull"]);
}

on_every_transport!(those_who_stay_notice_nothing);

#[test]
fn a_recording_of_all_the_traffic_gives_the_dismissed_nothing() {
    let clinic = Clinic::start(&[]);
    let [colleague, intruder] = [(); 2].map(|()| User::new());
    let (mut host, old_link) = clinic.host();
    let [mut editor, mut unwanted] =
        [&colleague, &intruder].map(|user| join_without_udp(user, &old_link));
    let ids = [&mut host, &mut editor, &mut unwanted].map(|member| peer_number(&member.id()));
    host.await_role_of(&editor.id(), "editor");
    host.await_role_of(&unwanted.id(), "editor");
    let mut recorder = Cheater::connect(&old_link, &ids);
    let has_read = |recorder: &Cheater, text: &str| {
        recorder.messages.iter().any(|message| contains(&message.bytes, text))
    };
    eventually("the recorder is listening", || {
        recorder.listen();
        recorder.has_heard(ids[0]).then_some(())
    });
    host.pin("before", "jaw");
    eventually("the recorder reads the pin", || {
        recorder.listen();
        has_read(&recorder, "text of before").then_some(())
    });

    let new_link = dismiss(&mut host, &mut unwanted);
    recorder.listen();
    recorder.datagrams.clear();
    editor.pin("after", "jaw");
    colleague.write_model("skull.stl", [0.0; 3], 160.0);
    editor.tell(json!({ "do": "add", "name": "skull", "model": "skull.stl" }));
    host.await_live(&["after", "skull"]);
    eventually("more traffic has been recorded", || {
        recorder.listen();
        (recorder.datagrams.len() > 30).then_some(())
    });
    // The access channel has only what is public, or sealed for one member.
    assert!(recorder.datagrams.iter().all(|(header, is_open)| *is_open == (header.channel == 64)));
    let new_key = new_link.parse::<Link>().unwrap().key.unwrap().0;
    assert!(recorder.messages.iter().all(|message| !contains(&message.bytes, new_key)));
    assert!(!has_read(&recorder, "text of after"));

    let response = web::get(&old_link, "*/*");
    let body_start = response.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4;
    let served =
        colleague.path("home/cache/bundles").read_dir().unwrap().map(|file| file.unwrap().path());
    let served = served.filter(|path| path.extension() == Some("sealed".as_ref()));
    let mut files = Vec::from_iter(served.map(|path| std::fs::read(path).unwrap()));
    assert_eq!(files.len(), 2, "the editor has the session and the skull");
    files.push(response[body_start..].into());
    let opened = Vec::from_iter(
        files.iter().map(|file| [&old_link, &new_link].map(|link| opens_with(link, file))),
    );
    assert_eq!(opened, [[false, true]; 3]);
}

#[test]
fn an_editor_who_was_away_is_let_back_in_with_her_work_and_those_who_stayed_need_no_new_link() {
    let [teacher, colleague, student, intruder] = [(); 4].map(|()| User::new());
    let (mut host, old_link) = teacher.host_jaw(&[]);
    let mut away = colleague.join(&old_link);
    away.await_live(&["jaw"]);
    host.quit();
    away.pin("homework", "jaw");
    away.quit();

    let (mut host, _) = teacher.resume(&[]);
    let mut stayer = student.join(&old_link);
    let mut new_link = String::new();
    // The second dismissal shows that a link may be several keys behind.
    for link in [Some(old_link.clone()), None] {
        let mut unwanted = intruder.join(&link.unwrap_or(new_link));
        host.await_role_of(&unwanted.id(), "editor");
        host.await_role_of(&stayer.id(), "editor");
        new_link = dismiss(&mut host, &mut unwanted);
    }
    stayer.quit();
    host.quit();
    let (mut host, resumed_link) = teacher.resume(&[]);
    assert_eq!(resumed_link, new_link);

    assert_is_shut_out(
        &colleague,
        &old_link,
        "any work that is kept here will then reach the others",
    );
    assert!(host.object("homework").is_null());
    let _back = colleague.join(&new_link);
    host.await_live(&["homework"]);

    let mut stayer = student.join(&old_link);
    stayer.await_live(&["homework"]);
    stayer.place("jaw", 1.0);
    host.await_place("jaw", 1.0);
}
