//! Why a module does not load.

use madake_signing::ModuleName;

/// The platform that this kernel is built for, as a Rust target triple.
pub const TARGET: &str = env!("MADAKE_TARGET");

/// Why a module did not load. Nothing that was started for it is left running.
#[derive(Debug, thiserror::Error)]
#[error("cannot load {name}: {cause}")]
pub struct LoadError {
    /// The module at fault, which may be a dependency.
    pub name: ModuleName,
    /// What is wrong with that module.
    pub cause: LoadFailure,
}

/// What can be wrong with a module.
#[derive(Debug, thiserror::Error)]
pub enum LoadFailure {
    /// The modules listed need each other.
    #[error("its dependencies form a cycle ({0}); their authors must break it")]
    Cycle(String),
    /// The plan lacks a dependency.
    #[error("its dependency {0} is missing; ask its author for a complete set of modules")]
    Missing(String),
    /// The bundle has libraries only for the targets listed.
    #[error(
        "it is built for {0}, and this machine is {TARGET}; ask its author for a build for this platform"
    )]
    Platform(String),
    /// The library was built against another revision of the module interface.
    #[error("it is built for module interface {0}, and this Madake has {ours}; {remedy}",
        ours = madake_module::kernel::ABI_VERSION,
        remedy = if *.0 > madake_module::kernel::ABI_VERSION { "upgrade Madake" } else { "its author must rebuild it" })]
    Abi(u32),
    /// The library needs a newer glibc (the first version) than this system has (the second).
    #[error("it needs glibc {}.{}, and this system has {}.{}; ask its author for a build made on an older system", .0[0], .0[1], .1[0], .1[1])]
    Glibc([u32; 2], [u32; 2]),
    /// The library was built against a changed copy of the module interface.
    #[error(
        "it is built against a changed copy of the module interface; its author must rebuild it"
    )]
    Layout,
    /// The bundle is approved for data or the sandbox, but not for native code.
    #[error("its native code runs only for a trusted signer; see `madake trust add`")]
    Unapproved,
    /// The library on disk is not the one that was approved.
    #[error("its library differs from the one that was signed; download it again")]
    Altered,
    /// The system cannot read or open the library.
    #[error("its library does not open ({0}); ask its author for a build that runs on this system")]
    Open(String),
    /// The module returned an error or panicked while starting.
    #[error("it failed to start: {0}")]
    Start(madake_module::Error),
}
