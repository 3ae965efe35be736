//! People talk to each other, with files or with PulseAudio's null devices in place of real ones.

use crate::support::cheater::Cheater;
use crate::support::clinic::Clinic;
use crate::support::pictures::SELECTED;
use crate::support::sound::{AUDIBLE, SoundServer};
use crate::support::{User, eventually, participant::Participant, pictures, screen::Screen};
use serde_json::json;

const SPEAKS: [&str; 2] = ["--set", "voice.input=babble.wav"];
const LISTENS: [&str; 2] = ["--set", "voice.output=heard.wav"];
const VOICE_CHANNEL: u64 = 8;

fn join_to_speak(user: &User, link: &str) -> Participant {
    user.write_babble("babble.wav", 200);
    user.join_with(link, &[&SPEAKS[..], &["--name", "Ana", "--avatar", "madake/avatar"]].concat())
}

fn is_silent(peaks: [f32; 2]) -> bool {
    peaks == [0.0; 2]
}

fn is_audible(peaks: [f32; 2]) -> bool {
    peaks[0].max(peaks[1]) > AUDIBLE
}

#[test]
fn a_voice_comes_from_its_avatar_at_any_distance_and_only_while_the_microphone_is_on() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&LISTENS);
    let mut guest = join_to_speak(&colleague, &link);
    let id = guest.id();
    guest.tell(json!({ "do": "go", "position": [5000, 0, 0] }));
    host.await_position("Ana", [5000.0, 0.0, 0.0]);
    assert_eq!(guest.tell(json!({ "do": "voice" }))["microphone"], false);
    assert!(surgeon.read_wav("heard.wav").iter().all(|sample| *sample == 0.0));

    guest.set_microphone(true);
    host.expect(json!({ "event": "speaking", "peer": id, "on": true }));
    surgeon.await_sound("heard.wav", "she is on the right", |[left, right]| {
        right > 0.1 && right > 2.0 * left
    });
    eventually("her meter moves", || {
        (guest.tell(json!({ "do": "voice" }))["level"].as_f64()? > 0.3).then_some(())
    });
    guest.tell(json!({ "do": "go", "position": [-1, 0, 0] }));
    surgeon.await_sound("heard.wav", "she is on the left", |[left, right]| {
        left > 0.1 && left > 2.0 * right
    });

    host.tell(json!({ "do": "volume", "peer": "Ana", "volume": 0 }));
    surgeon.await_sound("heard.wav", "she is turned down", is_silent);
    assert!(
        host.error_of(json!({ "do": "volume", "peer": "Ana", "volume": -1 }))
            .contains("from 0 to 4")
    );
    host.tell(json!({ "do": "volume", "peer": "Ana", "volume": 1 }));
    for stop in
        [json!({ "do": "microphone", "paused": true }), json!({ "do": "microphone", "on": false })]
    {
        guest.set_microphone(true);
        surgeon.await_sound("heard.wav", "she is heard", is_audible);
        guest.tell(stop);
        host.await_speaking(&id, false);
        surgeon.await_sound("heard.wav", "she is silent", is_silent);
    }
}

#[test]
fn silence_sends_nothing_and_a_muted_member_is_not_heard_even_with_an_altered_program() {
    let clinic = Clinic::start(&[]);
    let (mut host, _) = clinic.host();
    let link = host.viewers_link();
    host.tell(json!({ "do": "device", "kind": "output", "device": "heard.wav" }));
    let mut cheater = Cheater::connect(&link, &[]);
    let student = User::new();
    student.write_babble("babble.wav", 2);
    let mut guest = student.join_with(&link, &SPEAKS);
    let id = guest.id();
    let frames = |cheater: &mut Cheater| {
        cheater.listen();
        let voices = cheater.messages.iter().filter(|message| message.channel == VOICE_CHANNEL);
        Vec::from_iter(voices.map(|message| message.bytes.clone()))
    };
    guest.set_microphone(true);
    eventually("she speaks", || (frames(&mut cheater).len() > 50).then_some(()));
    guest.expect(json!({ "event": "speaking", "peer": id, "on": false }));
    let length = clinic.surgeon.read_wav("heard.wav").len();
    eventually("two more seconds pass", || {
        cheater.listen();
        (clinic.surgeon.read_wav("heard.wav").len() > length + 192_000).then_some(())
    });
    let recorded = frames(&mut cheater);
    assert!(recorded.len() < 125, "{} frames for 2 s of speech", recorded.len());

    assert!(
        guest
            .error_of(json!({ "do": "mute", "peer": host.id() }))
            .contains("only the session's owner")
    );
    host.tell(json!({ "do": "mute", "peer": id }));
    guest.expect(json!({ "event": "microphone", "on": false }));
    assert!(guest.error_of(json!({ "do": "microphone", "on": true })).contains("muted you"));
    host.tell(json!({ "do": "mute", "peer": id, "muted": false }));
    guest.await_words("turn your microphone on again");
    assert_eq!(guest.tell(json!({ "do": "voice" }))["microphone"], false);

    // The cheater replays her frames, among damaged and oversized ones.
    let mut replayed = recorded.iter().cycle();
    let mut random = fastrand::Rng::with_seed(1);
    let mut shout = |cheater: &mut Cheater| {
        cheater.listen();
        let frame = replayed.next().unwrap();
        cheater.send_as(Cheater::ID, VOICE_CHANNEL, frame);
        let mut damaged = frame.clone();
        damaged[random.usize(..frame.len())] = random.u8(..);
        damaged.resize(random.usize(..1000), 0xff);
        cheater.send_as(Cheater::ID, VOICE_CHANNEL, &damaged);
    };
    for (is_muted, is_wanted) in [(false, is_audible as fn(_) -> _), (true, is_silent)] {
        eventually("the owner is obeyed", || {
            shout(&mut cheater);
            is_wanted(clinic.surgeon.recent_peaks("heard.wav")).then_some(())
        });
        host.type_line(json!({ "do": "mute", "peer": "cheater", "muted": !is_muted }));
    }
}

#[test]
fn in_a_world_with_cells_a_voice_fades_with_distance() {
    let [builder, visitor] = [(); 2].map(|()| User::new());
    let (_host, link) = builder.host_jaw(&[&LISTENS[..], &["--cell", "100"]].concat());
    let mut guest = join_to_speak(&visitor, &link);
    guest.set_microphone(true);
    let mut walk = |z: f64, what, is_wanted: fn([f32; 2]) -> bool| {
        guest.tell(json!({ "do": "go", "position": [0, 0, z] }));
        builder.await_sound("heard.wav", what, is_wanted);
    };
    walk(5.0, "she is near", |[left, _]| left > 0.15);
    walk(70.0, "she is faint", |[left, _]| left > 0.02 && left < 0.1);
    walk(700.0, "she is out of range", is_silent);
    walk(-5.0, "she is back", |[left, _]| left > 0.15);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a system that can have no sound server")]
fn with_no_sound_device_or_a_bad_file_the_session_goes_on_and_says_why() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    let mut guest = join_to_speak(&colleague, &link);
    guest.set_microphone(true);
    host.await_words("you cannot hear them: this computer has no sound server");
    let on = json!({ "do": "microphone", "on": true });
    assert!(host.error_of(on.clone()).contains("no sound server"));

    surgeon.write("notes.wav", "not sound");
    for (file, why) in
        [("notes.wav", "save it as a WAV file"), ("missing.wav", "cannot read missing.wav")]
    {
        host.tell(json!({ "do": "device", "kind": "input", "device": file }));
        let error = host.error_of(on.clone());
        assert!(error.contains(why), "{error}");
    }
    host.tell(json!({ "do": "device", "kind": "output", "device": "notes.wav" }));
    host.await_words("it is no WAV file");
    assert_eq!(surgeon.read_text("notes.wav"), "not sound");
    host.place("jaw", 1.0);
    guest.await_place("jaw", 1.0);
}

#[test]
fn handball_is_heard_until_the_sounds_are_turned_down() {
    let player = User::new();
    player.write_session_of("handball", "speed = 4");
    let options = ["handball", "--untrusted", "once", "--set", "example/handball.bot=true"];
    let (mut host, _) = player.host(&[&options[..], &LISTENS].concat());
    player.await_sound("heard.wav", "the ball bounces", is_audible);
    host.tell(json!({ "do": "volume", "volume": 0 }));
    player.await_sound("heard.wav", "the court is silent", is_silent);
    assert!(!host.said().contains("sound"), "{}", host.said());
}

#[test]
#[ignore = "needs PulseAudio"]
fn devices_are_listed_chosen_and_unplugged() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let speakers = SoundServer::start(&surgeon, 1.0);
    let microphone = SoundServer::start(&colleague, 1.0);
    let (mut host, link) = surgeon.host_jaw(&[]);
    let mut guest = colleague.join(&link);
    let devices = guest.tell(json!({ "do": "devices" }))["devices"].take();
    assert_eq!(devices[0], json!({ "kind": "input", "id": "microphone", "name": "Headset" }));
    assert_eq!(devices[1], json!({ "kind": "output", "id": "speakers", "name": "Speakers" }));
    let recorders =
        || microphone.pactl("list source-outputs").matches("application.name = \"Madake\"").count();
    assert_eq!(recorders(), 0);

    colleague.write_babble("babble.wav", 20);
    let _speech = microphone.keep_speaking("babble.wav");
    guest.set_microphone(true);
    assert_eq!(recorders(), 1);
    speakers.await_sound();
    guest.set_microphone(false);
    eventually("the microphone is closed", || (recorders() == 0).then_some(()));

    guest.set_microphone(true);
    drop(speakers);
    host.await_words("you cannot hear them");
    SoundServer::start(&surgeon, 1.0).await_sound();

    // The server would now give Madake what the speakers play, in place of the microphone.
    microphone.pactl("unload-module module-remap-source");
    guest.await_words("your microphone is off: the device has been unplugged");
    microphone.pactl("set-default-source speakers.monitor");
    assert!(guest.error_of(json!({ "do": "microphone" })).contains("has no microphone"));
    guest.tell(json!({ "do": "device", "kind": "input", "device": "microphone" }));
    assert!(guest.error_of(json!({ "do": "microphone" })).contains("plug it in"));
    host.place("jaw", 1.0);
    guest.await_place("jaw", 1.0);
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb and xdotool"]
fn in_a_window_one_types_in_the_chat_and_pushes_to_talk() {
    const BUTTON: [u8; 3] = [52, 55, 63];
    const MOVE_TOOL: [f64; 2] = [22.0, 30.0];
    const DEVICE_MENU: [f64; 2] = [900.0, 73.0];
    const SOUND_OPTIONS: [f64; 2] = [915.0, 30.0];
    const PUSH_TO_TALK: [f64; 2] = [720.0, 131.0];
    let surgeon = User::new();
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    surgeon.write_babble("babble.wav", 200);
    let screen = Screen::start();
    let mut host = screen.show(&surgeon, &[&["host", "jaw.stl"], &SPEAKS[..], &LISTENS].concat());
    host.await_live(&["jaw"]);
    screen.await_colour("the toolbar shows", MOVE_TOOL, SELECTED);
    pictures::take(&surgeon, &mut host);

    screen.press("c");
    eventually("a message is written", || {
        screen.press("c u t Return sleep 1");
        let chat = host.tell(json!({ "do": "chat" }));
        (chat["messages"].as_array()?.last()?["text"] == "cut").then_some(())
    });
    screen.press("Escape ctrl+m");
    host.expect(json!({ "event": "microphone", "on": true }));

    let mut await_pause = |is_paused: bool| {
        eventually("push to talk is obeyed", || {
            (host.tell(json!({ "do": "voice" }))["paused"] == is_paused).then_some(())
        });
    };
    screen.click(SOUND_OPTIONS);
    screen.await_colour("the options show", DEVICE_MENU, BUTTON);
    screen.click(PUSH_TO_TALK);
    await_pause(true);
    screen.xdotool("keydown space");
    await_pause(false);
    screen.xdotool("keyup space");
    await_pause(true);
}
