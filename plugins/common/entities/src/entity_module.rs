//! The JSON datum by which an entity names the module that implements it. DIS carries it in the Dynamic
//! Protocol PDU, and HLA in the user-supplied tag.

use madake_module::abi::RString;
use madake_world::bundles::{Digest, Pin, Reference};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const DATUM_FORMAT: u32 = 1;

/// The object module that implements an entity, with the config to start it with.
#[derive(Clone, Debug, PartialEq)]
pub struct EntityModule {
    /// The module, with the URL and digest of each bundle that it needs.
    pub reference: Reference,
    /// The object's config, as the text of a JSON object.
    pub config: RString,
}

/// Why a datum cannot be decoded.
pub enum DatumError {
    /// The datum's `format` is unknown.
    OtherFormat,
    /// The datum is too long, or is not the JSON that its format prescribes.
    Malformed,
}

/// The one field that every format of the datum has.
#[derive(Deserialize)]
struct DatumHeader {
    format: u32,
}

/// The datum is JSON, so that any simulator can write one.
#[derive(Serialize, Deserialize)]
struct ModuleDatum {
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
    /// The longest datum, in bytes: what fits in a PDU of 8,192 bytes.
    pub const MAX_DATUM_SIZE: usize = 8192 - 48;

    /// Decodes a datum. A datum that names a standard module is malformed, because outsiders must
    /// not be able to start standard modules.
    pub fn decode(bytes: &[u8]) -> Result<Self, DatumError> {
        if bytes.len() > Self::MAX_DATUM_SIZE {
            return Err(DatumError::Malformed);
        }
        let DatumHeader { format } =
            serde_json::from_slice(bytes).or(Err(DatumError::Malformed))?;
        if format != DATUM_FORMAT {
            return Err(DatumError::OtherFormat);
        }
        let ModuleDatum { bundles, config, .. } =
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

    /// The datum, unless the URLs and the config make it too long.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let pins = self.reference.pins.iter().cloned();
        let mut bundles =
            Vec::from_iter(pins.map(|Pin { name, url, digest }| DatumBundle { name, url, digest }));
        bundles.sort_by_key(|bundle| bundle.name != self.reference.name);
        let config = serde_json::from_str(&self.config).unwrap_or_default();
        let datum =
            serde_json::to_vec(&ModuleDatum { format: DATUM_FORMAT, bundles, config }).ok()?;
        (datum.len() <= Self::MAX_DATUM_SIZE).then_some(datum)
    }
}
