//! The JSON datum of the Dynamic Protocol PDU, by which an entity names the module that implements
//! it.

use madake_module::abi::RString;
use madake_world::bundles::{Digest, Pin, Reference};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const DATUM_FORMAT: u32 = 1;

/// The object module that implements an entity, with the config to start it with.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EntityModule {
    pub(crate) reference: Reference,
    /// The object's config, as the text of a JSON object.
    pub(crate) config: RString,
}

/// Why a datum cannot be decoded.
pub(crate) enum DatumError {
    /// The datum's `format` is not [`DATUM_FORMAT`].
    OtherFormat,
    Malformed,
}

/// The one field that every format of the datum has.
#[derive(Deserialize)]
struct DatumHeader {
    format: u32,
}

/// The value of the variable datum. It is JSON, so that any simulator can write one.
#[derive(Serialize, Deserialize)]
struct DynamicProtocolDatum {
    format: u32,
    /// The module's bundle first, and then the bundles of its dependencies.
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
    /// Decodes a datum. A datum that names a standard module is malformed, because outsiders must
    /// not be able to start standard modules.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, DatumError> {
        let DatumHeader { format } =
            serde_json::from_slice(bytes).or(Err(DatumError::Malformed))?;
        if format != DATUM_FORMAT {
            return Err(DatumError::OtherFormat);
        }
        let DynamicProtocolDatum { bundles, config, .. } =
            serde_json::from_slice(bytes).or(Err(DatumError::Malformed))?;
        let name = bundles.first().map(|bundle| bundle.name.clone());
        let name = name.filter(|name| !name.starts_with("madake/")).ok_or(DatumError::Malformed)?;
        let pins =
            bundles.into_iter().map(|DatumBundle { name, url, digest }| Pin { name, url, digest });
        Ok(Self {
            reference: Reference { name, pins: pins.collect() },
            config: Value::Object(config).to_string().into(),
        })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let pins = self.reference.pins.iter().cloned();
        let mut bundles =
            Vec::from_iter(pins.map(|Pin { name, url, digest }| DatumBundle { name, url, digest }));
        bundles.sort_by_key(|bundle| bundle.name != self.reference.name);
        let config = serde_json::from_str(&self.config).unwrap_or_default();
        serde_json::to_vec(&DynamicProtocolDatum { format: DATUM_FORMAT, bundles, config })
            .expect("its keys are text")
    }
}
