//! Who can hear whose multicast, who invites whom, and whether the trees are trees.

use crate::simulator::{Machine, MachineId, MachineSetup, Simulator, StandardTransport};
use madake_module::Result;
use madake_world::PeerId;
use std::collections::BTreeMap;

pub(super) struct FaultTopology {
    /// How many networks there are, between which no multicast passes.
    multicast_domains: usize,
    /// Each guest that has yet to meet the participant whose link it opened.
    invitations: Vec<[MachineId; 2]>,
}

impl FaultTopology {
    /// Few children make deep trees even of few peers.
    pub(super) fn random(setup: &mut MachineSetup, random: &mut fastrand::Rng) -> Self {
        if matches!(setup.transport, StandardTransport::Auto | StandardTransport::Cbt) {
            setup.settings.push(("cbt.children", random.u8(2..=8).to_string()));
        }
        let multicast_domains = match setup.transport {
            StandardTransport::Auto => random.choice([1, 2, 3, 5, 1000]).unwrap_or(1),
            _ => 1,
        };
        Self { multicast_domains, invitations: Vec::new() }
    }

    pub(super) fn describe(&self, setup: &MachineSetup) -> String {
        format!("{} multicast networks; {:?}", self.multicast_domains, setup.settings)
    }

    /// Starts a machine, on any network and with anybody's link.
    pub(super) fn arrive(
        &mut self,
        simulator: &mut Simulator,
        setup: &mut MachineSetup,
    ) -> Result<MachineId> {
        let running = simulator.running();
        setup.inviter = simulator.random.choice(running).unwrap_or(MachineId::HOST);
        let (id, domain) =
            (simulator.start(setup)?, simulator.random.usize(..self.multicast_domains));
        simulator.network().multicast_domains.insert(id, domain);
        if setup.transport != StandardTransport::Multicast && id != MachineId::HOST {
            self.invitations.push([id, setup.inviter]);
        }
        Ok(id)
    }

    /// Without multicast, nothing could find a guest whose only contact has gone before they met.
    pub(super) fn may_leave(&self, machine: MachineId) -> bool {
        !self.invitations.iter().flatten().any(|it| *it == machine)
    }

    /// Fails if there is a loop of parents who each count the one before as a child.
    pub(super) fn check(&mut self, simulator: &mut Simulator) -> Result<()> {
        let look = |it: &Machine| Ok((it.channels.me()?.id, it.transport.status()?));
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
            let other = simulator.on(other, |it| it.channels.me())?;
            simulator.on(one, |it| Ok(it.channels.peers()?.iter().any(|it| it.id == other.id)))
        };
        self.invitations.retain(|[guest, inviter]| {
            knows(*guest, *inviter) != Ok(true) || knows(*inviter, *guest) != Ok(true)
        });
        Ok(())
    }
}
