//! Keeps slow work off the kernel's thread.

use madake_module::{Host, NodeId, Result, Ticket};

/// Does `work` on a thread of its own, and then wakes `node`. A page has no threads, so there it is done at once.
pub fn in_background<M: 'static, T: Send + 'static>(
    host: &Host<M>,
    node: NodeId,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<Ticket<T>> {
    let (reply, ticket) = host.ticket(node);
    if cfg!(target_family = "wasm") {
        reply.send(work());
    } else {
        std::thread::Builder::new().name("files".into()).spawn(move || reply.send(work()))?;
    }
    Ok(ticket)
}
