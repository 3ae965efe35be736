//! The random topology of a fault run: multicast domains and who invites whom. It also checks that
//! the transport's tree has no loop.

use crate::simulator::{Machine, MachineId, MachineSetup, Simulator, StandardTransport};
use madake_module::Result;
use madake_world::PeerId;
use std::collections::{BTreeMap, BTreeSet};

pub(super) struct FaultTopology {
    /// The number of multicast domains. Multicast does not pass between domains.
    multicast_domains: usize,
    pending_invitations: Vec<PendingInvitation>,
    /// For each machine: those that it has had as peers or has invited, and the reverse.
    acquaintances: BTreeMap<MachineId, BTreeSet<MachineId>>,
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
        Self { multicast_domains, pending_invitations: Vec::new(), acquaintances: BTreeMap::new() }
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
        self.introduce(id, setup.inviter);
        Ok(id)
    }

    fn introduce(&mut self, one: MachineId, other: MachineId) {
        self.acquaintances.entry(one).or_default().insert(other);
        self.acquaintances.entry(other).or_default().insert(one);
    }

    /// Whether a chain of acquaintances among `machines` leads from each of them to every other.
    fn are_connected(&self, mut machines: BTreeSet<MachineId>) -> bool {
        let mut reached = Vec::from_iter(machines.pop_first());
        while let Some(machine) = reached.pop() {
            let known = self.acquaintances.get(&machine).into_iter().flatten();
            reached.extend(known.filter(|other| machines.remove(other)));
        }
        machines.is_empty()
    }

    /// Whether one of the `running` machines may crash or leave. Without multicast, nothing could find
    /// a guest whose only contact has gone, nor join two groups that have never heard of each other.
    pub(super) fn may_leave(&self, machine: MachineId, running: &[MachineId]) -> bool {
        let is_party =
            |pending: &PendingInvitation| pending.guest == machine || pending.inviter == machine;
        let others = running.iter().copied().filter(|other| *other != machine);
        !self.pending_invitations.iter().any(is_party) && self.are_connected(others.collect())
    }

    /// Fails if the tree has a loop of parent links that both ends agree on. Also notes who has
    /// met whom.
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
        let machines: BTreeMap<_, _> = simulator
            .running()
            .into_iter()
            .map(|id| simulator.on(id, |machine| Ok((machine.channels.me()?.id, id))))
            .collect::<Result<_>>()?;
        let mut knows = BTreeSet::new();
        for id in machines.values() {
            let peers = simulator.on(*id, |machine| machine.channels.peers())?;
            knows.extend(peers.iter().filter_map(|peer| Some((*id, *machines.get(&peer.id)?))));
        }
        self.pending_invitations.retain(|PendingInvitation { guest, inviter }| {
            !knows.contains(&(*guest, *inviter)) || !knows.contains(&(*inviter, *guest))
        });
        for (one, other) in knows {
            self.introduce(one, other);
        }
        Ok(())
    }
}
