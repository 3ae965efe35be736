//! A simulated disk, which offers the `store` service and outlasts its machine.

use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Result, Time};
use madake_world::bundles::Reference;
use madake_world::store::{Journal, Record, StoreProvider, Update};
use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

#[derive(Clone, Default)]
struct DiskContents {
    /// The time of the last update, if there has been one.
    ended: Option<Time>,
    records: BTreeMap<u64, RVec<u8>>,
}

/// Clones are the same disk.
#[derive(Clone, Default)]
pub(crate) struct SimulatedDisk(Rc<RefCell<DiskContents>>);

impl SimulatedDisk {
    /// Another disk with this one's present contents, as a crash at this instant would leave them.
    pub(crate) fn image(&self) -> Self {
        Self(Rc::new(self.0.borrow().clone().into()))
    }
}

impl StoreProvider for SimulatedDisk {
    fn take_journals(&mut self) -> Result<RVec<Journal>> {
        // The first update must bring back all that is still wanted, as with a real store.
        let DiskContents { ended, records } = self.0.take();
        let records = records.into_iter().map(|(key, bytes)| Record { key, bytes }).collect();
        Ok(ended.map(|ended| Journal { ended, records }).into_iter().collect())
    }

    fn write(&mut self, update: Update) -> Result<()> {
        let mut contents = self.0.borrow_mut();
        contents.ended = Some(update.now);
        contents
            .records
            .extend(update.records.into_iter().map(|record| (record.key, record.bytes)));
        Ok(())
    }

    /// A simulated machine has only the standard modules, so its disk holds no bundles.
    fn retain_bundles(&mut self, _: RVec<Reference>) -> Result<()> {
        Ok(())
    }

    fn age(&mut self) -> Result<ROption<u64>> {
        Ok(ROption::RNone)
    }

    fn problem(&mut self) -> Result<ROption<RString>> {
        Ok(ROption::RNone)
    }
}
