//! What a page says when it cannot go on, and what a gateway refuses.

use crate::support::browser::Device;
use crate::support::browser_session::{BrowserSession, LAPTOP, LOSE_CONTEXT, await_model};
use crate::support::secrets::{key_in, to_hex};
use crate::support::{bundles::rezip, eventually, guests::greeter, systems::Tshark};
use serde_json::json;

/// Limits each WebAssembly memory to 128 MiB, as a small device would.
const LITTLE_MEMORY: &str = "--js-flags=--wasm-max-mem-pages=2048";

#[track_caller]
fn assert_says(sentence: String, words: &str) {
    assert!(sentence.contains(words) && sentence.ends_with('.'), "{sentence}");
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_wrong_key_and_a_dead_host_are_explained() {
    let BrowserSession { host, chromium, link, .. } = &mut BrowserSession::start("key", &[]);
    let (address, _) = link.split_once('#').unwrap();
    let key = key_in(link);
    for bad_link in [address.to_owned(), link.replace(key, &"A".repeat(key.len()))] {
        let tab = chromium.new_tab(Device::TINY);
        tab.go(&bad_link);
        assert_says(tab.await_failure(), "key is missing or wrong; copy the link again");
    }

    let tab = chromium.join(link, Device::TINY);
    host.kill();
    tab.await_words("somebody who runs Madake itself, and none answers");
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_host_that_dies_while_the_page_loads_is_explained() {
    let BrowserSession { chromium, link, .. } = &BrowserSession::start("dying", &[]);
    for (lost, words) in
        [("*.wasm", "could not be downloaded"), ("*?download", "its host does not answer")]
    {
        let tab = chromium.new_tab(Device::TINY);
        tab.call("Network.enable", json!({}));
        tab.call("Network.setBlockedURLs", json!({ "urls": [lost] }));
        tab.go(link);
        assert_says(tab.await_failure(), words);
    }
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn without_webgl2_the_page_says_so_and_offers_the_native_program() {
    let BrowserSession { chromium, link, .. } =
        &BrowserSession::with_browser_options("blind", &[], &["--disable-webgl2"]);
    let tab = chromium.new_tab(LAPTOP);
    tab.go(link);
    assert_says(tab.await_failure(), "this browser has no WebGL2");
    assert_eq!(
        tab.evaluate("document.querySelector('#ways-out .open').href"),
        format!("madake:{link}")
    );
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn after_a_lost_context_the_page_says_so_and_reloading_mends_it() {
    let BrowserSession { chromium, link, .. } = &BrowserSession::start("context", &[]);
    let mut tab = chromium.join(link, LAPTOP);
    await_model(&tab);
    tab.evaluate(LOSE_CONTEXT);
    assert_says(tab.await_failure(), "taken back its graphics memory");
    tab.click(tab.await_element("reload"));
    tab.expect(json!({ "event": "joined" }));
    await_model(&tab);
}

/// Running out of memory ends a parser as a panic does: with a trap, in the worker.
#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_model_that_kills_its_parser_is_named_and_the_next_one_opens() {
    let BrowserSession { host, chromium, link, surgeon, .. } =
        &mut BrowserSession::with_browser_options("memory", &[], &[LITTLE_MEMORY]);
    let mut tab = chromium.join(link, Device::TINY);
    // Empty fields take far more memory than their bytes suggest, so no check foresees the need.
    let fields = "a[]".repeat(2_200_000);
    let world = format!("#VRML V2.0 utf8\nShape {{ geometry Box {{}} }} Group {{ {fields} }}");
    surgeon.write("terrain.wrl", world);
    host.tell(json!({ "do": "add", "name": "terrain", "model": "terrain.wrl" }));
    tab.await_words("the reader has failed on it, or it is too large for this device");
    assert!(tab.said().contains("terrain"), "{}", tab.said());

    surgeon.write("huge.stl", vec![0; 60 << 20]);
    tab.choose_files(surgeon, &["huge.stl"]);
    tab.await_words("cannot read huge.stl: it is too large for this browser");

    host.tell(json!({ "do": "remove", "object": "terrain" }));
    let before = tab.tell(json!({ "do": "view" }))["triangles"].as_u64().unwrap();
    surgeon.write_large_model("sheet.stl", 50);
    host.tell(json!({ "do": "add", "name": "sheet", "model": "sheet.stl" }));
    eventually("the sheet is drawn", || {
        (tab.tell(json!({ "do": "view" }))["triangles"].as_u64()? >= 5000.max(before + 1))
            .then_some(())
    });
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn an_altered_bundle_is_refused() {
    let BrowserSession { chromium, link, guest, .. } = &BrowserSession::start("altered", &[]);
    let mut tab = chromium.join(link, Device::TINY);
    let bundle = guest.make_guest("greeter", greeter("hello"));
    guest.succeed(&["sign", &bundle]);
    let signed = guest.read(&bundle);
    let flip = |bytes: &mut Vec<u8>| *bytes.last_mut().unwrap() ^= 1;
    guest.write("code.bar", rezip(&signed, "module.wasm", flip));
    guest.write("manifest.bar", rezip(&signed, "manifest", |bytes| bytes.push(b'\n')));
    for (file, words) in
        [("code.bar", "module.wasm"), ("manifest.bar", "altered after it was signed")]
    {
        tab.choose_files(guest, &[file]);
        tab.await_words(words);
    }
    assert_eq!(tab.names().iter().filter(|name| name.contains("greeter")).count(), 0);
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn the_gateway_refuses_whoever_lacks_the_key_and_no_request_holds_the_key() {
    let BrowserSession { host, chromium, link, surgeon, .. } =
        &mut BrowserSession::start("guard", &[]);
    let capture = Tshark::start(surgeon, "tcp", &["tcp.payload"]);
    let tab = chromium.join(link, Device::TINY);
    let refusal = tab.evaluate(
        "new Promise(resolve => {
            const socket = new WebSocket('/gateway');
            socket.onmessage = () => {
                socket.onmessage = ({ data }) => resolve(data.text());
                socket.send(new Uint8Array(34).fill(1));
            };
        })",
    );
    assert!(refusal.as_str().unwrap().ends_with("it is in another session now"), "{refusal}");
    assert_eq!(host.peer_count(), 1);

    capture.await_packet("the refusal is captured", |fields| {
        fields[0].contains(&to_hex("another session"))
    });
    let key = key_in(link);
    let traffic = surgeon.read_text("decoded");
    assert!(traffic.contains(&to_hex("GET /gateway")) && !traffic.contains(&to_hex(key)));
}
