//! A session that began on one computer is opened to the network while it runs.

use crate::support::{User, systems::Lan};
use serde_json::json;

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_running_session_is_opened_to_the_network_and_stays_so() {
    let lan = Lan::of(2, "invite");
    let [surgeon, assistant, colleague] = [0, 0, 1].map(|nth| lan.user(nth));
    let (mut host, local_link) = surgeon.host_jaw(&[]);
    let mut neighbour = assistant.join(&local_link);
    neighbour.await_live(&["jaw"]);
    host.tell(json!({ "do": "add", "name": "inlay", "model": "jaw.stl" }));
    assert_eq!(host.tell(json!({ "do": "share" }))["reach"], "computer");

    let reply = host.tell(json!({ "do": "share", "lan": true }));
    assert_eq!(reply["reach"], "network");
    let link = reply["url"].as_str().unwrap();
    let mut guest = colleague.join(link);
    guest.await_live(&["jaw", "inlay"]);
    guest.place("inlay", 1.0);
    host.await_place("inlay", 1.0);
    neighbour.place("jaw", 2.0);
    neighbour.quit();
    let mut neighbour = assistant.join(link);
    neighbour.await_place("inlay", 1.0);
    guest.await_place("jaw", 2.0);

    drop((guest, neighbour));
    host.quit();
    assert_eq!(surgeon.resume(&[]).1, link);
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn on_no_network_the_session_stays_as_it_is() {
    let lan = Lan::of(1, "offline");
    let [surgeon, assistant]: [User; 2] = [0, 0].map(|nth| lan.user(nth));
    surgeon.shell("ip address flush dev cable");
    let (mut host, link) = surgeon.host_jaw(&[]);
    assert!(host.error_of(json!({ "do": "share", "lan": true })).contains("on no network"));
    assistant.join(&link).await_live(&["jaw"]);
}
