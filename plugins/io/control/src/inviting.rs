//! The commands that reply with a link: `share` and `dismiss`.

use crate::lookup::find_peer;
use madake_kit::{LanAccess, Reach, RelayPath, role_of_link};
use madake_module::{Host, NodeId, Result, Ticket, abi::RString};
use madake_world::roles::{Role, Roles};
use madake_world::{channels::Channels, link::Link};
use serde_json::{Value, json};

/// A command whose reply is a link.
pub(crate) enum PendingLink {
    /// The link, for this role, is made once the session has moved or has changed its key.
    Preparing(Ticket<()>, Option<Role>),
    Making(Ticket<RString>),
}

impl PendingLink {
    pub(crate) fn share<M: 'static>(
        host: &Host<M>,
        node: NodeId,
        lan: bool,
        relay: Option<String>,
        role: Option<Role>,
    ) -> Result<Self> {
        let (done, ticket) = host.ticket(node);
        match (lan, relay) {
            (false, None) => return Self::make(host, node, role),
            (true, Some(_)) => return Err("give either lan or relay".into()),
            (true, None) => {
                let access: LanAccess =
                    host.find().ok_or("only Madake itself can open a session to the network")?;
                access.open(done)?;
            }
            (false, Some(url)) => {
                let path: RelayPath =
                    host.find().ok_or("only Madake itself can put a session on a relay")?;
                path.host(url.as_str().into(), done)?;
            }
        }
        Ok(Self::Preparing(ticket, role))
    }

    pub(crate) fn dismiss<M: 'static>(host: &Host<M>, node: NodeId, peer: &str) -> Result<Self> {
        let peer = find_peer(&host.service::<Channels>()?, peer)?;
        let (done, ticket) = host.ticket(node);
        host.service::<Roles>()?.dismiss(peer, done)?;
        Ok(Self::Preparing(ticket, None))
    }

    fn make<M: 'static>(host: &Host<M>, node: NodeId, role: Option<Role>) -> Result<Self> {
        let (reply, ticket) = host.ticket(node);
        host.service::<Link>()?.share(role.into(), reply)?;
        Ok(Self::Making(ticket))
    }

    /// The reply's fields, once the link has been made.
    pub(crate) fn poll<M: 'static>(
        &mut self,
        host: &Host<M>,
        node: NodeId,
    ) -> Result<Option<Value>> {
        match self {
            Self::Preparing(ticket, role) => {
                if ticket.redeem().transpose()?.is_some() {
                    *self = Self::make(host, node, *role)?;
                }
                Ok(None)
            }
            Self::Making(ticket) => {
                let url = ticket.redeem().transpose()?;
                Ok(url.map(|url| json!({ "url": url, "reach": Reach::of(&url), "role": role_of_link(&url) })))
            }
        }
    }
}
