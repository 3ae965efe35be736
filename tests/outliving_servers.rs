//! Fetching a bundle from another participant when its URL is dead, unreachable or forbidden.

use crate::support::{
    User, bundles::noise, eventually, on_every_transport, systems::Lan, web::Web,
};
use serde_json::json;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

on_every_transport!(a_latecomer_gets_a_module_and_a_model_whose_bringer_has_gone);
fn a_latecomer_gets_a_module_and_a_model_whose_bringer_has_gone(transport: &str) {
    let [surgeon, author, latecomer, sceptic] = [(); 4].map(|()| User::new());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    author.write_model("skull.stl", [0.0; 3], 160.0);
    author.make_drone();
    let (mut host, link) =
        surgeon.host(&["jaw.stl", "--untrusted", "once", "--transport", transport]);
    let mut guest = author.join(&link);
    guest.tell(json!({ "do": "add", "name": "drone", "module": "drone.bar" }));
    guest.tell(json!({ "do": "add", "name": "skull", "model": "skull.stl" }));
    host.await_live(&["drone", "skull"]);
    guest.quit();

    let mut late = latecomer.join(&link);
    late.await_live(&["drone", "skull"]);
    // A bundle is not trusted just because it came from a participant.
    sceptic.trust(&surgeon);
    let mut careful = sceptic.start(&["open", &link]);
    careful.expect(json!({ "event": "module", "name": "example/drone", "state": "refused" }));
}

#[test]
fn a_placeholder_comes_to_life_when_somebody_arrives_who_has_its_module() {
    let [surgeon, author] = [(); 2].map(|()| User::new());
    let web = Web::start();
    author.make_drone();
    let url = web.put("drone.bar", &author.read("drone.bar"));
    let session = author.make_data(
        "ward/flight",
        "1.0.0",
        &format!(
            "[[objects]]\nname = 'drone'\nmodule = 'example/drone'\nfrom = {{ url = '{url}' }}"
        ),
    );
    surgeon.write(&session, author.read(&session));
    web.clear();
    let (mut host, link) = surgeon.host(&[&session, "--untrusted", "once"]);
    host.await_object("drone", "state", "failed");
    let _guest = author.join(&link);
    host.await_object("drone", "state", "live");
}

#[test]
fn a_participants_damaged_copy_is_refused() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let web = Web::start();
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    surgeon.make_drone();
    let (mut host, link) = surgeon.host(&["jaw.stl"]);
    host.tell(json!({ "do": "add", "name": "drone", "module": web.put("drone.bar", &surgeon.read("drone.bar")) }));
    web.clear();
    let cached = format!(
        "home/cache/bundles/{}.bar",
        surgeon.report(&["inspect", "drone.bar"])["digest"].as_str().unwrap()
    );
    let mut bytes = surgeon.read(&cached);
    bytes[5000..5100].copy_from_slice(&noise(100));
    surgeon.write(&cached, &bytes);

    let mut guest = colleague.join(&link);
    guest.await_object("drone", "state", "failed");
    assert!(
        guest.count("bytes_received") > bytes.len() as u64
            && !guest.has_seen(json!({ "name": "example/drone", "state": "loaded" }))
    );
}

#[test]
fn a_shared_link_brings_the_sessions_dependencies_along() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let web = Web::start();
    let url = web.put("atlas.bar", &surgeon.read(&surgeon.make_data("acme/atlas", "1.0.0", "")));
    let rest = format!(
        "[dependencies]\n'acme/atlas' = {{ url = '{url}' }}\n[[objects]]\nname = 'cube'\nmodule = 'madake/rigid'"
    );
    let (_host, link) = surgeon.host(&[&surgeon.make_data("ward/session", "1.0.0", &rest)]);
    web.clear();
    colleague
        .join(&link)
        .expect(json!({ "event": "module", "name": "acme/atlas", "state": "loaded" }));
}

#[test]
fn announced_downloads_stop_at_the_allowance() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let vertex = |bytes: &[u8]| {
        bytes.iter().flat_map(|byte| (f32::from(*byte) / 7.0).to_le_bytes()).collect::<Vec<_>>()
    };
    let facets: Vec<u8> = noise(12 * 200_000)
        .chunks(12)
        .flat_map(|facet| [vertex(facet), vec![0; 2]].concat())
        .collect();
    colleague.write("large.stl", [&[0; 80][..], &200_000_u32.to_le_bytes(), &facets].concat());
    let (mut host, link) =
        surgeon.host(&["jaw.stl", "--untrusted", "once", "--set", "bundles.allowance=1"]);
    let mut guest = colleague.join(&link);
    guest.tell(json!({ "do": "add", "name": "large", "model": "large.stl" }));
    assert!(
        host.await_object("large", "state", "failed")["reason"]
            .as_str()
            .unwrap()
            .contains("bundles.allowance")
    );
}

#[test]
#[ignore = "needs root and iproute2, for network namespaces"]
fn an_announced_url_does_not_reach_a_participants_own_loopback() {
    let lan = Lan::of(2, "fetching");
    let announcer = lan.user(0);
    let colleague = lan.user(1);
    let [theirs, ours] = [0, 1].map(|nth| lan.within(nth, || Web::at("127.0.0.1:8080")));
    let visits = Arc::new(AtomicUsize::new(0));
    let count = visits.clone();
    ours.handle("drone.bar", move |_, stream| {
        count.fetch_add(1, Ordering::SeqCst);
        stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n")
    });
    announcer.write_model("jaw.stl", [0.0; 3], 80.0);
    announcer.make_drone();
    let drone = announcer.read("drone.bar");
    let direct = theirs.put("drone.bar", &drone);
    let public = lan.within(0, || Web::at(&format!("{}:0", Lan::address(0))));

    for url in [direct.clone(), direct.replace("127.0.0.1", "localhost"), public.url("drone.bar")] {
        public.put("drone.bar", &drone);
        // Only a participant that is still confined to its machine announces a loopback URL.
        let options = if url.contains(&Lan::address(0)) { &["--lan"][..] } else { &[] };
        let (mut host, _) = announcer.host(&[&["jaw.stl"], options].concat());
        host.tell(json!({ "do": "add", "name": "drone", "module": url }));
        let link = host.tell(json!({ "do": "share", "lan": true }))["url"].take();
        public.respond("drone.bar", &format!("302 Found\r\nLocation: {direct}"), b"");
        colleague.succeed(&["cache", "clean"]);
        let mut guest = colleague.join(link.as_str().unwrap());
        guest.await_object("drone", "state", "live");
        assert!(guest.count("bytes_received") > drone.len() as u64, "it came from the participant");
        assert_eq!(visits.load(Ordering::SeqCst), 0, "{url}");
    }
    // A URL that the user types does reach the user's loopback.
    colleague.run(&["verify", &direct]).failed_saying(&["404"]);
    eventually("the visit is counted", || (visits.load(Ordering::SeqCst) == 1).then_some(()));
}
