//! Converts between a link's keys and a participant's keyring.

use madake_bundle::{Link, LinkRole, RoleKey, SessionKey};
use madake_crypto::{Capability, KeyChain, OwnerSecret};
use madake_module::Result;
use madake_module::abi::{RNone, RSome, RVec};
use madake_world::roles::{Keyring, Role};

/// The keyring that a link gives its holder, if the session has an owner.
pub fn keyring_of_link(link: &Link) -> Option<Keyring> {
    let LinkRole { owner, key } = link.role?;
    let (capability, link_editing_key) = match key {
        RoleKey::Editor(capability) => (RSome(capability), Capability(capability).editing_key(0)),
        RoleKey::Viewer(editing_key) => (RNone, editing_key),
    };
    Some(Keyring {
        owner,
        key: link.key?.0,
        generation: link.generation,
        link_editing_key,
        capability,
        owner_secret: RNone,
        access_list: RVec::new(),
    })
}

/// The keyring with which an owner begins a session.
pub fn keyring_of_owner(secret: OwnerSecret) -> Keyring {
    let capability = secret.capability(0);
    Keyring {
        owner: secret.key_pair().public(),
        key: secret.key_chain(0).expect("the first generation is not past the last").key,
        generation: 0,
        link_editing_key: capability.editing_key(0),
        capability: RSome(capability.0),
        owner_secret: RSome(secret.0),
        access_list: RVec::new(),
    }
}

/// The session keys in a keyring.
pub fn key_chain_of(keyring: &Keyring) -> KeyChain {
    KeyChain { key: keyring.key, generation: keyring.generation }
}

/// `link`, with the newest keys for `role`. With no role, it is an editor's if `keyring` can make one.
pub fn with_role(link: Link, keyring: Option<&Keyring>, role: Option<Role>) -> Result<Link> {
    if role == Some(Role::Owner) {
        return Err("no link makes its holder the owner; share an editor's or a viewer's".into());
    }
    let Some(keyring) = keyring else {
        return match role {
            Some(Role::Viewer) => Err("this session has no owner, so all its members edit; for viewers, save it and host the file privately".into()),
            _ => Ok(link),
        };
    };
    let is_current =
        |secret: &[u8; 32]| Capability(*secret).editing_key(0) == keyring.link_editing_key;
    let key = match (role, keyring.capability.into_option().filter(is_current)) {
        (Some(Role::Editor) | None, Some(capability)) => RoleKey::Editor(capability),
        (Some(Role::Editor), None) => {
            return Err(
                "you have no editor's link to pass on; ask the session's owner for one".into()
            );
        }
        _ => RoleKey::Viewer(keyring.link_editing_key),
    };
    Ok(Link {
        key: Some(SessionKey(keyring.key)),
        generation: keyring.generation,
        role: Some(LinkRole { owner: keyring.owner, key }),
        ..link
    })
}
