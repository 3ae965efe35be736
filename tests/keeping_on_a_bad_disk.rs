//! The store meets a full or read-only disk, damage, a second process and a later release.

use crate::support::User;
use serde_json::json;

#[test]
fn a_torn_journal_opens_up_to_the_tear_and_is_set_aside() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&[]);
    host.place("jaw", 1.0);
    let journal = user.await_journal("unshared");
    drop(host);
    let torn = [std::fs::read(&journal).unwrap(), vec![200, 0, 0, 0, 7, 7]].concat();
    std::fs::write(&journal, &torn).unwrap();

    let (mut host, _) = user.resume(&[]);
    host.await_words("the kept copy of this session is damaged");
    host.await_place("jaw", 1.0);
    host.quit();
    assert_eq!(std::fs::read(journal.with_extension("damaged")).unwrap(), torn);
    let (mut host, _) = user.resume(&[]);
    host.await_place("jaw", 1.0);
    assert!(!host.said().contains("damaged"));
}

#[test]
fn what_a_later_release_has_kept_is_left_as_it_is() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    host.place("jaw", 1.0);
    let mut guest = colleague.join(&link);
    surgeon.await_journal("shared");
    guest.quit();
    let later = b"MADAKE-JOURNAL\x02 and who knows what";
    let journal = colleague.await_journal("shared");
    std::fs::write(&journal, later).unwrap();
    let mut guest = colleague.join(&link);
    guest.await_words("upgrade Madake");
    guest.await_place("jaw", 1.0);
    guest.quit();
    assert_eq!(std::fs::read(journal).unwrap(), later);

    host.quit();
    std::fs::write(surgeon.await_journal("shared"), later).unwrap();
    surgeon.run(&["resume", "--headless"]).failed_saying(&["upgrade Madake"]);
    surgeon.edit(surgeon.kept_files("toml")[0].to_str().unwrap(), "format = 1", "format = 2");
    surgeon.run(&["resume", "--headless"]).failed_saying(&["upgrade Madake"]);
}

#[test]
fn two_processes_of_one_home_both_keep_their_work() {
    let user = User::new();
    let (mut host, link) = user.host_jaw(&[]);
    let mut second = user.join(&link);
    host.pin("first", "jaw");
    host.quit();
    second.pin("second", "jaw");
    second.quit();
    let (mut host, _) = user.resume(&[]);
    assert_eq!(host.names(), ["first", "jaw", "second"]);
    host.quit();
    assert_eq!(user.kept_files("shared").len() + user.kept_files("unshared").len(), 1);
}

#[test]
fn a_session_whose_folder_cannot_be_made_says_so_and_is_kept_once_it_can() {
    let user = User::new();
    user.write("home/sessions", "a file is in the way");
    let (mut host, link) = user.host_jaw(&[]);
    host.expect(json!({ "event": "store", "kept": false }));
    host.await_words("this session is not being kept");
    host.place("jaw", 1.0);
    user.remove("home/sessions");
    host.expect(json!({ "event": "store", "kept": true }));
    user.await_journal("unshared");
    drop(host);
    user.succeed(&["cache", "clean"]);
    let (mut host, resumed_link) = user.resume(&[]);
    assert_eq!(resumed_link, link);
    host.await_place("jaw", 1.0);
}

/// A small file system in place of a user's kept sessions.
struct SmallDisk<'a>(&'a User);

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        self.0.shell("umount -l home/sessions");
    }
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn on_a_full_or_read_only_disk_the_session_goes_on_and_what_was_kept_stays() {
    let user = User::new();
    user.shell("mkdir -p home/sessions; mount -t tmpfs -o size=256k small home/sessions");
    let _disk = SmallDisk(&user);
    let (mut host, _) = user.host_jaw(&[]);
    host.place("jaw", 1.0);
    user.await_journal("unshared");
    user.shell("cat /dev/zero > home/sessions/filler 2>/dev/null || true");
    host.mark(
        "long",
        json!({ "kind": "pin", "at": { "object": "jaw" }, "text": "x".repeat(9000) }),
    );
    let event = host.expect(json!({ "event": "store", "kept": false }));
    assert!(event["reason"].as_str().unwrap().contains("No space"), "{event}");
    host.place("jaw", 2.0);
    user.shell("rm home/sessions/filler");
    host.expect(json!({ "event": "store", "kept": true }));
    host.quit();

    user.shell("mount -o remount,ro home/sessions");
    let (mut host, _) = user.resume(&[]);
    host.await_words("Read-only");
    host.await_place("jaw", 2.0);
    host.await_live(&["long"]);
    host.place("jaw", 3.0);
    host.quit();
    assert!(host.said().contains("could not be kept here"), "{}", host.said());
}

#[test]
fn a_damaged_kept_bundle_is_replaced_by_the_next_download() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    colleague.join(&link).quit();
    for bundle in colleague.kept_bundles() {
        std::fs::File::options().write(true).open(bundle).unwrap().set_len(100).unwrap();
    }
    colleague.join(&link).quit();
    host.quit();
    colleague.succeed(&["cache", "clean"]);
    colleague.join(&link).await_live(&["jaw"]);
}
