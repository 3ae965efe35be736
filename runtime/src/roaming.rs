//! Follows this machine's address, so that a participant who changes network stays in the session.

use crate::network::{Network, RoamingPolicy};
use crate::{pool::JobKind, runtime::Runtime, shared::SharedState};
use anyhow::Result;
use madake_module::{Place, Waker};
use madake_world::udp::Roaming;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Starts the thread that watches the address, unless the session is to stay on this machine.
pub(crate) fn start(runtime: &Runtime, network: &Network, contacts: &[String]) -> Result<()> {
    let shared = Arc::downgrade(&runtime.shared);
    let Some(policy) = RoamingPolicy::new(network, contacts, runtime.shared.sharing.interface())
    else {
        return Ok(());
    };
    let (sender, addresses) = mpsc::channel();
    let sockets = runtime.service::<Roaming>().ok();
    let host = runtime.host();
    let moving = shared.clone();
    let callback = host.add_callback("roaming", Place::Root, move |()| {
        if let Some((address, shared)) = addresses.try_iter().last().zip(moving.upgrade()) {
            move_to(&shared, sockets.as_ref(), address);
        }
        Ok(())
    })?;
    let waker = host.waker(callback);
    let thread = std::thread::Builder::new().name("roaming".into());
    thread.spawn(move || watch(&shared, &policy, &sender, &waker))?;
    Ok(())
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

/// Moves the sockets and then the server. If the sockets cannot move yet, the next poll tries again.
fn move_to(shared: &Arc<SharedState>, sockets: Option<&Roaming>, address: IpAddr) {
    if let Some(Err(error)) =
        sockets.map(|sockets| sockets.move_to(SocketAddr::new(address, 0).into()))
    {
        return tracing::debug!(%address, %error, "cannot move to the new address yet");
    }
    let job_state = shared.clone();
    let _ = shared.pool.submit(JobKind::Local, move || {
        if job_state.sharing.move_to(address) {
            job_state.messenger.info(format!(
                "This computer's address is now {address}, and the others are being sought from there. To invite anyone, copy the link again."
            ));
        }
    });
}
