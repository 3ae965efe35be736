//! The archive for Arm Linux under qemu, beside a participant on this machine's processor.

use crate::support::{User, guests::greeter, package};
use serde_json::json;

#[test]
#[ignore = "needs qemu-user 10, Debian's C library for Arm, and the Arm archive"]
fn arm_joins_a_session_moves_a_model_and_runs_a_sandboxed_object() {
    let [surgeon, mut colleague] = [(); 2].map(|()| User::new());
    colleague
        .shell(&format!("tar --strip-components=1 -xzf '{}'", package("-aarch64-linux.tar.gz")));
    colleague.madake =
        ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "./madake"].map(String::from).into();
    let (mut host, link) = surgeon.host_jaw(&[]);
    // With a link among its arguments, Madake would run itself again, and not through qemu.
    colleague.write("link.txt", link);
    let mut guest = colleague.join("link.txt");
    guest.await_live(&["jaw"]);
    guest.place("jaw", 1.0);
    host.await_place("jaw", 1.0);

    let module = surgeon.make_guest("greeter", greeter("hello"));
    host.tell(json!({ "do": "add", "name": "greeter", "module": module }));
    host.place("jaw", 2.0);
    guest.await_live(&["greeter"]);
    guest.await_place("jaw", 2.0);
    guest.quit();
}
