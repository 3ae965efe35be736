//! Who offers which service, and who wants to hear of changes.

use abi_stable::abi_stability::check_layout_compatibility;
use madake_module::kernel::{Offer, Signature};
use madake_module::{ModuleId, NodeId, Result};

#[derive(Default)]
pub(crate) struct Services {
    /// Oldest first.
    offers: Vec<(ModuleId, Offer)>,
    watchers: Vec<(String, NodeId)>,
}

impl Services {
    pub(crate) fn offer(&mut self, provider: ModuleId, offer: Offer) {
        self.offers.push((provider, offer));
    }

    pub(crate) fn withdraw(&mut self, provider: ModuleId) -> Vec<Offer> {
        let withdrawn = self.offers.extract_if(.., |(module, _)| *module == provider);
        withdrawn.map(|(_, offer)| offer).collect()
    }

    pub(crate) fn providers(&self, name: &str) -> impl Iterator<Item = ModuleId> {
        self.named(name).map(|(provider, _)| *provider)
    }

    /// The oldest offer from an eligible provider. Its handle has the layout that is wanted.
    pub(crate) fn look_up(
        &self,
        wanted: Signature,
        is_eligible: impl Fn(ModuleId) -> bool,
    ) -> Result<Option<Offer>> {
        let name = wanted.name.as_str();
        let Some((_, offer)) = self.named(name).find(|(provider, _)| is_eligible(*provider)) else {
            return Ok(None);
        };
        // The checker's own account runs to hundreds of lines.
        if check_layout_compatibility(wanted.layout, offer.signature().layout).is_err() {
            let advice = "rebuild both against one release";
            return Err(format!("two modules declare {name} differently; {advice}").into());
        }
        Ok(Some(offer.clone()))
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &(ModuleId, Offer)> {
        self.offers.iter().filter(move |(_, offer)| offer.signature().name == name)
    }

    pub(crate) fn watch(&mut self, name: &str, node: NodeId) {
        self.watchers.push((name.to_owned(), node));
    }

    pub(crate) fn unwatch(&mut self, node: NodeId) {
        self.watchers.retain(|(_, watcher)| *watcher != node);
    }

    pub(crate) fn watchers(&self, name: &str) -> impl Iterator<Item = NodeId> {
        self.watchers.iter().filter(move |(watched, _)| watched == name).map(|(_, node)| *node)
    }
}
