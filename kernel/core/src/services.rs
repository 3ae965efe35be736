//! The service table: which module offers which service, and which callbacks watch for changes.

use madake_module::{ModuleId, NodeId, kernel::Offer};

#[derive(Default)]
pub(crate) struct ServiceTable {
    /// Each offer with its provider, oldest first.
    offers: Vec<(ModuleId, Offer)>,
    /// Each callback that is woken when a provider of the named service comes or goes.
    watchers: Vec<(String, NodeId)>,
}

impl ServiceTable {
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

    /// The oldest offer of the service `name` from an eligible provider.
    pub(crate) fn look_up(
        &self,
        name: &str,
        is_eligible: impl Fn(ModuleId) -> bool,
    ) -> Option<Offer> {
        self.named(name)
            .find(|(provider, _)| is_eligible(*provider))
            .map(|(_, offer)| offer.clone())
    }

    /// The name of an offered service that has replaced `name`, as `scene/2` has `scene/1`.
    pub(crate) fn later_revision(&self, name: &str) -> Option<String> {
        fn split(name: &str) -> Option<(&str, u32)> {
            let (stem, revision) = name.rsplit_once('/')?;
            Some((stem, revision.parse().ok()?))
        }
        let (stem, revision) = split(name).filter(|_| self.named(name).next().is_none())?;
        let is_later = |offered: &&str| {
            split(offered).is_some_and(|(other, later)| other == stem && later > revision)
        };
        self.offers.iter().map(|(_, offer)| offer.name()).find(is_later).map(String::from)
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
