//! Whether a module runs as native code or in the sandbox. An object and its libraries run in one mode.

use crate::rejection::Rejection;
use anyhow::{Result, anyhow, ensure};
use madake_contents::{check_fits_sandbox, read_program, sandboxed_library};
use madake_kernel_native::library_for_this_machine;
use madake_registry::Node;
use madake_signing::{Approved, Contents};
use madake_world::sandbox::Program;

/// For each way of running a set of modules, whether it is still possible, or else why not.
pub(crate) struct ExecutionModes {
    native: Result<(), Rejection>,
    sandboxed: Result<(), Rejection>,
    /// Whether the object has WebAssembly. That decides which reason is given if neither mode is left.
    is_meant_for_sandbox: bool,
}

impl ExecutionModes {
    /// The modes in which `nodes` can run on this machine. The first `roots` of them were asked for,
    /// and the others are dependencies. `may_be_native` applies the machine's policy.
    pub(crate) fn of(
        nodes: &[&Node],
        roots: usize,
        may_be_native: impl Fn(&Node) -> bool,
    ) -> Result<Self, Rejection> {
        let all = |check: &dyn Fn(&Node) -> Result<()>| {
            nodes.iter().try_for_each(|node| check(node).map_err(Rejection::of(node.signed.name())))
        };
        let native = all(&|node| {
            ensure!(
                node.signed.manifest().contents() < Contents::Native || may_be_native(node),
                "refused {}: this machine's policy allows no native code from the network; ask its author to pack it with --wasm",
                node.signed.name()
            );
            Ok(library_for_this_machine(node.signed.manifest()).map(drop)?)
        });
        let object = nodes
            .first()
            .map(|node| node.signed.manifest())
            .filter(|manifest| roots == 1 && manifest.is_object());
        let sandboxed = match object {
            Some(_) => all(&fits_sandbox),
            None => Err(Rejection::of("")(anyhow!("only an object runs in the sandbox"))),
        };
        let is_meant_for_sandbox = object.and_then(sandboxed_library).is_some();
        Self { native, sandboxed, is_meant_for_sandbox }.fail_if_none_is_left()
    }

    /// Rules out native code if `approved` covers only the sandbox or data.
    pub(crate) fn narrowed_by(mut self, approved: &Approved) -> Result<Self, Rejection> {
        if self.native.is_ok() && approved.contents() < approved.manifest().contents() {
            let name = approved.name();
            self.native = Err(Rejection::of(name)(anyhow!(
                "refused {name}: it is needed as native code, which runs only for a trusted signer; see `madake trust add`"
            )));
        }
        self.fail_if_none_is_left()
    }

    pub(crate) fn is_native(&self) -> bool {
        self.native.is_ok()
    }

    fn fail_if_none_is_left(self) -> Result<Self, Rejection> {
        match self {
            Self { native: Err(_), sandboxed: Err(why), is_meant_for_sandbox: true }
            | Self { native: Err(why), sandboxed: Err(_), .. } => Err(why),
            modes => Ok(modes),
        }
    }
}

fn fits_sandbox(node: &Node) -> Result<()> {
    let bundle = node.fetched.as_ref().map(|fetched| &fetched.bundle);
    Ok(check_fits_sandbox(node.signed.manifest(), bundle)?)
}

/// Reads a module's WebAssembly. `None` for a bundle that has none.
pub(crate) fn program_of(node: &Node) -> Option<Result<Program, Rejection>> {
    Some(read_program(&node.fetched.as_ref()?.bundle)?.map_err(Rejection::of(node.signed.name())))
}
