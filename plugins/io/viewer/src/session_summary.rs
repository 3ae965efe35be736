//! Gathers what the panel lists about the session: participants, objects, modules and tools.

use madake_module::{Host, Interface, Result, abi::RString};
use madake_world::bundles::{Bundles, Standing};
use madake_world::directory::{Grip, ObjectId};
use madake_world::editing::{Direction, Editing};
use madake_world::environment::{Condition, Environment, ObjectInfo};
use madake_world::roles::{Role, Roles};
use madake_world::tracking::{Duty, Guidance, Tool, Tracking};
use madake_world::transport::{Status, Transport};
use madake_world::{PeerId, asa::Asa, channels::Channels, store::Store, tracker::Sighting};
use std::collections::BTreeMap;

pub(crate) const MARKS_MODULE: &str = "madake/marks";
/// A displayed delay is updated only when it has changed by this fraction plus
/// [`DELAY_HYSTERESIS_SECONDS`]. Otherwise jitter would keep redrawing a still scene.
const DELAY_HYSTERESIS_FRACTION: f64 = 0.2;
const DELAY_HYSTERESIS_SECONDS: f64 = 0.005;
/// The rate, in actions a second, above which an object's owner is shown as active. The measured
/// rate decays but never reaches 0.
const MIN_ACTIVE_RATE: f64 = 0.05;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum ConnectionPhase {
    #[default]
    Joining,
    Joined,
    CutOff,
}

#[derive(Clone, PartialEq)]
pub(crate) struct ParticipantRow {
    pub(crate) id: PeerId,
    pub(crate) name: String,
    /// The one-way network delay, in seconds.
    pub(crate) delay: Option<f64>,
    /// None if it is not known here.
    pub(crate) role: Option<Role>,
    /// Whether the owner has muted them.
    pub(crate) is_muted: bool,
    /// Whether they are sending, and their place in the transport's tree.
    pub(crate) activity: String,
}

#[derive(Clone, PartialEq)]
pub(crate) struct ObjectRow {
    pub(crate) id: ObjectId,
    pub(crate) name: String,
    pub(crate) owner: Option<PeerId>,
    pub(crate) grip: Grip,
    pub(crate) is_locked: bool,
    pub(crate) group: Option<RString>,
    pub(crate) condition: Condition,
}

/// A tracked tool. Its pose is left out, because each change would redraw a still scene.
#[derive(Clone, PartialEq)]
pub(crate) struct ToolRow {
    pub(crate) name: String,
    /// Why the tool has no valid pose at present.
    pub(crate) problem: Option<&'static str>,
    pub(crate) duty: Duty,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct SessionSummary {
    pub(crate) phase: ConnectionPhase,
    /// Whether the session has roles.
    pub(crate) has_owner: bool,
    /// The local participant, and then the others by name.
    pub(crate) participants: Vec<ParticipantRow>,
    /// The objects other than avatars and marks, sorted by id.
    pub(crate) objects: Vec<ObjectRow>,
    /// The indices of `objects`, in the order of their names.
    pub(crate) objects_by_name: Vec<usize>,
    /// The names of the marks.
    pub(crate) marks: BTreeMap<ObjectId, RString>,
    pub(crate) modules: Vec<Standing>,
    pub(crate) tools: Vec<ToolRow>,
    pub(crate) guidance: Option<Guidance>,
    /// The names of the objects whose stored registration the user has yet to confirm.
    pub(crate) unconfirmed: Vec<RString>,
    /// The names of the steps that undo and redo would apply, indexed by [`Direction`].
    pub(crate) next_steps: [Option<RString>; 2],
    /// Why the session is not being kept on this machine at present, although it should be.
    pub(crate) store_problem: Option<RString>,
}

/// Finds one of the session's services. The viewer does not depend on the modules that provide
/// them, so this fails until the session has begun.
pub(crate) fn service<I: Interface>(host: &Host<impl Sized + 'static>) -> Result<I> {
    Ok(host.find().ok_or("the session has not begun")?)
}

pub(crate) fn local_peer<M: 'static>(host: &Host<M>) -> Option<PeerId> {
    service::<Channels>(host).and_then(|channels| channels.me()).ok().map(|me| me.id)
}

impl SessionSummary {
    pub(crate) fn participant(&self, id: PeerId) -> Option<&ParticipantRow> {
        self.participants.iter().find(|participant| participant.id == id)
    }

    /// The local participant's role, once the session has begun.
    pub(crate) fn role(&self) -> Option<Role> {
        self.participants.first()?.role
    }

    pub(crate) fn is_viewer(&self) -> bool {
        self.role() == Some(Role::Viewer)
    }

    pub(crate) fn object(&self, id: ObjectId) -> Option<&ObjectRow> {
        self.objects.get(self.objects.binary_search_by_key(&id, |row| row.id).ok()?)
    }

    pub(crate) fn is_locked(&self, id: ObjectId) -> bool {
        self.object(id).is_some_and(|row| row.is_locked)
    }

    /// `objects`, and then the other members of their groups.
    pub(crate) fn with_groups(&self, objects: &[ObjectId]) -> Vec<ObjectId> {
        let groups =
            Vec::from_iter(objects.iter().filter_map(|id| self.object(*id)?.group.as_ref()));
        let mut all = objects.to_vec();
        if !groups.is_empty() {
            let members = self
                .objects
                .iter()
                .filter(|row| row.group.as_ref().is_some_and(|group| groups.contains(&group)));
            all.extend(members.map(|row| row.id).filter(|id| !objects.contains(id)));
        }
        all
    }

    pub(crate) fn is_mark(&self, id: ObjectId) -> bool {
        self.marks.contains_key(&id)
    }

    pub(crate) fn refreshed<M: 'static>(
        &self,
        host: &Host<M>,
        environment: &Environment,
    ) -> Result<Self> {
        let channels = service::<Channels>(host)?;
        let objects = environment.objects()?;
        let paths = service::<Asa>(host)?.paths()?;
        let status = service::<Transport>(host)?.status()?;
        let roles = service::<Roles>(host)?;
        let rights = roles.rights()?;
        let me = channels.me()?;
        let mut others = channels.peers()?;
        others.sort_by(|a, b| (&a.name, a.id).cmp(&(&b.name, b.id)));
        let others = others.into_iter().map(|peer| {
            let measured = paths.iter().find(|path| path.peer == peer.id).map(|path| path.delay);
            let is_near = |old: &f64| {
                measured.is_some_and(|new| {
                    (new - old).abs() < old * DELAY_HYSTERESIS_FRACTION + DELAY_HYSTERESIS_SECONDS
                })
            };
            let delay =
                self.participant(peer.id).and_then(|row| row.delay).filter(is_near).or(measured);
            ParticipantRow {
                is_muted: rights.muted.contains(&peer.id),
                id: peer.id,
                name: peer.name.into(),
                delay,
                role: roles.role_of(peer.id).ok().and_then(Into::into),
                activity: describe_activity(peer.id, &objects, &status),
            }
        });
        let me = ParticipantRow {
            id: me.id,
            name: me.name.into(),
            delay: None,
            role: Some(rights.role),
            is_muted: rights.muted.contains(&me.id),
            activity: status.role.to_string(),
        };
        let editing = service::<Editing>(host)?;
        let locked = editing.locked()?;
        let memberships = editing.memberships()?;
        let group_of = |id| {
            let index =
                memberships.binary_search_by_key(&id, |membership| membership.object).ok()?;
            Some(memberships[index].group.clone())
        };
        let object_row = |object: &ObjectInfo| ObjectRow {
            id: object.id,
            name: object.name.to_string(),
            owner: object.ownership.owner.into(),
            grip: object.ownership.grip,
            is_locked: locked.binary_search(&object.id).is_ok(),
            group: group_of(object.id),
            condition: object.condition.clone(),
        };
        let is_listed =
            |object: &&ObjectInfo| object.avatar_of.is_none() && object.module != MARKS_MODULE;
        let rows = Vec::from_iter(objects.iter().filter(is_listed).map(object_row));
        let mut objects_by_name = Vec::from_iter(0..rows.len());
        objects_by_name.sort_by_cached_key(|index| madake_kit::name_order(&rows[*index].name));
        let tracking = host.find::<Tracking>();
        Ok(Self {
            next_steps: [
                editing.next_step(Direction::Undo)?.into(),
                editing.next_step(Direction::Redo)?.into(),
            ],
            store_problem: host.find::<Store>().and_then(|store| store.problem().ok()?.into()),
            tools: tracking.iter().flat_map(Tracking::tools).flatten().map(tool_row).collect(),
            unconfirmed: tracking.iter().flat_map(Tracking::unconfirmed).flatten().collect(),
            guidance: tracking.and_then(|tracking| tracking.guidance().ok()?.into()),
            phase: match (environment.has_joined()?, environment.is_cut_off()?) {
                (false, _) => ConnectionPhase::Joining,
                (true, false) => ConnectionPhase::Joined,
                (true, true) => ConnectionPhase::CutOff,
            },
            has_owner: rights.editing_key.is_some(),
            participants: [me].into_iter().chain(others).collect(),
            objects: rows,
            objects_by_name,
            marks: objects
                .iter()
                .filter(|object| object.module == MARKS_MODULE)
                .map(|object| (object.id, object.name.clone()))
                .collect(),
            modules: host.service::<Bundles>()?.standings()?.into(),
        })
    }
}

fn tool_row(Tool { name, sighting, duty, .. }: Tool) -> ToolRow {
    let problem = match sighting {
        Sighting::Valid(_) => None,
        Sighting::OutOfVolume(_) => Some("out of range"),
        Sighting::Missing => Some("not seen"),
        Sighting::Disabled => Some("disabled"),
    };
    ToolRow { name: name.into(), problem, duty }
}

/// Describes a peer's activity and its place in the transport's tree, as far as they are known
/// locally.
fn describe_activity(peer: PeerId, objects: &[ObjectInfo], status: &Status) -> String {
    let mut theirs =
        objects.iter().filter(|object| object.ownership.owner.into_option() == Some(peer));
    let activity = if theirs.any(|object| object.actions_per_second > MIN_ACTIVE_RATE) {
        "active"
    } else {
        "passive"
    };
    let place = match status.place.into_option() {
        Some(place) if place.parent.into_option() == Some(peer) => " forwarder",
        _ => "",
    };
    let is_core = status.place.into_option().is_some_and(|place| place.core == peer);
    format!("{activity}{place}{}", if is_core { ", core" } else { "" })
}
