use crate::fallback::label_of;
use crate::runtime::{Shared, to_module_error};
use crate::services::{bundles::archive_of, saving};
use madake_module::abi::{RNone, RString, RVec};
use madake_module::{Error, Host, Reply, Result};
use madake_registry::{Fetched, Graph, Link, Node, SessionKey, TransportName};
use madake_signing::{Digest, ListedObject};
use madake_world::bundles::{Archive, Pin, Reference};
use madake_world::directory::{Description, MAX_STATE};
use madake_world::link::{Invitation, LinkProvider, Listing};
use madake_world::{Pose, cells::Grid, relays::Courier, transport::Transport};
use std::sync::Arc;

/// As much as a session holds. Many objects may name one file.
const MAX_STATES: u64 = 512 << 20;

/// What a link says besides where the bundle is.
#[derive(Clone)]
pub(crate) struct Admission {
    pub(crate) key: Option<SessionKey>,
    pub(crate) via: Vec<String>,
    pub(crate) transport: Option<TransportName>,
    /// Whether the key has just been made here.
    pub(crate) is_new: bool,
    /// Whether strangers may be told of the session. Only `--public` makes it so, here or at the host.
    pub(crate) is_public: bool,
}

pub(crate) struct Service {
    pub(crate) host: Host<Self>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) graph: Graph,
    pub(crate) session: Digest,
    pub(crate) admission: Admission,
}

impl Service {
    fn node(&self) -> Result<&Node> {
        self.graph.get(self.session).ok_or("the session was not resolved".into())
    }

    fn fetched(&self) -> Result<&Fetched> {
        self.node()?.fetched.as_ref().ok_or("the session has no bundle".into())
    }
}

impl LinkProvider for Service {
    fn invitation(&mut self) -> Result<Invitation> {
        let Admission { key, via, is_new, is_public, .. } = self.admission.clone();
        let (key, contacts) =
            (key.map(|key| key.0).into(), via.into_iter().map(Into::into).collect());
        let public_name = is_public.then_some(self.node()?.signed.name().as_str().into()).into();
        let grid = self.node()?.signed.manifest().world.and_then(|it| Grid::new(it.cell)).into();
        Ok(Invitation { digest: self.session.0, key, contacts, is_new, public_name, grid })
    }

    fn archive(&mut self) -> Result<Archive> {
        self.node().map(archive_of)
    }

    fn objects(&mut self) -> Result<RVec<Listing>> {
        let node = self.node()?;
        let Fetched { bundle, base, .. } = self.fetched()?;
        let states = node.signed.manifest().objects.iter().filter_map(|it| it.state.as_ref());
        let sizes = states.map(|path| bundle.size_of(path).map_err(Error::new));
        check_states(&sizes.collect::<Result<Vec<_>>>()?)?;
        let locate = |pin: &madake_signing::Pin| match base.join(&pin.url).map_err(Error::new)? {
            // Objects' modules come only by HTTP. This one was enclosed, and is in the cache.
            url if url.scheme() == "file" && base.scheme() == "file" => {
                self.shared.sharing.serve(pin.digest).map_err(to_module_error)
            }
            url => Ok(self.shared.loader.note_listed(&url)),
        };
        let list = |object: &ListedObject| {
            let state = object
                .state
                .as_ref()
                .map(|path| bundle.read(path))
                .transpose()
                .map_err(Error::new)?;
            Ok(Listing {
                description: describe(object, locate)?,
                state: state.unwrap_or_default().into(),
            })
        };
        node.signed.manifest().objects.iter().map(list).collect()
    }

    fn share(&mut self) -> Result<RString> {
        let Admission { key, transport, is_public, .. } = self.admission.clone();
        let serve =
            |root| self.shared.sharing.serve_whole(&self.graph, root).map_err(to_module_error);
        let url = serve(self.session)?;
        if let Some(TransportName::Other(_, digest)) = transport {
            serve(digest)?;
        }
        if let Some(courier) = self.host.find::<Courier>() {
            let cache = self.shared.loader.home.cache_for(key);
            for node in self.graph.closure(&[self.session]).iter().filter(|it| it.fetched.is_some())
            {
                let digest = node.signed.digest();
                courier.serve(
                    &label_of(digest, key),
                    cache.path(digest).to_string_lossy().as_ref().into(),
                )?;
            }
        }
        if key.is_none() && !is_public {
            self.host.warn("the link that you opened has no key, so neither has this one, and whoever has the session's bundle can join; for a private session, save it and open the file");
        }
        let mut via = Vec::from_iter(self.shared.sharing.advertised());
        for provider in self.host.providers::<Transport>() {
            via.extend(
                self.host
                    .service_of::<Transport>(provider)?
                    .contacts()?
                    .into_iter()
                    .map(String::from),
            );
        }
        let digest = Some(self.session);
        Ok(Link { url, login: None, digest, key, is_public, via, transport }.to_string().into())
    }

    fn save(&mut self, path: RString, objects: RVec<Listing>, done: Reply<()>) -> Result<()> {
        let (shared, graph, session) = (self.shared.clone(), self.graph.clone(), self.session);
        let work = move || {
            let saved = saving::save(&shared, &graph, session, &objects, path.as_str().as_ref());
            done.send(saved.map_err(|why| format!("cannot save {path}: {why:#}").into()));
        };
        Ok(std::thread::Builder::new().name("saving".into()).spawn(work).map(drop)?)
    }

    fn random(&mut self) -> Result<[u8; 16]> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map(|()| bytes).map_err(Error::new)
    }
}

fn check_states(sizes: &[u64]) -> Result<()> {
    if sizes.iter().any(|size| *size > MAX_STATE as u64) || sizes.iter().sum::<u64>() > MAX_STATES {
        return Err(Error::new(format!(
            "the session's saved states are over the limit of {} MiB each, or of {} MiB in all; its author must make them smaller",
            MAX_STATE >> 20,
            MAX_STATES >> 20
        )));
    }
    Ok(())
}

fn describe(
    object: &ListedObject,
    locate: impl Fn(&madake_signing::Pin) -> Result<url::Url>,
) -> Result<Description> {
    let pins = object.pins.iter().map(|(name, pin)| {
        Ok(Pin {
            name: name.as_str().into(),
            url: locate(pin)?.as_str().into(),
            digest: pin.digest.0,
        })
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
            .map(|it| format!("{}/", it.trim_end_matches('/')))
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
