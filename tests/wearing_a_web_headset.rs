//! WebXR, in the headset that npm's `iwer` emulates.

use crate::support::browser::{Chromium, Device, Tab};
use crate::support::participant::pose;
use crate::support::pictures::{find, is_bone};
use crate::support::{REPOSITORY, eventually, systems::Lan};
use image::imageops::crop_imm;
use serde_json::json;

const WEAR_HEADSET: &str = "
    window.headset = new IWER.XRDevice(IWER.metaQuest3, { stereoEnabled: true });
    window.headset.installRuntime({ forceInstall: true });";

/// The left and right edges of the model in each eye's picture, as fractions of that picture's width.
fn model_in_each_eye(tab: &Tab) -> Option<[[f64; 2]; 2]> {
    let picture = tab.picture();
    let width = picture.width() / 2;
    let [left, right] = [0, width].map(|x| {
        let eye = crop_imm(&picture, x, 0, width, picture.height() - 40).to_image();
        let (share, [left, _, right, _]) = find(&eye, is_bone);
        (share > 0.005 && left > 0.1 && right < 0.9).then_some([left, right])
    });
    Some([left?, right?])
}

#[test]
#[ignore = "needs root, Chromium, Rust's WebAssembly target, and `npm ci` in apps/web"]
fn both_eyes_see_the_model_and_a_controller_carries_it() {
    // A page on the browser's own machine counts as secure.
    let lan = Lan::of(1, "webxr");
    let user = lan.user(0);
    let chromium = Chromium::start(&user, &[]);
    let (mut host, link) = user.host_jaw(&[]);
    let mut tab = chromium.new_tab(Device::with_mouse(640, 360));
    let emulator =
        std::fs::read_to_string(format!("{REPOSITORY}/apps/web/node_modules/iwer/build/iwer.js"));
    tab.run_in_each_page(&(emulator.unwrap() + WEAR_HEADSET));
    tab.go(&link);
    tab.expect(json!({ "event": "joined" }));
    tab.await_live(&["jaw"]);
    tab.click(tab.await_element("headset"));

    let [left, right] = eventually("each eye sees the model", || model_in_each_eye(&tab));
    assert!(
        left[0] > right[0] + 0.01 && left[1] > right[1] + 0.01,
        "no parallax: {left:?}, {right:?}"
    );

    let rest = pose(&host.object("jaw"));
    tab.evaluate(
        "window.hand = headset.controllers.right;
        hand.position.set(0, headset.position.y - 0.01, -0.2);
        hand.quaternion.set(0, 0, 0, 1);
        hand.updateButtonValue('trigger', 1);",
    );
    assert_eq!(host.await_object("jaw", "held", true)["owner"], tab.id());
    tab.evaluate("hand.position.y += 0.1");
    eventually("it has risen", || {
        (pose(&host.object("jaw")).position[1] > rest.position[1] + 0.01).then_some(())
    });
    tab.evaluate("hand.updateButtonValue('trigger', 0)");
    host.await_object("jaw", "held", false);

    tab.evaluate("headset.activeSession.end()");
    eventually(
        "the page shows one picture again, between the talk bar and the orientation marker",
        || {
            let (_, [left, _, right, _]) =
                find(&crop_imm(&tab.picture(), 0, 100, 640, 130).to_image(), is_bone);
            (left > 0.3 && right < 0.7 && left < right).then_some(())
        },
    );
}
