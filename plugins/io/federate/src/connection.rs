//! One connection to the RTI: joins the federation, finds its entity classes, and resigns at the end.

use crate::attributes::ATTRIBUTES;
use crate::message::{Kind, Message};
use crate::openrti::{self, ServerWatch};
use crate::settings::HlaSettings;
use crate::shim::{Ambassador, ShimFunctions};
use std::fmt;
use tempfile::TempDir;

const RPR_ENTITY: &str = "HLAobjectRoot.BaseEntity.PhysicalEntity";
const RPR_HUMAN: &str = "HLAobjectRoot.BaseEntity.PhysicalEntity.Lifeform.Human";
/// The standard has a subscription cover a class's subclasses, but OpenRTI needs each one named.
const RPR_SUBCLASSES: [&str; 17] = [
    "CulturalFeature",
    "Expendables",
    "Lifeform",
    "Lifeform.Human",
    "Lifeform.NonHuman",
    "Munition",
    "Platform",
    "Platform.Aircraft",
    "Platform.AmphibiousVehicle",
    "Platform.GroundVehicle",
    "Platform.MultiDomainPlatform",
    "Platform.Spacecraft",
    "Platform.SubmersibleVessel",
    "Platform.SurfaceVessel",
    "Radio",
    "Sensor",
    "Supplies",
];
const OWN_ENTITY: &str = "HLAobjectRoot.MadakeEntity";
/// The name and the text of each of our FOM modules.
const ENTITY_MODULE: [&str; 2] = ["madake-entity.xml", include_str!("../fom/madake-entity.xml")];
const SWITCHES_MODULE: [&str; 2] =
    ["madake-switches.xml", include_str!("../fom/madake-switches.xml")];

/// An exception that the RTI has thrown.
pub(crate) struct RtiError {
    /// The exception's class, where the shim tells that apart.
    pub(crate) exception: String,
    text: String,
}

impl From<Message> for RtiError {
    fn from(Message { name, mut items, .. }: Message) -> Self {
        Self { exception: name, text: items.pop().unwrap_or_default().0 }
    }
}

impl fmt::Display for RtiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.text.trim().trim_end_matches(['.', '!']);
        f.write_str(if text.is_empty() { &self.exception } else { text })
    }
}

pub(crate) struct Connection {
    ambassador: Ambassador,
    server_watch: Option<ServerWatch>,
    federation: String,
    /// Whether this federate has created the federation, and so tries to destroy it at the end.
    pub(crate) has_created: bool,
    /// The class of our entities.
    entity_class: &'static str,
    /// The class of our avatars.
    human_class: &'static str,
    /// Holds our FOM modules, which an RTI reads from files.
    folder: TempDir,
}

impl Connection {
    /// Connects, joins and declares the entity classes. The error explains the cause and the remedy.
    pub(crate) fn open(
        shim: &'static ShimFunctions,
        settings: &HlaSettings,
        attempt: u64,
    ) -> Result<Self, String> {
        let HlaSettings { designator, federation, .. } = settings;
        let mut this = Self {
            ambassador: Ambassador::open(shim),
            server_watch: None,
            federation: federation.clone(),
            has_created: false,
            entity_class: RPR_ENTITY,
            human_class: RPR_HUMAN,
            folder: tempfile::tempdir()
                .map_err(|why| format!("cannot make a temporary folder: {why}"))?,
        };
        this.connect(designator, attempt).map_err(|why| {
            format!("cannot connect to the RTI at {designator:?} ({why}); start the RTI, or check hla.rti")
        })?;
        if settings.may_create {
            this.create(&settings.fom_modules)?;
        }
        this.join(&[])?;
        let declaration_failed =
            |why| format!("cannot declare entities in the federation {federation} ({why})");
        if !this.declare_classes().map_err(declaration_failed)? {
            // A FOM module can be added only by joining with it.
            let module = this.write_module(ENTITY_MODULE)?;
            let _ = this.call(&Message::new(Kind::Resign, "", &[]));
            this.join(&[&module])?;
            if !this.declare_classes().map_err(declaration_failed)? {
                return Err(format!(
                    "the federation {federation} has another {OWN_ENTITY}; give it RPR FOM 2"
                ));
            }
        }
        Ok(this)
    }

    /// Makes a call, and returns its replies, which may include the exceptions of callbacks.
    pub(crate) fn exchange(&mut self, call: &Message) -> Vec<Message> {
        self.ambassador.call(call)
    }

    /// Makes a call that evokes no callbacks, and returns its reply if it has one.
    pub(crate) fn call(&mut self, call: &Message) -> Result<Option<Message>, RtiError> {
        match self.exchange(call).pop() {
            Some(reply) if reply.kind == Kind::Exception => Err(reply.into()),
            reply => Ok(reply),
        }
    }

    pub(crate) fn has_server_closed(&mut self) -> bool {
        self.server_watch.as_mut().is_some_and(ServerWatch::has_closed)
    }

    pub(crate) fn class_of(&self, is_human: bool) -> &'static str {
        if is_human { self.human_class } else { self.entity_class }
    }

    pub(crate) fn uses_rpr_fom(&self) -> bool {
        self.entity_class == RPR_ENTITY
    }

    /// Whether a federate has added the RPR FOM since this one joined without it.
    pub(crate) fn has_rpr_fom_appeared(&mut self) -> Result<bool, RtiError> {
        Ok(!self.uses_rpr_fom() && self.declare(Kind::Subscribe, RPR_ENTITY)?)
    }

    fn connect(&mut self, designator: &str, attempt: u64) -> Result<(), String> {
        let rti =
            self.call(&Message::new(Kind::Identify, "", &[])).map_err(|why| why.to_string())?;
        let server = rti.and_then(|rti| openrti::server_url(&rti.name, designator, attempt));
        self.server_watch =
            server.as_ref().map(ServerWatch::open).transpose().map_err(|why| why.to_string())?;
        let designator = server.as_ref().map_or(designator, |url| url.as_str());
        self.call(&Message::new(Kind::Connect, designator, &[]))
            .map(drop)
            .map_err(|why| why.to_string())
    }

    fn write_module(&self, [name, text]: [&str; 2]) -> Result<String, String> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text)
            .map_err(|why| format!("cannot write {}: {why}", path.display()))?;
        Ok(path.display().to_string())
    }

    fn create(&mut self, fom_modules: &[String]) -> Result<(), String> {
        let modules = match fom_modules {
            [] => vec![self.write_module(SWITCHES_MODULE)?, self.write_module(ENTITY_MODULE)?],
            given => given.into(),
        };
        let modules = Vec::from_iter(modules.iter().map(String::as_str));
        match self.call(&Message::new(Kind::Create, &self.federation, &modules)) {
            Ok(_) => self.has_created = true,
            Err(why) if why.exception == "FederationExecutionAlreadyExists" => {}
            Err(why) => {
                return Err(format!(
                    "cannot create the federation {} ({why}); check hla.fom",
                    self.federation
                ));
            }
        }
        Ok(())
    }

    fn join(&mut self, modules: &[&str]) -> Result<(), String> {
        let outcome = self.call(&Message::new(Kind::Join, &self.federation, modules));
        let federation = &self.federation;
        outcome.map(drop).map_err(|why| match why.exception.as_str() {
            "FederationExecutionDoesNotExist" => format!(
                "the RTI has no federation {federation}; start it, check hla.federation, or set hla.create=true"
            ),
            _ if modules.is_empty() => format!("cannot join the federation {federation} ({why})"),
            _ => format!(
                "the federation {federation} has no RPR FOM 2, and refuses Madake's FOM module ({why}); give it either"
            ),
        })
    }

    /// Subscribes to each entity class that the federation has, and publishes the RPR FOM's or else our own.
    /// Returns false if it has neither.
    fn declare_classes(&mut self) -> Result<bool, RtiError> {
        for subclass in RPR_SUBCLASSES {
            self.declare(Kind::Subscribe, &format!("{RPR_ENTITY}.{subclass}"))?;
        }
        let has_own = self.declare(Kind::Subscribe, OWN_ENTITY)?;
        let has_rpr = self.declare(Kind::Subscribe, RPR_ENTITY)?;
        self.entity_class = if has_rpr { RPR_ENTITY } else { OWN_ENTITY };
        let has_human = has_rpr && self.declare(Kind::Publish, RPR_HUMAN)?;
        self.human_class = if has_human { RPR_HUMAN } else { self.entity_class };
        Ok((has_rpr || has_own) && self.declare(Kind::Publish, self.entity_class)?)
    }

    /// Publishes or subscribes to a class. Returns false if the FOM lacks it, or one of its attributes.
    fn declare(&mut self, kind: Kind, class: &str) -> Result<bool, RtiError> {
        match self.call(&Message::new(kind, class, &ATTRIBUTES)) {
            Err(why) if why.exception == "NameNotFound" => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // These fail if the connection is lost or was never made, or other federates remain.
        self.exchange(&Message::new(Kind::Resign, "", &[]));
        if self.has_created {
            self.exchange(&Message::new(Kind::Destroy, &self.federation, &[]));
        }
    }
}
