//! A soak test: fifty real processes run for twenty minutes, or for as many minutes as the argument
//! says. Five at a time move objects, while others join, leave and are killed, and modules are
//! loaded and unloaded.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

#[expect(unused, reason = "the other benchmarks use the rest")]
mod meters;

use meters::{descriptors, megabytes};
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use support::{User, eventually, guests::greeter, participant::Participant};

const PARTICIPANTS: usize = 50;
/// How many participants stay from the beginning to the end. Only these participants are measured.
const WITNESSES: usize = 10;
const MOVERS: usize = 5;
const STEP: Duration = Duration::from_millis(50);
/// The length of a round. After each round the movers change, and so does one participant or
/// module.
const ROUND: Duration = Duration::from_secs(5);

struct Member {
    session: Participant,
    user: User,
}

impl Member {
    fn join(link: &str) -> Self {
        let user = User::new();
        let mut session = user.start(&["open", link, "--untrusted", "once", "--avatar", "avatar"]);
        session.expect(json!({ "event": "joined" }));
        Self { session, user }
    }
}

struct Crowd {
    members: Vec<Member>,
    random: fastrand::Rng,
    moves: u32,
    refusals: u32,
}

impl Crowd {
    fn gather() -> Self {
        let user = User::new();
        let models = Vec::from_iter((0..MOVERS).map(|nth| format!("{nth}.stl")));
        for model in &models {
            user.write_model(model, [0.0; 3], 80.0);
        }
        let arguments = models.iter().map(String::as_str).chain(["--untrusted", "once"]);
        let (session, link) = user.host(&Vec::from_iter(arguments));
        let mut members = Vec::from_iter((1..PARTICIPANTS).map(|_| Member::join(&link)));
        // The host comes last, so it is among the participants that may be killed.
        members.push(Member { session, user });
        Self { members, random: fastrand::Rng::with_seed(1), moves: 0, refusals: 0 }
    }

    /// Has random participants drag the objects for one round. Returns the indices of these movers,
    /// who still hold their objects.
    fn drag(&mut self) -> Vec<usize> {
        let movers = self.random.choose_multiple(0..PARTICIPANTS, MOVERS);
        let began = Instant::now();
        for (object, mover) in movers.iter().enumerate() {
            self.members[*mover]
                .session
                .attempt(json!({ "do": "grab", "object": object.to_string() }));
        }
        while began.elapsed() < ROUND {
            for (object, mover) in movers.iter().enumerate() {
                let position = [(); 3].map(|()| self.random.f64());
                let place =
                    json!({ "do": "place", "object": object.to_string(), "position": position });
                // A move may be refused: a killed participant holds its object until the others
                // time it out.
                let is_done = self.members[*mover].session.attempt(place)["ok"] == true;
                if is_done {
                    self.moves += 1;
                } else {
                    self.refusals += 1;
                }
            }
            std::thread::sleep(STEP);
        }
        movers
    }

    fn replace(&mut self, is_graceful: bool) {
        let link = self.members[self.random.usize(..WITNESSES)].session.share();
        let leaver = &mut self.members[self.random.usize(WITNESSES..PARTICIPANTS)];
        if is_graceful {
            leaver.session.quit();
        }
        *leaver = Member::join(&link);
    }

    /// Adds an object of a native or a sandboxed module, in turn. Native code is never unmapped, so
    /// the native module is always the same. Each sandboxed module is new.
    fn add_visitor(&mut self, round: u32) {
        let Member { session, user } = &mut self.members[self.random.usize(..PARTICIPANTS)];
        let module = if round.is_multiple_of(2) {
            user.make_drone();
            "drone.bar".into()
        } else {
            user.make_guest(&format!("guest{round}"), greeter("hello"))
        };
        session.tell(json!({ "do": "add", "name": "visitor", "module": module }));
    }

    fn play(&mut self, round: u32) {
        let movers = self.drag();
        match round % 5 {
            0 => self.add_visitor(round),
            4 => _ = self.members[0].session.tell(json!({ "do": "remove", "object": "visitor" })),
            turn => self.replace(turn == 1),
        }
        for (object, mover) in movers.into_iter().enumerate() {
            self.members[mover]
                .session
                .attempt(json!({ "do": "release", "object": object.to_string() }));
        }
        for member in self.members.iter_mut() {
            member.session.catch_up();
        }
    }

    /// The mean resident megabytes and open descriptors of the witnesses.
    fn measure(&self) -> [f64; 2] {
        let mean = |meter: fn(&Participant) -> f64| {
            self.members[..WITNESSES].iter().map(|member| meter(&member.session)).sum::<f64>()
                / WITNESSES as f64
        };
        [mean(|session| megabytes(session, "VmRSS")), mean(|session| descriptors(session) as f64)]
    }

    /// The list of objects and the number of peers, if all participants report the same and each
    /// sees all the others.
    fn agreement(&mut self) -> Option<Value> {
        let mut views = self.members.iter_mut().map(|Member { session, .. }| {
            let peers = session.tell(json!({ "do": "peers" }))["peers"].as_array().map(Vec::len);
            json!([session.tell(json!({ "do": "objects" }))["objects"], peers])
        });
        views
            .next()
            .filter(|first| first[1] == PARTICIPANTS - 1 && views.all(|view| view == *first))
    }
}

fn main() {
    let minutes = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(20);
    let mut crowd = Crowd::gather();
    let mut rounds = 0..;
    let mut readings = Vec::new();
    let began = Instant::now();
    while began.elapsed() < Duration::from_mins(minutes) {
        // Ten rounds are two whole cycles, so every reading is taken at the same point of the
        // cycle.
        for round in rounds.by_ref().take(10) {
            crowd.play(round);
        }
        let [memory, files] = crowd.measure();
        println!("{:4} s: {memory:.1} MB, {files:.1} descriptors", began.elapsed().as_secs());
        readings.push([memory, files]);
    }
    let ended = Instant::now();
    let Crowd { moves, refusals, .. } = &crowd;
    println!("{} rounds, with {moves} moves and {refusals} refused", rounds.start);
    let agreed = eventually("all agree", || crowd.agreement());
    let objects = agreed[0].as_array().unwrap().len();
    let seconds = ended.elapsed().as_secs_f64();
    println!("all {PARTICIPANTS} agree on {objects} objects after {seconds:.1} s");

    let [early, late] = [readings.len() / 4, readings.len() - 1].map(|nth| readings[nth]);
    let [memory, files] = [0, 1].map(|nth| late[nth] / early[nth]);
    println!(
        "over the last three quarters: {memory:.3} times the memory, {files:.3} times the descriptors"
    );
    assert!(memory < 1.05 && files < 1.05, "they are not flat");
}
