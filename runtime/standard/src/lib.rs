//! The shared libraries of the standard modules, as bytes. None of their code is linked: they are
//! loaded as any other module is.

use madake_embed::shared_library;

/// A module's `madake.toml` and shared library, inside the program.
pub struct EmbeddedModule {
    /// The text of `madake.toml`.
    pub project: &'static str,
    /// The name of the module's crate, which is part of its entry symbol.
    pub crate_name: &'static str,
    /// The SHA-256 digest of `library`.
    pub digest: [u8; 32],
    /// The shared library.
    pub library: &'static [u8],
}

impl EmbeddedModule {
    /// Takes the text of `madake.toml`, and what `madake_embed::shared_library!` gives.
    pub const fn new(
        project: &'static str,
        (crate_name, digest, library): (&'static str, [u8; 32], &'static [u8]),
    ) -> Self {
        Self { project, crate_name, digest, library }
    }
}

macro_rules! modules {
    ($($folder:literal => $crate_name:ident,)*) => {
        &[$(EmbeddedModule::new(
            include_str!(concat!("../../../plugins/", $folder, "/madake.toml")),
            shared_library!($crate_name),
        )),*]
    };
}

/// Every standard module. Of several that offer one service, the first is the default, which makes
/// `auto` the default transport.
pub static MODULES: &[EmbeddedModule] = modules![
    "world/asa" => madake_asa,
    "network/auto" => madake_auto,
    "objects/avatar" => madake_avatar,
    "network/blobs" => madake_blobs,
    "network/cbt" => madake_cbt,
    "network/channels" => madake_channels,
    "world/chat" => madake_chat,
    "io/control" => madake_control,
    "world/directory" => madake_directory,
    "io/dis" => madake_dis,
    "network/discovery" => madake_discovery,
    "world/environment" => madake_environment,
    "objects/geometry" => madake_geometry,
    "lab/lab" => madake_lab,
    "objects/marks" => madake_marks,
    "network/mesh" => madake_mesh,
    "io/models" => madake_models,
    "network/multicast" => madake_multicast,
    "io/openigtlink" => madake_openigtlink,
    "objects/panel" => madake_panel,
    "network/partition" => madake_partition,
    "io/polaris" => madake_polaris,
    "io/record" => madake_record,
    "objects/rigid" => madake_rigid,
    "world/sandbox" => madake_sandbox,
    "objects/scan" => madake_scan,
    "world/scene" => madake_scene,
    "io/sessions" => madake_sessions,
    "io/tracking" => madake_tracking,
    "network/udp" => madake_udp,
    "io/viewer" => madake_viewer,
    "io/voice" => madake_voice,
    "network/zenoh" => madake_zenoh,
];
