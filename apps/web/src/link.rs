//! The `link` service, which tells modules about the session of the page's link.

use crate::{bundles::Loader, gateway_list::GatewayList, leaving::Exit};
use madake_bundle::{Bundle, Link};
use madake_contents::{archive_of, key_chain_of, keyring_of_link, read_listings, with_role};
use madake_module::abi::{RNone, ROption, RString, RVec};
use madake_module::{Error, Reply, Result};
use madake_world::link::{Invitation, LinkProvider, Listing};
use madake_world::roles::{Keyring, Role};
use madake_world::{bundles::Archive, cells::Grid, directory::Description};
use std::{cell::RefCell, rc::Rc};

pub(crate) struct LinkService {
    link: Link,
    keyring: Option<Keyring>,
    loader: Rc<Loader>,
    exit: Exit,
    session: Bundle,
    listings: RVec<Listing>,
    gateways: Rc<RefCell<GatewayList>>,
}

impl LinkService {
    pub(crate) fn new(
        link: Link,
        session: Bundle,
        gateways: Rc<RefCell<GatewayList>>,
        loader: Rc<Loader>,
        exit: Exit,
    ) -> Result<Self> {
        let listings = read_listings(&session, |pin| {
            link.url.join(&pin.url).map(String::from).map_err(Error::new)
        })?;
        Ok(Self {
            keyring: keyring_of_link(&link),
            loader,
            exit,
            link,
            session,
            listings,
            gateways,
        })
    }
}

impl LinkProvider for LinkService {
    fn invitation(&mut self) -> Result<Invitation> {
        let signed = self.session.signed();
        Ok(Invitation {
            digest: signed.digest().0,
            key: self.link.key_chain().map(|chain| chain.first()).into(),
            keyring: self.keyring.clone().into(),
            contacts: vec![self.link.url.authority().into()].into(),
            is_new: false,
            public_name: RNone,
            grid: signed.manifest().world.and_then(|world| Grid::new(world.cell)).into(),
        })
    }

    fn archive(&mut self) -> Result<Archive> {
        Ok(archive_of(self.session.signed().digest().0, Some(self.session.clone())))
    }

    fn descriptions(&mut self) -> Result<RVec<Description>> {
        Ok(self.listings.iter().map(|listing| listing.description.clone()).collect())
    }

    fn take_objects(&mut self) -> Result<RVec<Listing>> {
        let take = |listing: &mut Listing| Listing {
            state: std::mem::take(&mut listing.state),
            ..listing.clone()
        };
        Ok(self.listings.iter_mut().map(take).collect())
    }

    /// A browser serves nothing, so it passes on its gateway's link.
    fn share(&mut self, role: ROption<Role>, reply: Reply<RString>) -> Result<()> {
        let link = self.gateways.borrow().live_link.clone();
        reply.send(
            with_role(link, self.keyring.as_ref(), role.into()).map(|link| link.to_string().into()),
        );
        Ok(())
    }

    /// A page keeps nothing but its address, so that gets the new keys.
    fn renew(&mut self, keyring: Keyring, done: Reply<()>) -> Result<()> {
        self.loader.library.keys.set(Some(key_chain_of(&keyring)));
        self.gateways.borrow_mut().renew_links(&keyring)?;
        self.keyring = Some(keyring);
        done.send(Ok(()));
        Ok(())
    }

    fn end(&mut self, reason: RString) -> Result<()> {
        let exit = self.exit.clone();
        wasm_bindgen_futures::spawn_local(async move { exit.stop(&reason) });
        Ok(())
    }

    fn save(&mut self, _: RString, _: RVec<Listing>, _: Reply<()>) -> Result<()> {
        Err("a page cannot write a file; open the link in Madake itself, and save there".into())
    }

    fn random(&mut self) -> Result<[u8; 16]> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map(|()| bytes).map_err(Error::new)
    }
}
