//! The service `roles/1`: who may change a session, and the owner's control over that.

use crate::PeerId;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RVec};
use madake_module::{NodeId, Reply, interface};
use serde::{Deserialize, Serialize};
use std::fmt;

/// What a participant may do. Each role may do all that the one before it may.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, StableAbi)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Looks around, points and follows.
    Viewer,
    /// Changes the session. In a session with no owner, everybody is an editor.
    Editor,
    /// Gives the others their roles, and dismisses them.
    Owner,
}

impl Role {
    /// Fails, with a message for the user, unless this role may change the session.
    pub fn expect_editor(self) -> madake_module::Result<()> {
        if self == Self::Viewer {
            return Err(
                "you are a viewer of this session; ask its owner to make you an editor".into()
            );
        }
        Ok(())
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Viewer => "viewer",
            Self::Editor => "editor",
            Self::Owner => "owner",
        })
    }
}

/// The keys that a participant holds in a session that has an owner. Keep them out of logs.
#[repr(C)]
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, StableAbi)]
pub struct Keyring {
    /// The owner's public key.
    pub owner: [u8; 32],
    /// The newest session key.
    pub key: [u8; 32],
    /// How often the session key has changed.
    pub generation: u32,
    /// The public key under which changes are signed until an access list says otherwise.
    pub link_editing_key: [u8; 32],
    /// The secret of an editor's link. It may be out of date.
    pub capability: ROption<[u8; 32]>,
    /// The secret that only the owner has.
    pub owner_secret: ROption<[u8; 32]>,
    /// The newest access list, as the owner signed it. Empty if none has been heard of.
    pub access_list: RVec<u8>,
}

/// What the local participant may do, and the keys that enforce the roles. Keep them out of logs.
#[repr(C)]
#[derive(Clone, PartialEq, Eq, StableAbi)]
pub struct Rights {
    /// The local participant's role.
    pub role: Role,
    /// The public key under which lasting changes must be signed. None if the session has no owner.
    pub editing_key: ROption<[u8; 32]>,
    /// The secret key of `editing_key`. An editor may lack it for a moment, after it has changed.
    pub editing_secret: ROption<[u8; 32]>,
    /// The peer that is the owner, while it is present.
    pub owner: ROption<PeerId>,
    /// The peers that have lately been made viewers, and so can no longer own objects.
    pub demoted: RVec<PeerId>,
    /// The peers that the owner has muted, whose voices nobody plays.
    pub muted: RVec<PeerId>,
}

impl Rights {
    /// The rights of everybody in a session that has no owner.
    pub fn without_owner() -> Self {
        Self {
            role: Role::Editor,
            editing_key: ROption::RNone,
            editing_secret: ROption::RNone,
            owner: ROption::RNone,
            demoted: RVec::new(),
            muted: RVec::new(),
        }
    }
}

interface! {
    /// Says what the participants may do, and lets the owner change that.
    pub struct Roles = "roles/1";
    pub trait RolesProvider {
        /// Returns the callback that runs when the rights, or a peer's role, may have changed.
        fn node(&mut self) -> Result<NodeId>;
        /// Returns the local participant's rights.
        fn rights(&mut self) -> Result<Rights>;
        /// Returns a peer's role, if it is known. Only the owner knows everybody's.
        fn role_of(&mut self, peer: PeerId) -> Result<ROption<Role>>;
        /// Makes a peer an editor or a viewer. Only the owner may.
        fn set_role(&mut self, peer: PeerId, role: Role, done: Reply<()>) -> Result<()>;
        /// Mutes a peer for everyone, or lets them speak again. Only the owner may.
        fn set_muted(&mut self, peer: PeerId, is_muted: bool, done: Reply<()>) -> Result<()>;
        /// Changes the session key, and gives it to all who are present but `peer`. Only the owner may.
        /// The reply comes once they all have it, or have had five seconds.
        fn dismiss(&mut self, peer: PeerId, done: Reply<()>) -> Result<()>;
    }
}
