//! What a Dynamic Protocol PDU says: the module that brings an entity to life.

use crate::pdu::SkipReason;
use madake_module::abi::RString;
use madake_world::bundles::{Digest, Pin, Reference};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const DATUM_FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EntityModule {
    pub(crate) module: Reference,
    /// A JSON object.
    pub(crate) config: RString,
}

/// All that every format has.
#[derive(Deserialize)]
struct DatumHeader {
    format: u32,
}

/// It is JSON, so that any simulator can write one.
#[derive(Serialize, Deserialize)]
struct DynamicProtocolDatum {
    format: u32,
    /// The module, and then its dependencies.
    bundles: Vec<DatumBundle>,
    #[serde(default)]
    config: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct DatumBundle {
    name: RString,
    url: RString,
    #[serde(with = "hex")]
    digest: Digest,
}

impl EntityModule {
    /// A standard module counts as malformed: outsiders have no business starting those.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, SkipReason> {
        let DatumHeader { format } =
            serde_json::from_slice(bytes).or(Err(SkipReason::Malformed))?;
        if format != DATUM_FORMAT {
            return Err(SkipReason::OtherVersion);
        }
        let DynamicProtocolDatum { bundles, config, .. } =
            serde_json::from_slice(bytes).or(Err(SkipReason::Malformed))?;
        let name = bundles.first().map(|it| it.name.clone());
        let name = name.filter(|it| !it.starts_with("madake/")).ok_or(SkipReason::Malformed)?;
        let pins =
            bundles.into_iter().map(|DatumBundle { name, url, digest }| Pin { name, url, digest });
        Ok(Self {
            module: Reference { name, pins: pins.collect() },
            config: Value::Object(config).to_string().into(),
        })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let pins = self.module.pins.iter().cloned();
        let mut bundles =
            Vec::from_iter(pins.map(|Pin { name, url, digest }| DatumBundle { name, url, digest }));
        bundles.sort_by_key(|bundle| bundle.name != self.module.name);
        let config = serde_json::from_str(&self.config).unwrap_or_default();
        serde_json::to_vec(&DynamicProtocolDatum { format: DATUM_FORMAT, bundles, config })
            .expect("its keys are text")
    }
}
