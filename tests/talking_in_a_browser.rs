//! A guest in Chromium talks and writes. The browser uses PulseAudio's null devices as it would real ones.

use crate::support::browser::{Chromium, Device};
use crate::support::browser_session::{LAPTOP, await_model};
use crate::support::sound::{AUDIBLE, SoundServer};
use crate::support::{eventually, participant::Participant, systems::Lan};
use serde_json::json;

/// Where [`LAPTOP`] has the buttons.
const TALK_BUTTON: [f64; 2] = [520.0, 73.0];
const CHAT_BUTTON: [f64; 2] = [600.0, 73.0];
const WRITE_BUTTON: [f64; 2] = [355.0, 152.0];

#[test]
#[ignore = "needs root, Chromium, PulseAudio, openssl and libfaketime"]
fn a_browser_and_a_native_participant_hear_each_other_through_a_relay() {
    let lan = Lan::of(3, "voices");
    let [operator, surgeon, guest] = [0, 1, 2].map(|nth| lan.user(nth));
    operator.trust(&surgeon);
    operator.make_certificate(&format!("IP:{}", Lan::address(0)), 0);
    let address = format!("{}:443", Lan::address(0));
    let relay =
        operator.start_web_relay(&["--https", &address, "--cert", "site.crt", "--key", "site.key"]);
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    surgeon.write_babble("babble.wav", 200);
    let mut command =
        surgeon.command(&["host", "jaw.stl", "--json", "--headless", "--relay", &relay.url]);
    command.args(["--set", "voice.input=babble.wav", "--set", "voice.output=heard.wav"]);
    let mut host = Participant::piped(command.env("SSL_CERT_FILE", operator.path("ca.crt")));
    let devices = SoundServer::start(&guest, 1.0);
    let chromium =
        Chromium::start(&guest, &["--ignore-certificate-errors", "--use-fake-ui-for-media-stream"]);
    let mut tab = chromium.join(&host.link(), LAPTOP);
    await_model(&tab);

    guest.write_babble("babble.wav", 20);
    let _speech = devices.keep_speaking("babble.wav");
    tab.click(TALK_BUTTON);
    tab.expect(json!({ "event": "microphone", "on": true }));
    surgeon.await_sound("heard.wav", "the browser is heard", |[left, right]| {
        left.max(right) > AUDIBLE
    });
    tab.click(TALK_BUTTON);
    host.await_speaking(&tab.id(), false);
    eventually("the microphone is closed", || {
        (!devices.pactl("list source-outputs").contains("Chrom")).then_some(())
    });
    host.set_microphone(true);
    devices.await_sound();

    tab.click(CHAT_BUTTON);
    eventually("the page asks for the text", || {
        tab.click(WRITE_BUTTON);
        (tab.evaluate("document.getElementById('prompt').open") == true).then_some(())
    });
    tab.insert_text("<i>I hear you</i>");
    tab.click(tab.await_element("prompt-accept"));
    host.expect(json!({ "event": "chat", "text": "<i>I hear you</i>" }));
}

#[test]
#[ignore = "needs root, Chromium and PulseAudio"]
fn a_page_that_is_not_secure_listens_after_a_click_and_says_why_it_cannot_speak() {
    let lan = Lan::of(2, "hearing");
    let [surgeon, guest] = [0, 1].map(|nth| lan.user(nth));
    surgeon.write_babble("babble.wav", 200);
    let (mut host, link) = surgeon.host_jaw(&["--lan", "--set", "voice.input=babble.wav"]);
    host.tell(json!({ "do": "say", "text": "before you came" }));
    let devices = SoundServer::start(&guest, 1.0);
    let chromium = Chromium::start(&guest, &[]);
    let mut tab = chromium.join(&link, Device::TINY);
    tab.expect(json!({ "event": "chat", "text": "before you came" }));
    assert!(tab.error_of(json!({ "do": "microphone" })).contains("only a secure page"));

    host.set_microphone(true);
    eventually("the page asks for a click", || {
        tab.tell(json!({ "do": "voice" }))["problem"]
            .as_str()?
            .contains("until you click")
            .then_some(())
    });
    tab.click([5.0, 70.0]);
    devices.await_sound();
}
