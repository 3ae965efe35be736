//! The services `store` and `chat-store`, through which the directory and the chat are kept on this machine.

use crate::store::OpenedStore;
use madake_kit::ChatStoreProvider;
use madake_module::Result;
use madake_module::abi::{ROption, RString, RVec};
use madake_signing::Digest;
use madake_world::bundles::Reference;
use madake_world::store::{Journal, StoreProvider, Update};

impl StoreProvider for OpenedStore {
    fn take_journals(&mut self) -> Result<RVec<Journal>> {
        Ok(std::mem::take(&mut self.journals).into())
    }

    fn write(&mut self, update: Update) -> Result<()> {
        self.store.write(update);
        Ok(())
    }

    fn retain_bundles(&mut self, references: RVec<Reference>) -> Result<()> {
        let pins = references.iter().flat_map(|reference| &reference.pins);
        self.object_bundles = Some(pins.map(|pin| Digest(pin.digest)).collect());
        Ok(())
    }

    fn age(&mut self) -> Result<ROption<u64>> {
        Ok(self.age.into())
    }

    fn problem(&mut self) -> Result<ROption<RString>> {
        Ok(self.store.problem().map(RString::from).into())
    }
}

impl ChatStoreProvider for OpenedStore {
    fn take_chat(&mut self) -> Result<RVec<u8>> {
        Ok(std::mem::take(&mut self.chat).into())
    }

    fn write_chat(&mut self, chat: RVec<u8>) -> Result<()> {
        self.store.write_chat(chat.into());
        Ok(())
    }
}
