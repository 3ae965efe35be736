//! Groups, and the moving of several objects as one.
//!
//! An object is in a group while it has a mark of the kind `group`, whose text is the group's name. So
//! groups are merged, kept, saved and undone as marks are. The members keep their own states: whoever
//! moves one of them moves the others too.

use crate::{editing::Editor, mark_edits, object_table::ObjectTable, services::Services};
use madake_module::Result;
use madake_world::directory::{Grip, ObjectId};
use madake_world::{Motion, Part, Pose, editing::NewMark, environment::Action};
use serde_json::json;
use std::collections::BTreeMap;

const MAX_NAME_CHARACTERS: usize = 40;
const MAX_MEMBERS: usize = 400;

/// An object that moves with the one that the user acts on.
#[derive(Clone, Copy)]
struct Follower {
    id: ObjectId,
    /// Its pose relative to that object.
    offset: Pose,
    scale: f64,
}

#[derive(Default)]
pub(crate) struct JointMoves {
    /// The followers of each object that the user holds.
    drags: BTreeMap<ObjectId, Vec<Follower>>,
}

fn can_follow(table: &ObjectTable, id: ObjectId) -> bool {
    !table.is_personal(id) && table.handle(id).is_none()
}

/// The name of a step on `id` and `count` other objects, after its verb.
fn describe(table: &ObjectTable, id: ObjectId, count: usize) -> String {
    let group = table.group_of(id).filter(|_| table.with_groups(&[id]).len() == count + 1);
    group.map_or_else(|| format!("{} objects", count + 1), String::from)
}

/// Fails unless the user could move this object now.
fn expect_movable(services: &Services, table: &ObjectTable, id: ObjectId) -> Result<()> {
    let name = &table.description(id)?.name;
    table.expect_live(id).map_err(|why| format!("{name} moves with it, and {why}"))?;
    table.expect_unlocked(services, id)?;
    if services.directory.ownership(id)?.grip != Grip::None && !table.is_held(services, id) {
        return Err(format!("somebody else is holding {name}").into());
    }
    Ok(())
}

fn find_followers(
    services: &mut Services,
    table: &mut ObjectTable,
    leader: ObjectId,
    others: &[ObjectId],
) -> Result<Vec<Follower>> {
    let mut ids = table.with_groups(&[&[leader], others].concat());
    ids.retain(|id| *id != leader && can_follow(table, *id) && can_follow(table, leader));
    for id in ids.iter().chain([&leader]) {
        table.prepare_for_change(services, *id)?;
    }
    let present = |id| {
        table.onward(services, id, Part::BODY).map(|motion| motion.stopped_at(services.host.now()))
    };
    let mut followers = Vec::new();
    for id in ids {
        expect_movable(services, table, id)?;
        let Motion { pose, scale, .. } = present(id)?;
        followers.push(Follower { id, offset: present(leader)?.pose.inverse().then(pose), scale });
    }
    Ok(followers)
}

impl JointMoves {
    /// Applies an action to `leader`. If it moves the body, the object's group and `others` follow.
    pub(crate) fn act(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        editor: &mut Editor,
        leader: ObjectId,
        others: &[ObjectId],
        action: Action,
    ) -> Result<()> {
        let is_alone = others.is_empty() && !table.has_groups() && self.drags.is_empty();
        if is_alone
            || !matches!(action, Action::Grab(..) | Action::Move(Part::BODY, _) | Action::Release)
        {
            return editor.act(services, table, leader, action);
        }
        let dragged = self.drags.remove(&leader);
        let mut followers = match (dragged, action) {
            (Some(followers), Action::Move(..) | Action::Release) => followers,
            (None, Action::Release) => Vec::new(),
            _ => find_followers(services, table, leader, others)?,
        };
        // Somebody may have removed one during the drag.
        followers.retain(|follower| table.expect_live(follower.id).is_ok());
        if followers.is_empty() {
            return editor.act(services, table, leader, action);
        }
        let label = format!("moving {}", describe(table, leader, followers.len()));
        let outcome = editor.in_one_step(label, |editor| {
            move_all(services, table, editor, leader, &followers, action)
        });
        if table.is_held(services, leader) {
            self.drags.insert(leader, followers);
        } else {
            for Follower { id, .. } in followers {
                if table.is_held(services, id) {
                    editor.act(services, table, id, Action::Release)?;
                }
            }
        }
        outcome
    }
}

fn move_all(
    services: &mut Services,
    table: &mut ObjectTable,
    editor: &mut Editor,
    leader: ObjectId,
    followers: &[Follower],
    action: Action,
) -> Result<()> {
    let now = services.host.now();
    if let Action::Move(_, motion) = action
        && (!motion.rests_from(now)
            || motion.scale != table.onward(services, leader, Part::BODY)?.scale)
    {
        return Err("a group cannot spin, slide or be resized; ungroup it first".into());
    }
    editor.act(services, table, leader, action)?;
    for &Follower { id, offset, scale } in followers {
        let action = match action {
            Action::Grab(_, point) => Action::Grab(Part::BODY, point),
            Action::Move(_, motion) => {
                let pose = motion.at(now).then(offset);
                Action::Move(Part::BODY, Motion { scale, ..Motion::still(pose) }.stopped_at(now))
            }
            _ => continue,
        };
        editor.act(services, table, id, action)?;
    }
    Ok(())
}

/// Puts an object back where it began, and the rest of its group too.
pub(crate) fn reset(
    services: &mut Services,
    table: &mut ObjectTable,
    editor: &mut Editor,
    id: ObjectId,
) -> Result<()> {
    let Some(group) = table.group_of(id) else { return editor.reset(services, table, id) };
    let members = table.with_groups(&[id]);
    for member in &members {
        expect_movable(services, table, *member)?;
    }
    editor.in_one_step(format!("resetting {group}"), |editor| {
        members.into_iter().try_for_each(|member| editor.reset(services, table, member))
    })
}

pub(crate) fn group(
    services: &mut Services,
    table: &mut ObjectTable,
    editor: &mut Editor,
    name: &str,
    objects: &[ObjectId],
) -> Result<()> {
    let members = table.with_groups(objects);
    let is_taken = table
        .memberships()
        .iter()
        .any(|other| other.group == name && !members.contains(&other.object));
    if !(1..=MAX_NAME_CHARACTERS).contains(&name.chars().count()) {
        return Err(
            format!("a group's name must have 1 to {MAX_NAME_CHARACTERS} characters").into()
        );
    } else if is_taken || services.names.find(name).is_some() {
        return Err(format!(
            "there is an object or a group named {name:?} already; choose another name"
        )
        .into());
    } else if !(2..=MAX_MEMBERS).contains(&members.len()) {
        return Err(format!("a group must have 2 to {MAX_MEMBERS} objects").into());
    }
    let mut marks = Vec::new();
    for id in &members {
        let description = table.description(*id)?;
        if !can_follow(table, *id) || crate::marks::is_mark(description) {
            return Err(format!(
                "{} cannot be moved freely, so it cannot be in a group",
                description.name
            )
            .into());
        }
        let config = json!({ "kind": "group", "text": name, "at": { "object": id.to_string() } });
        marks.push(NewMark {
            name: format!("{name}/member").into(),
            config: config.to_string().into(),
        });
    }
    editor.in_one_step(format!("grouping {name}"), |editor| {
        for mark in table.group_marks_on(&members) {
            editor.remove(services, table, mark)?;
        }
        marks.into_iter().try_for_each(|mark| mark_edits::add(services, table, editor, mark))
    })
}

pub(crate) fn ungroup(
    services: &mut Services,
    table: &mut ObjectTable,
    editor: &mut Editor,
    member: ObjectId,
) -> Result<()> {
    let group = table.group_of(member).ok_or("it is in no group")?;
    let marks = table.group_marks_on(&table.with_groups(&[member]));
    editor.in_one_step(format!("ungrouping {group}"), |editor| {
        marks.into_iter().try_for_each(|mark| editor.remove(services, table, mark))
    })
}
