//! A soak test of thirty participants, for twenty minutes or for as many as the argument says. They
//! move objects and talk, while others leave, are killed and come back, and modules are loaded and
//! unloaded. Some are browsers, and some reach the rest only through a relay. Needs root and Chromium.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

#[expect(unused, reason = "the other benchmarks use the rest")]
mod meters;

use meters::{descriptors, megabytes};
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use support::browser::{Chromium, Device, Tab};
use support::control_stream::ControlStream;
use support::participant::{Participant, pose};
use support::sound::AUDIBLE;
use support::web_port::WebRelay;
use support::{User, WAIT_TIMEOUT, guests::greeter, systems::Lan};

const NATIVES: usize = 27;
const BROWSERS: usize = 3;
/// The first native participants stay from the beginning to the end. Only these are measured.
const WITNESSES: usize = 6;
/// With this in its environment, glibc's allocator gives back what is freed. Every second witness has
/// it, to tell the memory that is in use from what the allocator keeps.
const TRIMMING: &str = "MALLOC_MMAP_THRESHOLD_=131072";
/// The host's place among the native participants.
const HOST: usize = WITNESSES;
const MOVERS: usize = 5;
const SPEAKERS: usize = 2;
const STEP: Duration = Duration::from_millis(50);
/// The length of a round. After each round the movers and speakers change, and so does one
/// participant or module.
const ROUND: Duration = Duration::from_secs(5);
/// After this many rounds, every kind of change has been made.
const CYCLE: u32 = 10;
/// The participants are on three machines. This one's firewall drops all UDP.
const FIREWALLED_MACHINE: usize = 2;
const RELAY_MACHINE: usize = 3;

struct Member {
    session: Participant,
    user: User,
}

/// What a group of witnesses uses, in the mean.
struct Usage {
    /// Resident megabytes that have been allocated.
    allocated: f64,
    /// Resident megabytes of files.
    mapped: f64,
    descriptors: f64,
}

/// The user of the native participant at `index`, with an empty home and something to say.
fn new_user(lan: &Lan, index: usize) -> User {
    let mut user = lan.user(index % RELAY_MACHINE);
    if index < WITNESSES && index % 2 == 1 {
        user.madake.splice(..0, ["env".into(), TRIMMING.into()]);
    }
    user.write_babble("said.wav", 4);
    user
}

fn options(index: usize) -> [&'static str; 3] {
    let output =
        if index < WITNESSES { "--set=voice.output=heard.wav" } else { "--set=voice.output=none" };
    ["--avatar=avatar", "--set=voice.input=said.wav", output]
}

/// Reads only the last 30 s of the file, which meanwhile goes on growing by silence.
fn has_heard_lately(witness: &User) -> bool {
    let mut heard = hound::WavReader::open(witness.path("heard.wav")).unwrap();
    heard.seek(heard.duration().saturating_sub(30 * heard.spec().sample_rate)).unwrap();
    heard.samples::<i16>().any(|sample| f32::from(sample.unwrap()).abs() / 32_768.0 > AUDIBLE)
}

fn open_tab(chromium: &Chromium, link: &str) -> Tab {
    let tab = chromium.join(link, Device::TINY);
    // A hidden tab draws nothing. Software rendering would take the processor from the others.
    tab.set_window_state("minimized");
    tab
}

struct Crowd {
    members: Vec<Member>,
    tabs: Vec<Tab>,
    link: String,
    random: fastrand::Rng,
    moves: u32,
    refusals: u32,
    chromium: Chromium,
    relay: WebRelay,
    _users: [User; 2],
    lan: Lan,
}

impl Crowd {
    fn gather() -> Self {
        let lan = Lan::of(RELAY_MACHINE + 1, "soak");
        lan.user(FIREWALLED_MACHINE).shell(
            "nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; }; \
             add rule ip wall in meta l4proto udp drop'",
        );
        let (surgeon, operator, guest) =
            (new_user(&lan, HOST), lan.user(RELAY_MACHINE), lan.user(1));
        operator.trust(&surgeon);
        let address = format!("{}:80", Lan::address(RELAY_MACHINE));
        let relay = operator.start_web_relay(&["--http", &address]);

        let models = Vec::from_iter((0..MOVERS).map(|nth| format!("{nth}.stl")));
        for model in &models {
            surgeon.write_model(model, [0.0; 3], 80.0);
        }
        let arguments = models.iter().map(String::as_str).chain(options(HOST));
        let arguments = arguments.chain(["--untrusted", "once", "--relay", &relay.url]);
        let (session, link) = surgeon.host(&Vec::from_iter(arguments));

        let join = |index| {
            let user = new_user(&lan, index);
            Member { session: user.join_with(&link, &options(index)), user }
        };
        let mut members = Vec::from_iter((0..NATIVES).filter(|index| *index != HOST).map(join));
        members.insert(HOST, Member { session, user: surgeon });
        let chromium = Chromium::start(&guest, &[]);
        let tabs = Vec::from_iter((0..BROWSERS).map(|_| open_tab(&chromium, &link)));
        let random = fastrand::Rng::with_seed(1);
        let _users = [operator, guest];
        Self { members, tabs, link, random, moves: 0, refusals: 0, chromium, relay, _users, lan }
    }

    /// The control streams of the native participants, and then of the browsers.
    fn streams(&mut self) -> Vec<&mut ControlStream> {
        let natives = self.members.iter_mut().map(|member| &mut *member.session);
        natives.chain(self.tabs.iter_mut().map(|tab| &mut **tab)).collect()
    }

    /// Has each of `movers` do the same to its own object. Returns how many were refused.
    fn tell_movers(&mut self, movers: &[usize], command: &str) -> u32 {
        let mut refused = 0;
        for (object, mover) in movers.iter().enumerate() {
            let mut line = json!({ "do": command, "object": object.to_string() });
            if command == "place" {
                line["position"] = json!([(); 3].map(|()| self.random.f64()));
            }
            refused += u32::from(self.streams()[*mover].attempt(line)["ok"] != true);
        }
        refused
    }

    fn drag_and_talk(&mut self, movers: &[usize]) {
        let speakers = self.random.choose_multiple(0..NATIVES, SPEAKERS);
        for speaker in &speakers {
            self.members[*speaker].session.set_microphone(true);
        }
        self.tell_movers(movers, "grab");
        let began = Instant::now();
        while began.elapsed() < ROUND {
            // A move may be refused: a killed participant holds its object until the others time it out.
            let refused = self.tell_movers(movers, "place");
            self.refusals += refused;
            self.moves += MOVERS as u32 - refused;
            std::thread::sleep(STEP);
        }
        for speaker in speakers {
            self.members[speaker].session.set_microphone(false);
        }
    }

    fn any_guest(&mut self) -> usize {
        self.random.usize(HOST + 1..NATIVES)
    }

    /// A guest leaves in order, and somebody new takes their place.
    fn replace_a_guest(&mut self) {
        let index = self.any_guest();
        self.members[index].session.quit();
        let user = new_user(&self.lan, index);
        self.members[index] = Member { session: user.join_with(&self.link, &options(index)), user };
    }

    /// A guest is killed, and opens the link again with the copy that it has kept.
    fn restart_a_guest(&mut self) {
        let index = self.any_guest();
        let Member { session, user } = &mut self.members[index];
        session.kill();
        *session = user.join_with(&self.link, &options(index));
    }

    fn restart_the_host(&mut self) {
        let Member { session, user } = &mut self.members[HOST];
        session.kill();
        let (resumed, link) = user.resume(&options(HOST));
        assert_eq!(link.split('#').next(), self.link.split('#').next(), "the link has changed");
        *session = resumed;
    }

    fn replace_a_tab(&mut self) {
        let tab = &mut self.tabs[self.random.usize(..BROWSERS)];
        tab.call("Page.close", json!({}));
        *tab = open_tab(&self.chromium, &self.link);
    }

    /// Adds an object of a native or a sandboxed module. Native code is never unmapped, so the native
    /// module is always the same. Each sandboxed module is new.
    fn add_visitor(&mut self, round: u32) {
        let Member { session, user } = &mut self.members[self.random.usize(..NATIVES)];
        let module = if round.is_multiple_of(2) {
            user.make_drone();
            "drone.bar".into()
        } else {
            user.make_guest(&format!("guest{round}"), greeter("hello"))
        };
        session.tell(json!({ "do": "add", "name": "visitor", "module": module }));
    }

    fn play(&mut self, round: u32) {
        let movers = self.random.choose_multiple(0..NATIVES + BROWSERS, MOVERS);
        self.drag_and_talk(&movers);
        match round % CYCLE {
            0 | 5 => self.add_visitor(round),
            1 | 6 => self.replace_a_guest(),
            2 | 7 => self.restart_a_guest(),
            3 => self.restart_the_host(),
            8 => self.replace_a_tab(),
            _ => _ = self.members[0].session.tell(json!({ "do": "remove", "object": "visitor" })),
        }
        self.tell_movers(&movers, "release");
        for stream in self.streams() {
            stream.catch_up();
        }
    }

    /// Measures every second witness, beginning with the one at `first`.
    fn measure(&self, first: usize) -> Usage {
        let mean = |meter: fn(&Participant) -> f64| {
            let witnesses = self.members[first..WITNESSES].iter().step_by(2);
            witnesses.map(|member| meter(&member.session)).sum::<f64>() / (WITNESSES / 2) as f64
        };
        Usage {
            allocated: mean(|session| megabytes(session, "RssAnon")),
            mapped: mean(|session| megabytes(session, "RssFile")),
            descriptors: mean(|session| descriptors(session) as f64),
        }
    }

    /// What each participant sees: its number of peers, and the shared objects with their poses.
    fn views(&mut self) -> Vec<(usize, Vec<String>)> {
        let view = |stream: &mut ControlStream| {
            let objects = stream.tell(json!({ "do": "objects" }))["objects"].take();
            let objects = objects.as_array().unwrap().iter();
            let summary = |object: &Value| {
                format!("{} {:?} {}", object["name"], pose(object), object["held"])
            };
            let shared = objects.filter(|object| object["avatar_of"].is_null());
            (stream.peer_count(), shared.map(summary).collect())
        };
        self.streams().into_iter().map(view).collect()
    }

    /// Waits until all participants see each other and the same objects, and returns how many those are.
    fn await_agreement(&mut self) -> usize {
        let began = Instant::now();
        loop {
            let views = self.views();
            let wanted = (NATIVES + BROWSERS - 1, views[0].1.clone());
            let differing =
                Vec::from_iter(views.iter().enumerate().filter(|(_, view)| **view != wanted));
            if differing.is_empty() {
                return wanted.1.len();
            }
            assert!(began.elapsed() < WAIT_TIMEOUT, "{wanted:?}, but {differing:?}");
            std::thread::sleep(STEP);
        }
    }
}

fn main() {
    let minutes = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(20);
    let mut crowd = Crowd::gather();
    let mut rounds = 0..;
    let mut readings = Vec::new();
    let began = Instant::now();
    while began.elapsed() < Duration::from_mins(minutes) {
        for round in rounds.by_ref().take(CYCLE as usize) {
            crowd.play(round);
        }
        let [usual, trimming] = [0, 1].map(|first| crowd.measure(first));
        println!(
            "{:4} s: {:.2} MB allocated, or {:.2} MB with trimming; {:.1} MB of files; {:.1} descriptors; \
             the relay has {:.2} MB allocated",
            began.elapsed().as_secs(),
            usual.allocated,
            trimming.allocated,
            usual.mapped,
            usual.descriptors,
            megabytes(&crowd.relay.process, "RssAnon")
        );
        readings.push([usual, trimming]);
    }
    let ended = Instant::now();
    let Crowd { moves, refusals, .. } = &crowd;
    println!("{} rounds, with {moves} moves and {refusals} refused", rounds.start);
    let objects = crowd.await_agreement();
    println!("all agree on {objects} objects after {:.1} s", ended.elapsed().as_secs_f64());
    for Member { user, .. } in &crowd.members[..WITNESSES] {
        assert!(has_heard_lately(user), "a witness has heard nobody in the last 30 s");
    }

    let [early, late] = [readings.len() / 4, readings.len() - 1].map(|nth| &readings[nth]);
    for (group, (early, late)) in ["usual", "trimming"].iter().zip(early.iter().zip(late)) {
        let memory = (late.allocated + late.mapped) / (early.allocated + early.mapped);
        let files = late.descriptors / early.descriptors;
        println!(
            "over the last three quarters, the {group} witnesses came to {memory:.3} times the memory, \
             and {files:.3} times the descriptors"
        );
        assert!(memory < 1.05 && files < 1.05, "they are not flat");
    }
}
