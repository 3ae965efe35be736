//! Moves a participant to another address of this machine: when its network changes, so that it stays in
//! the session, and when its user opens the session to the local network.

use crate::network::{Network, RoamingPolicy, lan_interface};
use crate::{pool::JobKind, rejection::to_module_error, runtime::Runtime, shared::SharedState};
use madake_kit::{LanAccess, LanAccessProvider};
use madake_module::{Host, Place, Reply, Result, Waker};
use madake_world::udp::Roaming;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

struct RoamingService {
    host: Host<Self>,
    shared: Arc<SharedState>,
    /// None if the transport has no UDP sockets.
    sockets: Option<Roaming>,
    contacts: Vec<String>,
    /// Whether the thread that watches the address has started.
    is_watching: bool,
}

pub(crate) fn start(
    runtime: &mut Runtime,
    network: &Network,
    contacts: Vec<String>,
) -> anyhow::Result<()> {
    let shared = runtime.shared.clone();
    let sockets = runtime.service::<Roaming>().ok();
    runtime.adopt("roaming", |host| {
        host.offer::<LanAccess>()?;
        let first = shared.sharing.interface();
        let mut service = RoamingService { host, shared, sockets, contacts, is_watching: false };
        service.start_watching(network, first)?;
        Ok(service)
    })?;
    Ok(())
}

impl RoamingService {
    /// Starts the thread that watches the address, unless the session is to stay on this machine.
    fn start_watching(&mut self, network: &Network, first: IpAddr) -> Result<()> {
        let policy = RoamingPolicy::new(network, &self.contacts, first);
        let Some(policy) = policy.filter(|_| !self.is_watching) else { return Ok(()) };
        let (sender, addresses) = mpsc::channel();
        let callback = self.host.add_callback("roaming", Place::Root, move |this| {
            if let Some(address) = addresses.try_iter().last() {
                this.follow_address(address);
            }
            Ok(())
        })?;
        let waker = self.host.waker(callback);
        let shared = Arc::downgrade(&self.shared);
        let thread = std::thread::Builder::new().name("roaming".into());
        thread.spawn(move || watch(&shared, &policy, &sender, &waker))?;
        self.is_watching = true;
        Ok(())
    }

    /// If the sockets cannot move yet, the next poll tries again.
    fn follow_address(&self, address: IpAddr) {
        let announce = move |shared: &SharedState| {
            shared.messenger.info(format!(
                "This computer's address is now {address}, and the others are being sought from there. To invite anyone, copy the link again."
            ));
        };
        if let Err(error) = self.move_to(address, announce) {
            tracing::debug!(%address, %error, "cannot move to the new address yet");
        }
    }

    /// Moves the sockets, and then has a worker move the server. If that is a change, it calls `on_change`.
    fn move_to(
        &self,
        address: IpAddr,
        on_change: impl FnOnce(&SharedState) + Send + 'static,
    ) -> Result<()> {
        self.shared.loader.fetch_policy.leave_loopback();
        if let Some(sockets) = &self.sockets {
            sockets.move_to(SocketAddr::new(address, 0).into())?;
        }
        let shared = self.shared.clone();
        Ok(self.shared.pool.submit(JobKind::Local, move || {
            if shared.sharing.move_to(address) {
                on_change(&shared);
            }
        })?)
    }
}

impl LanAccessProvider for RoamingService {
    fn open(&mut self, done: Reply<()>) -> Result<()> {
        if !self.shared.sharing.interface().is_loopback() {
            done.send(Ok(()));
            return Ok(());
        }
        let address = lan_interface().map_err(to_module_error)?.ip;
        self.move_to(address, |shared| {
            if let Some(store) = shared.store.get() {
                store.note_lan();
            }
            done.send(Ok(()));
        })?;
        self.start_watching(&Network { lan: true, ..Network::default() }, address)
    }
}

fn watch(
    shared: &Weak<SharedState>,
    policy: &RoamingPolicy,
    addresses: &mpsc::Sender<IpAddr>,
    waker: &Waker,
) {
    let mut is_offline = false;
    loop {
        std::thread::sleep(POLL_INTERVAL);
        let Some(shared) = shared.upgrade() else { return };
        let present = shared.sharing.interface();
        let wanted = policy.choose(present);
        if wanted.is_none() && !is_offline {
            shared.messenger.warn(format!(
                "this computer has lost its address {present}; you can go on alone, and your changes will reach the others when it has a network again"
            ));
        }
        is_offline = wanted.is_none();
        if let Some(address) = wanted.filter(|address| *address != present) {
            if addresses.send(address).is_err() {
                return;
            }
            waker.wake();
        }
    }
}
