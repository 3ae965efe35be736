//! The example modules that the demos pack, sign and serve. The loader knows nothing of them.

use madake_embed::shared_library;
use madake_runtime::standard::EmbeddedModule;

pub(super) static ACUITY: EmbeddedModule = EmbeddedModule::new(
    include_str!("../../../../examples/acuity/madake.toml"),
    shared_library!(acuity),
);
pub(super) static BREATH: EmbeddedModule = EmbeddedModule::new(
    include_str!("../../../../examples/breath/madake.toml"),
    shared_library!(breath),
);
pub(super) static DRONE: EmbeddedModule = EmbeddedModule::new(
    include_str!("../../../../examples/drone/madake.toml"),
    shared_library!(drone),
);
pub(super) static HANDBALL: EmbeddedModule = EmbeddedModule::new(
    include_str!("../../../../examples/handball/madake.toml"),
    shared_library!(handball),
);
pub(super) static HANDBALL_SOUNDS: [(&str, &[u8]); 3] = [
    ("sounds/bounce.wav", include_bytes!("../../../../examples/handball/sounds/bounce.wav")),
    ("sounds/brick.wav", include_bytes!("../../../../examples/handball/sounds/brick.wav")),
    ("sounds/lost.wav", include_bytes!("../../../../examples/handball/sounds/lost.wav")),
];
pub(super) static LUNG: EmbeddedModule = EmbeddedModule::new(
    include_str!("../../../../examples/lung/madake.toml"),
    shared_library!(lung),
);
