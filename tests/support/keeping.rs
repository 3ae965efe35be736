//! Kept sessions: resuming them, their files, and trials that tests and benchmarks share.

use super::{User, eventually, participant::Participant};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

impl User {
    /// Hosts a tetrahedron named `jaw`, whose position is [0.04, 0.04, 0.04].
    pub(crate) fn host_jaw(&self, options: &[&str]) -> (Participant, String) {
        self.write_model("jaw.stl", [0.0; 3], 80.0);
        self.host(&[&["jaw.stl", "--untrusted", "once"], options].concat())
    }

    /// Resumes a session, and returns its link once the host has joined.
    pub(crate) fn resume(&self, arguments: &[&str]) -> (Participant, String) {
        let mut host = self.start(&[&["resume", "--untrusted", "once"], arguments].concat());
        let link = host.link();
        (host, link)
    }

    pub(crate) fn kept_sessions(&self) -> Vec<Value> {
        self.report(&["resume", "--list"])["sessions"].as_array().unwrap().clone()
    }

    /// The files with this extension in the folders of the kept sessions.
    pub(crate) fn kept_files(&self, extension: &str) -> Vec<PathBuf> {
        let folders = self.path("home/sessions").read_dir().into_iter().flatten().flatten();
        let files = folders.flat_map(|folder| folder.path().read_dir()).flatten().flatten();
        files
            .map(|file| file.path())
            .filter(|path| path.extension() == Some(extension.as_ref()))
            .collect()
    }

    pub(crate) fn kept_bundles(&self) -> Vec<PathBuf> {
        let mut files = self.files_below("home/sessions");
        files.retain(|file| file.with_file_name("").ends_with("bundles"));
        files
    }

    /// Waits until a running session's journal says that its work is `shared` or `unshared`.
    pub(crate) fn await_journal(&self, extension: &str) -> PathBuf {
        eventually(&format!("the work is {extension}"), || self.kept_files(extension).pop())
    }
}

/// Changes a session until a random moment, kills its host, and resumes it, `rounds` times over. Panics
/// if a change that was acknowledged over a second before a kill is missing. Returns the age of the
/// oldest change that was lost.
pub(crate) fn kill_and_resume(seed: u64, rounds: u32) -> Duration {
    let mut random = fastrand::Rng::with_seed(seed);
    let user = User::new();
    let (mut host, _) = user.host_jaw(&[]);
    let mut oldest_loss = Duration::ZERO;
    let mut count = 0_u32;
    for _ in 0..rounds {
        // When each position of the jaw, and each object's presence or absence, was acknowledged.
        let mut moves = Vec::new();
        let mut objects = Vec::<(Instant, String, bool)>::new();
        let is_drag = random.bool();
        if is_drag {
            host.tell(json!({ "do": "grab", "object": "jaw" }));
        }
        let end = Instant::now() + Duration::from_millis(random.u64(..3000));
        while Instant::now() < end {
            count += 1;
            let name = format!("object {count}");
            match (
                random.u8(..24),
                objects.pop_if(|(.., is_present)| *is_present && count.is_multiple_of(40)),
            ) {
                (_, Some((_, name, _))) => {
                    host.tell(json!({ "do": "remove", "object": name }));
                    objects.push((Instant::now(), name, false));
                }
                (kind @ 0..=1, _) => {
                    if kind == 0 {
                        host.pin(&name, "jaw");
                    } else {
                        user.write_model("part.stl", [0.0; 3], f64::from(10 + count));
                        host.tell(json!({ "do": "add", "name": name, "model": "part.stl" }));
                    }
                    objects.push((Instant::now(), name, true));
                }
                _ => {
                    host.place("jaw", f64::from(count));
                    moves.push((Instant::now(), f64::from(count)));
                }
            }
            std::thread::sleep(Duration::from_millis(random.u64(..30)));
        }
        let killed = Instant::now();
        drop(host);
        user.succeed(&["cache", "clean"]);
        (host, _) = user.resume(&[]);
        host.await_live(&["jaw"]);
        let names = host.names();
        // A drag is kept to a millimetre.
        let x = host.object("jaw")["position"][0].as_f64().unwrap() + 0.002;
        let lost_moves = moves.iter().filter(|(_, wanted)| *wanted > x).map(|(time, _)| time);
        let lost_objects =
            objects.iter().filter(|(_, name, is_present)| names.contains(name) != *is_present);
        let a_move = if is_drag { "a step of a drag" } else { "a move" };
        let lost_moves = lost_moves.map(|time| (time, a_move));
        for (time, what) in lost_moves.chain(lost_objects.map(|(time, name, _)| (time, &**name))) {
            let age = killed - *time;
            assert!(age < Duration::from_secs(1), "{what}, of {age:?} before, is lost");
            oldest_loss = oldest_loss.max(age);
        }
        for (_, name, _) in objects.iter().filter(|(_, name, _)| names.contains(name)) {
            host.await_live(&[name]);
        }
    }
    oldest_loss
}

/// At 10% loss, `count` guests arrive in turn. Then all at once add a model and a pin, and quit. Panics
/// unless the host has them all. Returns the longest time that a guest took to leave.
pub(crate) fn add_and_quit(count: u32) -> Duration {
    let surgeon = User::new();
    let (mut host, link) = surgeon.host_jaw(&["--impair", "loss=10%"]);
    let turn_to_arrive = Mutex::new(());
    let all_have_arrived = Barrier::new(count as usize);
    let visit = |nth: u32| {
        let user = User::new();
        user.write_model("part.stl", [0.0; 3], f64::from(10 + nth));
        let turn = turn_to_arrive.lock().unwrap();
        let mut guest = user.start(&["open", &link, "--untrusted", "once", "--impair", "loss=10%"]);
        guest.expect(json!({ "event": "joined" }));
        guest.expect(json!({ "event": "peer" }));
        drop(turn);
        all_have_arrived.wait();
        guest.tell(json!({ "do": "add", "name": format!("model {nth}"), "model": "part.stl" }));
        guest.pin(&format!("pin {nth}"), "jaw");
        let began = Instant::now();
        guest.quit();
        assert!(!guest.said().contains("nobody else has"), "guest {nth} has found no successor");
        began.elapsed()
    };
    let longest = std::thread::scope(|threads| {
        let guests = Vec::from_iter((0..count).map(|nth| threads.spawn(move || visit(nth))));
        guests.into_iter().map(|guest| guest.join().unwrap()).max()
    });
    for nth in 0..count {
        host.await_live(&[&format!("model {nth}"), &format!("pin {nth}")]);
    }
    host.tell(json!({ "do": "save", "path": "all.bar" }));
    longest.unwrap_or_default()
}
