//! Whether a module runs as native code or in the sandbox. An object and its libraries run in one mode.

use crate::rejection::Rejection;
use anyhow::{Result, anyhow, ensure};
use madake_kernel_native::{LoadFailure, library_for_this_machine};
use madake_module::{abi::RArc, kernel::ABI_VERSION};
use madake_registry::Node;
use madake_signing::{Approved, Contents, Library, Manifest};
use madake_world::sandbox::{MAX_CODE, Program};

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

fn sandboxed_library(manifest: &Manifest) -> Option<&Library> {
    manifest.library(Library::SANDBOX, ABI_VERSION)
}

fn fits_sandbox(node: &Node) -> Result<()> {
    let (name, manifest) = (node.signed.name(), node.signed.manifest());
    let Some((library, fetched)) = sandboxed_library(manifest).zip(node.fetched.as_ref()) else {
        ensure!(
            manifest.contents() == Contents::Data,
            "cannot load {name}: a sandboxed object calls only sandboxed libraries; ask its author to pack it with --wasm"
        );
        return Ok(());
    };
    ensure!(library.abi == ABI_VERSION, "cannot load {name}: {}", LoadFailure::Abi(library.abi));
    ensure!(
        fetched.bundle.size_of(&library.file)? <= MAX_CODE,
        "cannot load {name}: its WebAssembly passes the limit of {} MiB; its author must keep models in files of their own",
        MAX_CODE >> 20
    );
    Ok(())
}

/// Reads a module's WebAssembly. `None` for a bundle that has none.
pub(crate) fn program_of(node: &Node) -> Option<Result<Program, Rejection>> {
    let (library, name) = (sandboxed_library(node.signed.manifest())?, node.signed.name());
    let code = node.fetched.as_ref()?.bundle.read(&library.file).map_err(Rejection::of(name));
    Some(code.map(|code| Program { name: name.as_str().into(), code: RArc::new(code.into()) }))
}
