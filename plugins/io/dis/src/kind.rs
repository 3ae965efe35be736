//! What a Dynamic Protocol PDU says: the module that brings an entity to life.

use madake_module::abi::RString;
use madake_world::bundles::{Digest, Pin, Reference};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Kind {
    pub(crate) module: Reference,
    /// A JSON object.
    pub(crate) config: RString,
}

/// It is JSON, so that any simulator can write one.
#[derive(Serialize, Deserialize)]
struct Datum {
    format: u32,
    /// The module, and then its dependencies.
    bundles: Vec<Bundle>,
    #[serde(default)]
    config: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Bundle {
    name: RString,
    url: RString,
    #[serde(with = "hex")]
    digest: Digest,
}

impl Kind {
    /// None also for a standard module: outsiders have no business starting those.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let Datum { format, bundles, config } = serde_json::from_slice(bytes).ok()?;
        let name = bundles.first()?.name.clone();
        let pins =
            bundles.into_iter().map(|Bundle { name, url, digest }| Pin { name, url, digest });
        (format == FORMAT && !name.starts_with("madake/")).then(|| Self {
            module: Reference { name, pins: pins.collect() },
            config: Value::Object(config).to_string().into(),
        })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let pins = self.module.pins.iter().cloned();
        let mut bundles =
            Vec::from_iter(pins.map(|Pin { name, url, digest }| Bundle { name, url, digest }));
        bundles.sort_by_key(|bundle| bundle.name != self.module.name);
        let config = serde_json::from_str(&self.config).unwrap_or_default();
        serde_json::to_vec(&Datum { format: FORMAT, bundles, config }).expect("its keys are text")
    }
}
