//! What a Dynamic Protocol PDU says: the module that brings an entity to life.

use crate::pdu::Skip;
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

/// All that every format has.
#[derive(Deserialize)]
struct Preamble {
    format: u32,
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
    /// A standard module counts as malformed: outsiders have no business starting those.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Skip> {
        let Preamble { format } = serde_json::from_slice(bytes).or(Err(Skip::Malformed))?;
        if format != FORMAT {
            return Err(Skip::OtherVersion);
        }
        let Datum { bundles, config, .. } =
            serde_json::from_slice(bytes).or(Err(Skip::Malformed))?;
        let name = bundles.first().map(|it| it.name.clone());
        let name = name.filter(|it| !it.starts_with("madake/")).ok_or(Skip::Malformed)?;
        let pins =
            bundles.into_iter().map(|Bundle { name, url, digest }| Pin { name, url, digest });
        Ok(Self {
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
