//! Resolves the names and ids by which commands refer to objects and peers.

use madake_module::Result;
use madake_world::environment::{Environment, ObjectInfo};
use madake_world::{PeerId, channels::Channels, editing::Editing};

/// The one object whose name or id is `wanted`.
pub(crate) fn find_object(editing: &Editing, wanted: &str) -> Result<ObjectInfo> {
    let mut found = editing.find(wanted.into())?;
    // A participant may have the same name as an object. Their avatar must not hide that object.
    if found.iter().any(|object| object.avatar_of.is_none()) {
        found.retain(|object| object.avatar_of.is_none());
    }
    single_match("object", wanted, found.into_iter())
}

/// The members of the group named `wanted`, or else the one object of that name or id.
pub(crate) fn find_members(
    environment: &Environment,
    editing: &Editing,
    wanted: &str,
) -> Result<Vec<ObjectInfo>> {
    let mut memberships = editing.memberships()?;
    memberships.retain(|membership| membership.group == wanted);
    if memberships.is_empty() {
        return Ok(vec![find_object(editing, wanted)?]);
    }
    let is_member =
        |object: &ObjectInfo| memberships.iter().any(|membership| membership.object == object.id);
    Ok(environment.objects()?.into_iter().filter(is_member).collect())
}

/// The one peer whose name or id is `wanted`.
pub(crate) fn find_peer(channels: &Channels, wanted: &str) -> Result<PeerId> {
    let peers = channels.peers()?.into_iter();
    let found = peers.filter(|peer| peer.name == wanted || peer.id.to_string() == wanted);
    single_match("peer", wanted, found.map(|peer| peer.id))
}

/// The only item of `found`, or an error that tells the user how to choose one.
fn single_match<T>(kind: &str, wanted: &str, mut found: impl Iterator<Item = T>) -> Result<T> {
    match (found.next(), found.next()) {
        (Some(one), None) => Ok(one),
        (None, _) => {
            Err(format!(r#"there is no {kind} {wanted:?}; {{"do":"{kind}s"}} lists them"#).into())
        }
        _ => Err(format!("several {kind}s are named {wanted:?}; give an id").into()),
    }
}
