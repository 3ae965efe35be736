//! A participant's address changes while a session runs, or before it is resumed.

use crate::support::{User, systems::Lan};

fn change_address(user: &User, to: &str) {
    user.shell(&format!("ip address flush dev cable; ip address add {to}/24 dev cable"));
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn whoever_gets_another_address_finds_the_others_again() {
    for transport in ["auto", "cbt", "mesh"] {
        let lan = Lan::of(3, "roaming");
        let [surgeon, colleague, student] = [0, 1, 2].map(|nth| lan.user(nth));
        let (mut host, link) = surgeon.host_jaw(&["--lan", "--transport", transport]);
        let mut guest = colleague.join(&link);

        colleague.shell("ip address flush dev cable");
        guest.await_words("has lost its address");
        guest.place("jaw", 1.0);
        change_address(&colleague, "10.77.0.102");
        host.await_place("jaw", 1.0);

        change_address(&surgeon, "10.77.0.101");
        host.await_words("address is now 10.77.0.101");
        host.place("jaw", 2.0);
        guest.await_place("jaw", 2.0);
        let new_link = host.share();
        assert_eq!(new_link, link.replace("10.77.0.1:", "10.77.0.101:"));
        student.join(&new_link).await_place("jaw", 2.0);
    }
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_session_resumes_at_its_old_address_whenever_it_can() {
    let lan = Lan::of(1, "resuming");
    let surgeon = lan.user(0);
    let (mut host, link) = surgeon.host_jaw(&["--lan"]);
    host.quit();
    surgeon.shell("ip address flush dev cable");
    let (mut host, local_link) = surgeon.resume(&[]);
    assert!(local_link.starts_with("http://127.0.0.1:"));
    host.await_words("no longer at 10.77.0.1:");
    host.quit();

    change_address(&surgeon, "10.77.0.1");
    let (mut host, same_link) = surgeon.resume(&[]);
    assert_eq!(same_link, link);
    host.quit();
    change_address(&surgeon, "10.77.0.9");
    let (host, new_link) = surgeon.resume(&[]);
    assert_eq!(new_link, link.replace("10.77.0.1:", "10.77.0.9:"));
    host.await_words("send the others its new link");
}
