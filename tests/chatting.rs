//! People write to each other, and read later what was written.

use crate::support::secrets::contains;
use crate::support::{User, control_stream::ControlStream, eventually};
use serde_json::{Value, json};

fn say(session: &mut ControlStream, text: &str) {
    session.tell(json!({ "do": "say", "text": text }));
}

#[track_caller]
fn await_texts(session: &mut ControlStream, texts: &[&str]) {
    eventually("the chat is whole", || {
        let reply = session.tell(json!({ "do": "chat" }));
        let written = reply["messages"].as_array()?.iter().map(|message| message["text"].clone());
        (Value::from_iter(written) == json!(texts)).then_some(())
    });
}

#[test]
fn a_viewer_writes_and_a_late_joiner_reads_it_after_its_author_has_left() {
    let [teacher, student, latecomer] = [(); 3].map(|()| User::new());
    let (mut host, _) = teacher.host_jaw(&["--name", "Teacher"]);
    let link = host.viewers_link();
    let mut guest = student.join(&link);
    host.expect(json!({ "event": "peer", "state": "joined" }));
    say(&mut host, "Which side is broken?");
    guest.expect(json!({ "event": "chat", "peer": host.id(), "name": "Teacher", "text": "Which side is broken?" }));
    say(&mut guest, "<b>left</b>\u{1b}[2J\n=1+1 مرحبا");
    let answer = "<b>left</b> [2J =1+1 مرحبا";
    host.expect(json!({ "event": "chat", "peer": guest.id(), "text": answer }));
    assert!(
        guest
            .error_of(json!({ "do": "say", "text": "x".repeat(2001) }))
            .contains("send it in parts")
    );
    guest.quit();

    let mut late = latecomer.join(&link);
    late.expect(json!({ "event": "chat", "text": answer, "history": true }));
    await_texts(&mut late, &["Which side is broken?", answer]);
    assert!(!host.said().contains("left</b>"), "the chat stays out of logs");
}

#[test]
fn the_chat_is_kept_with_the_session_and_merged_when_people_meet_again() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    let mut guest = colleague.join(&link);
    say(&mut host, "a confidential remark");
    await_texts(&mut guest, &["a confidential remark"]);
    host.quit();
    say(&mut guest, "written alone");
    guest.quit();
    let journal = std::fs::read(colleague.await_journal("untouched")).unwrap();
    assert!(!contains(&journal, "confidential"));

    // A run that is killed before it has heard anything new must not lose what it began with.
    let (mut host, _) = surgeon.resume(&[]);
    host.expect(json!({ "event": "chat", "text": "a confidential remark", "history": true }));
    host.place("jaw", 1.0);
    surgeon.await_journal("unshared");
    host.kill();
    let (mut host, link) = surgeon.resume(&[]);
    await_texts(&mut host, &["a confidential remark"]);
    let _guest = colleague.join(&link);
    await_texts(&mut host, &["a confidential remark", "written alone"]);
}

#[test]
fn a_flood_is_refused_and_the_others_go_on() {
    let [teacher, student] = [(); 2].map(|()| User::new());
    let (mut host, link) = teacher.host_jaw(&[]);
    let mut guest = student.join(&link);
    let error = eventually("the flood is refused", || {
        let replies =
            (0..50).map(|nth| guest.attempt(json!({ "do": "say", "text": format!("spam {nth}") })));
        replies.last().unwrap()["error"].as_str().map(String::from)
    });
    assert!(error.contains("too fast"), "{error}");
    say(&mut host, "please stop");
    guest.expect(json!({ "event": "chat", "text": "please stop" }));
}
