//! The random topology of a fault run: multicast domains and who invites whom. It also checks that
//! the transport's tree has no loop.

use crate::simulator::{Machine, MachineId, MachineSetup, Simulator, StandardTransport};
use madake_module::Result;
use madake_world::PeerId;
use std::collections::BTreeMap;

pub(super) struct FaultTopology {
    /// The number of multicast domains. Multicast does not pass between domains.
    multicast_domains: usize,
    pending_invitations: Vec<PendingInvitation>,
}

/// A guest and the machine whose link it opened, until both know each other.
struct PendingInvitation {
    guest: MachineId,
    inviter: MachineId,
}

impl FaultTopology {
    /// Chooses a topology. It sets `cbt.children` low, so that even a few peers make a deep tree.
    pub(super) fn random(setup: &mut MachineSetup, random: &mut fastrand::Rng) -> Self {
        if matches!(setup.transport, StandardTransport::Auto | StandardTransport::Cbt) {
            setup.settings.push(("cbt.children", random.u8(2..=8).to_string()));
        }
        let multicast_domains = match setup.transport {
            StandardTransport::Auto => random.choice([1, 2, 3, 5, 1000]).unwrap_or(1),
            _ => 1,
        };
        Self { multicast_domains, pending_invitations: Vec::new() }
    }

    pub(super) fn describe(&self, setup: &MachineSetup) -> String {
        format!("{} multicast networks; {:?}", self.multicast_domains, setup.settings)
    }

    /// Starts a machine in a random multicast domain, with the link of a random running machine.
    pub(super) fn arrive(
        &mut self,
        simulator: &mut Simulator,
        setup: &mut MachineSetup,
    ) -> Result<MachineId> {
        let running = simulator.running();
        let is_first = running.is_empty();
        if is_first {
            self.pending_invitations.clear();
        }
        setup.is_resuming_host = is_first;
        setup.inviter = simulator.random.choice(running).unwrap_or(MachineId::HOST);
        let id = simulator.start(setup)?;
        let domain = simulator.random.usize(..self.multicast_domains);
        simulator.network().multicast_domains.insert(id, domain);
        if setup.transport != StandardTransport::Multicast && !is_first {
            self.pending_invitations.push(PendingInvitation { guest: id, inviter: setup.inviter });
        }
        Ok(id)
    }

    /// Whether a machine may crash or leave. Neither end of a pending invitation may, because
    /// without multicast nothing could find a guest whose only contact has gone.
    pub(super) fn may_leave(&self, machine: MachineId) -> bool {
        self.pending_invitations
            .iter()
            .all(|pending| pending.guest != machine && pending.inviter != machine)
    }

    /// Fails if the tree has a loop of parent links that both ends agree on. Also forgets the
    /// invitations whose ends have met.
    pub(super) fn check(&mut self, simulator: &mut Simulator) -> Result<()> {
        let look = |machine: &Machine| Ok((machine.channels.me()?.id, machine.transport.status()?));
        let running = simulator.running().into_iter();
        let all: BTreeMap<_, _> =
            running.map(|id| simulator.on(id, look)).collect::<Result<_>>()?;
        let parent = |child: &PeerId| {
            let parent = all[child].place.into_option()?.parent.into_option()?;
            all.get(&parent)?.neighbours.contains(child).then_some(parent)
        };
        let is_in_loop =
            |peer: &&PeerId| std::iter::successors(Some(**peer), parent).nth(all.len()).is_some();
        if let Some(peer) = all.keys().find(is_in_loop) {
            return Err(format!("the parents of {peer} form a loop").into());
        }
        let mut knows = |one, other| {
            let other = simulator.on(other, |machine| machine.channels.me())?;
            simulator.on(one, |machine| {
                Ok(machine.channels.peers()?.iter().any(|peer| peer.id == other.id))
            })
        };
        self.pending_invitations.retain(|PendingInvitation { guest, inviter }| {
            knows(*guest, *inviter) != Ok(true) || knows(*inviter, *guest) != Ok(true)
        });
        Ok(())
    }
}
