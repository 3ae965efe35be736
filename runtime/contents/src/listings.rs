//! The objects that a session's bundle lists.

use madake_bundle::Bundle;
use madake_module::abi::{RNone, RVec};
use madake_module::{Error, Result};
use madake_signing::ListedObject;
use madake_world::bundles::{Pin, Reference};
use madake_world::directory::{Description, MAX_STATE};
use madake_world::{Pose, link::Listing};

/// The most bytes of saved state that a session's bundle may list, which is as much as a session
/// holds. The bundle's size is no limit, since many objects may name one file.
const MAX_TOTAL_STATE: u64 = 512 << 20;

/// Reads a session's objects with their saved states. `locate` gives the URL of a pinned module.
pub fn read_listings(
    bundle: &Bundle,
    locate: impl Fn(&madake_signing::Pin) -> Result<String>,
) -> Result<RVec<Listing>> {
    let objects = &bundle.signed().manifest().objects;
    let states = objects.iter().filter_map(|object| object.state.as_ref());
    let sizes = states.map(|path| bundle.size_of(path).map_err(Error::new));
    check_states(&sizes.collect::<Result<Vec<_>>>()?)?;
    let list = |object: &ListedObject| {
        let state = match &object.state {
            Some(path) => bundle.read(path).map_err(Error::new)?,
            None => Vec::new(),
        };
        Ok(Listing {
            description: describe(object, &locate)?,
            state: state.into(),
            is_locked: object.locked,
        })
    };
    objects.iter().map(list).collect()
}

fn check_states(sizes: &[u64]) -> Result<()> {
    if sizes.iter().any(|size| *size > MAX_STATE as u64)
        || sizes.iter().sum::<u64>() > MAX_TOTAL_STATE
    {
        return Err(Error::new(format!(
            "the session's saved states are over the limit of {} MiB each, or of {} MiB in all; its author must make them smaller",
            MAX_STATE >> 20,
            MAX_TOTAL_STATE >> 20
        )));
    }
    Ok(())
}

fn describe(
    object: &ListedObject,
    locate: impl Fn(&madake_signing::Pin) -> Result<String>,
) -> Result<Description> {
    let pins = object.pins.iter().map(|(name, pin)| {
        Ok(Pin { name: name.as_str().into(), url: locate(pin)?.into(), digest: pin.digest.0 })
    });
    let upright = Pose::at(object.position);
    Ok(Description {
        name: object.name.as_str().into(),
        module: Reference {
            name: object.module.as_str().into(),
            pins: pins.collect::<Result<_>>()?,
        },
        assets: RNone,
        belongs_to: RNone,
        is_avatar: false,
        foreign_id: RNone,
        extra: RVec::new(),
        folder: object
            .folder
            .as_ref()
            .map(|folder| format!("{}/", folder.trim_end_matches('/')))
            .unwrap_or_default()
            .into(),
        seed: object.seed.map(i64::cast_unsigned).into(),
        config: serde_json::to_string(&object.config).map_err(Error::new)?.into(),
        pose: Pose { rotation: object.rotation.unwrap_or(upright.rotation), ..upright },
        edition: 0,
    })
}

#[cfg(test)]
mod tests {
    use super::check_states;

    #[test]
    fn saved_states_may_have_a_mebibyte_each_and_512_in_all() {
        let mut sizes = vec![1 << 20; 512];
        assert!(check_states(&sizes).is_ok());
        sizes.push(1);
        assert!(check_states(&sizes).is_err() && check_states(&[(1 << 20) + 1]).is_err());
    }
}
