//! Who offers which service, and who wants to hear of changes.

use madake_module::{ModuleId, NodeId, kernel::Offer};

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

    /// The oldest offer from an eligible provider.
    pub(crate) fn look_up(
        &self,
        name: &str,
        is_eligible: impl Fn(ModuleId) -> bool,
    ) -> Option<Offer> {
        self.named(name)
            .find(|(provider, _)| is_eligible(*provider))
            .map(|(_, offer)| offer.clone())
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &(ModuleId, Offer)> {
        self.offers.iter().filter(move |(_, offer)| offer.name() == name)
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
