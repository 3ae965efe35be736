//! The session, as the panel lists it.

use crate::View;
use madake_module::{Host, Interface, Result, abi::RString};
use madake_world::bundles::{Bundles, Standing};
use madake_world::directory::{Grip, ObjectId};
use madake_world::environment::{Condition, Environment, ObjectInfo};
use madake_world::tracking::{Duty, Guidance, Tool, Tracking};
use madake_world::transport::{Status, Transport};
use madake_world::{PeerId, asa::Asa, channels::Channels, tracker::Sighting};

pub(crate) const MARKS: &str = "madake/marks";
/// A delay is shown anew when it has changed by this share and these seconds. Else noise would redraw
/// a still scene.
const NOTICEABLE: (f64, f64) = (0.2, 0.005);
/// In actions a second, a rate that dies away and never reaches 0.
const ACTIVE: f64 = 0.05;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Joining,
    Joined,
    CutOff,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Person {
    pub(crate) id: PeerId,
    pub(crate) name: String,
    /// In seconds, one way.
    pub(crate) delay: Option<f64>,
    pub(crate) role: String,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Entry {
    pub(crate) id: ObjectId,
    pub(crate) name: String,
    pub(crate) owner: Option<PeerId>,
    pub(crate) grip: Grip,
    pub(crate) condition: Condition,
}

/// A tracked tool, without its pose, which would redraw a still scene.
#[derive(Clone, PartialEq)]
pub(crate) struct Instrument {
    pub(crate) name: String,
    /// Why it drives nothing just now.
    pub(crate) trouble: Option<&'static str>,
    pub(crate) duty: Duty,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Roster {
    pub(crate) phase: Phase,
    /// This participant first.
    pub(crate) people: Vec<Person>,
    /// But avatars and marks. Both lists are in the order of their ids.
    pub(crate) objects: Vec<Entry>,
    pub(crate) marks: Vec<ObjectId>,
    pub(crate) modules: Vec<Standing>,
    pub(crate) tools: Vec<Instrument>,
    pub(crate) guidance: Option<Guidance>,
    /// The names of the objects whose registrations wait for the user's word.
    pub(crate) unconfirmed: Vec<RString>,
}

/// The viewer depends on none of the session's modules.
pub(crate) fn service<I: Interface>(host: &Host<View>) -> Result<I> {
    Ok(host.find().ok_or("the session has not begun")?)
}

pub(crate) fn me(host: &Host<View>) -> Option<PeerId> {
    service::<Channels>(host).and_then(|channels| channels.me()).ok().map(|me| me.id)
}

impl Roster {
    pub(crate) fn person(&self, id: PeerId) -> Option<&Person> {
        self.people.iter().find(|person| person.id == id)
    }

    pub(crate) fn object(&self, id: ObjectId) -> Option<&Entry> {
        self.objects.get(self.objects.binary_search_by_key(&id, |entry| entry.id).ok()?)
    }

    pub(crate) fn is_mark(&self, id: ObjectId) -> bool {
        self.marks.binary_search(&id).is_ok()
    }

    pub(crate) fn renewed(&self, host: &Host<View>, environment: &Environment) -> Result<Self> {
        let (channels, objects) = (service::<Channels>(host)?, environment.objects()?);
        let (paths, status) =
            (service::<Asa>(host)?.paths()?, service::<Transport>(host)?.status()?);
        let (me, mut others) = (channels.me()?, channels.peers()?);
        others.sort_by(|a, b| (&a.name, a.id).cmp(&(&b.name, b.id)));
        let others = others.into_iter().map(|peer| {
            let measured = paths.iter().find(|path| path.peer == peer.id).map(|path| path.delay);
            let is_near = |old: &f64| {
                measured.is_some_and(|it| (it - old).abs() < old * NOTICEABLE.0 + NOTICEABLE.1)
            };
            let delay = self.person(peer.id).and_then(|it| it.delay).filter(is_near).or(measured);
            Person {
                id: peer.id,
                name: peer.name.into(),
                delay,
                role: role(peer.id, &objects, &status),
            }
        });
        let me =
            Person { id: me.id, name: me.name.into(), delay: None, role: status.role.to_string() };
        let entry = |it: &ObjectInfo| Entry {
            id: it.id,
            name: it.name.to_string(),
            owner: it.ownership.owner.into(),
            grip: it.ownership.grip,
            condition: it.condition.clone(),
        };
        let tracking = host.find::<Tracking>();
        Ok(Self {
            tools: tracking.iter().flat_map(Tracking::tools).flatten().map(instrument).collect(),
            unconfirmed: tracking.iter().flat_map(Tracking::unconfirmed).flatten().collect(),
            guidance: tracking.and_then(|it| it.guidance().ok()?.into()),
            phase: match (environment.has_joined()?, environment.is_cut_off()?) {
                (false, _) => Phase::Joining,
                (true, false) => Phase::Joined,
                (true, true) => Phase::CutOff,
            },
            people: [me].into_iter().chain(others).collect(),
            objects: objects
                .iter()
                .filter(|it| it.avatar_of.is_none() && it.module != MARKS)
                .map(entry)
                .collect(),
            marks: objects.iter().filter(|it| it.module == MARKS).map(|it| it.id).collect(),
            modules: host.service::<Bundles>()?.standings()?.into(),
        })
    }
}

fn instrument(Tool { name, sighting, duty, .. }: Tool) -> Instrument {
    let trouble = match sighting {
        Sighting::Valid(_) => None,
        Sighting::OutOfVolume(_) => Some("out of range"),
        Sighting::Missing => Some("not seen"),
        Sighting::Disabled => Some("disabled"),
    };
    Instrument { name: name.into(), trouble, duty }
}

/// As far as it can be told from here.
fn role(peer: PeerId, objects: &[ObjectInfo], status: &Status) -> String {
    let mut theirs = objects.iter().filter(|it| it.ownership.owner.into_option() == Some(peer));
    let activity =
        if theirs.any(|it| it.actions_per_second > ACTIVE) { "active" } else { "passive" };
    let place = match status.place.into_option() {
        Some(place) if place.parent.into_option() == Some(peer) => " forwarder",
        _ => "",
    };
    let is_core = status.place.into_option().is_some_and(|it| it.core == peer);
    format!("{activity}{place}{}", if is_core { ", core" } else { "" })
}
