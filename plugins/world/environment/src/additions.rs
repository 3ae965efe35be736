//! The state machine of the local user's `add` and `upgrade` commands. An object must load and work
//! here before it is published in the directory.

use crate::{dry_run::DryRun, marks, object_table::ObjectTable, services::Services};
use crate::{model_config::RIGID, units};
use madake_kit::describe_model;
use madake_module::abi::{RArc, RSome, RString};
use madake_module::{Error, Reply, Result, Ticket};
use madake_world::bundles::{Files, Loaded, Reference};
use madake_world::directory::{Description, ObjectId};
use madake_world::environment::{Addition, Condition, Source, Tenure};
use madake_world::models::Model;
use madake_world::{PeerId, Pose};
use std::ops::ControlFlow::{self, Break, Continue};

/// What an addition or upgrade is waiting for.
enum AdditionStep {
    /// The object's module is loading. The string is the object's config.
    Importing(Ticket<Loaded>, RString),
    /// A model file is being read. The number is the user's choice of metres per file unit.
    Reading(Ticket<RArc<Model>>, Files, Option<f64>),
    /// The model's files are being packed into a bundle.
    Packing(Ticket<Loaded>, Box<Description>),
    /// The new module of an existing object is loading.
    Upgrading(Ticket<Loaded>, ObjectId),
    /// A private instance is checking that the object works.
    DryRunning(Box<DryRun>),
    /// The object is in the directory, and its local instance is starting.
    Starting(ObjectId),
}

struct PendingAddition {
    name: RString,
    pose: Option<Pose>,
    belongs_to: Option<PeerId>,
    is_avatar: bool,
    is_upgrade: bool,
    foreign_id: Option<RString>,
    step: AdditionStep,
}

/// The additions and upgrades in progress, each with the reply to its command.
#[derive(Default)]
pub(crate) struct Additions {
    pending: Vec<(PendingAddition, Reply<ObjectId>)>,
}

impl Additions {
    /// Starts to add an object. `reply` gets the object's id once it runs here.
    pub(crate) fn begin(
        &mut self,
        services: &Services,
        addition: Addition,
        reply: Reply<ObjectId>,
    ) -> Result<()> {
        let Addition { name, source, pose, tenure } = addition;
        services.names.expect_unused((tenure == Tenure::Shared).then_some(&name))?;
        let step = match source {
            Source::Module(source, config) => AdditionStep::Importing(
                services.request(|reply| services.bundles.import(source.as_rstr(), reply))?,
                config,
            ),
            Source::Announced(module, config) => AdditionStep::Importing(
                services.request(|reply| services.bundles.load(module, reply))?,
                config,
            ),
            Source::Model(path, scale) => {
                let (ticket, files) = units::read_local(services, &path)?;
                AdditionStep::Reading(ticket, files, scale.into())
            }
        };
        let pose = pose.into();
        let belongs_to = (tenure != Tenure::Shared).then_some(services.me.id);
        let foreign_id = if let Tenure::Foreign(id) = tenure { Some(id) } else { None };
        self.pending.push((
            PendingAddition { pose, belongs_to, foreign_id, ..PendingAddition::new(name, step) },
            reply,
        ));
        Ok(())
    }

    /// Starts to add this participant's avatar. It takes the participant's name, even if another
    /// object has that name.
    pub(crate) fn begin_avatar(
        &mut self,
        services: &Services,
        module: &str,
        pose: Option<Pose>,
        reply: Reply<ObjectId>,
    ) -> Result<()> {
        let ticket = services.request(|reply| services.bundles.import(module.into(), reply))?;
        let name =
            if services.me.name.is_empty() { "someone".into() } else { services.me.name.clone() };
        let belongs_to = Some(services.me.id);
        let step = AdditionStep::Importing(ticket, "{}".into());
        self.pending.push((
            PendingAddition {
                pose,
                belongs_to,
                is_avatar: true,
                ..PendingAddition::new(name, step)
            },
            reply,
        ));
        Ok(())
    }

    /// Starts to replace the module of the object `id`.
    pub(crate) fn begin_upgrade(
        &mut self,
        services: &Services,
        id: ObjectId,
        module: &str,
        reply: Reply<ObjectId>,
    ) -> Result<()> {
        let step = AdditionStep::Upgrading(
            services.request(|reply| services.bundles.import(module.into(), reply))?,
            id,
        );
        self.pending.push((PendingAddition::new(RString::new(), step), reply));
        Ok(())
    }

    /// Advances every addition, and answers those that have finished or failed. Returns the shared
    /// objects that have been added.
    pub(crate) fn advance(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
    ) -> Vec<ObjectId> {
        let mut added = Vec::new();
        for (mut pending, reply) in std::mem::take(&mut self.pending) {
            match pending.advance(services, table) {
                Ok(Continue(())) => self.pending.push((pending, reply)),
                Ok(Break(id)) => {
                    if pending.belongs_to.is_none() && !pending.is_upgrade {
                        added.push(id);
                    }
                    reply.send(Ok(id));
                }
                Err(error) => reply.send(Err(error)),
            }
        }
        added
    }
}

impl PendingAddition {
    fn new(name: RString, step: AdditionStep) -> Self {
        let is_upgrade = matches!(step, AdditionStep::Upgrading(..));
        Self {
            name,
            pose: None,
            belongs_to: None,
            is_avatar: false,
            is_upgrade,
            foreign_id: None,
            step,
        }
    }

    /// Takes as many steps as are ready. Breaks with the object's id when the addition is complete.
    fn advance(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
    ) -> Result<ControlFlow<ObjectId>> {
        loop {
            if let AdditionStep::DryRunning(dry_run) = &mut self.step
                && let Some(id) = dry_run.advance(services, table)?
            {
                self.step = AdditionStep::Starting(id);
            }
            let next = match &self.step {
                AdditionStep::Importing(ticket, config) => ticket.redeem().map(|loaded| {
                    let loaded = loaded?;
                    let mut description =
                        self.describe(loaded.reference.clone(), config, Pose::default());
                    marks::bind(services, &mut description, |name| table.find_anchor(name))?;
                    start_dry_run(services, loaded, description, None)
                }),
                AdditionStep::Reading(ticket, files, scale) => {
                    ticket.redeem().map(|model| self.pack(services, table, &*model?, files, *scale))
                }
                AdditionStep::Packing(ticket, description) => ticket.redeem().map(|loaded| {
                    let loaded = loaded?;
                    let assets = RSome(loaded.reference.clone());
                    table
                        .add(
                            services,
                            Description { assets, ..Description::clone(description) },
                            loaded,
                        )
                        .map(AdditionStep::Starting)
                }),
                AdditionStep::Upgrading(ticket, id) => ticket.redeem().map(|loaded| {
                    let loaded = loaded?;
                    let old = services.directory.description(*id)?.into_option();
                    let old = old.ok_or("the object has been removed")?;
                    let module = loaded.reference.clone();
                    let edition = old.edition.saturating_add(1);
                    start_dry_run(
                        services,
                        loaded,
                        Description { module, edition, ..old },
                        Some(*id),
                    )
                }),
                AdditionStep::DryRunning(_) => None,
                // The object was added in a cell that is out of range, so it has no local instance
                // to wait for.
                AdditionStep::Starting(id)
                    if table.condition(*id).is_err() && services.directory.cell(*id).is_ok() =>
                {
                    return Ok(Break(*id));
                }
                AdditionStep::Starting(id) if table.condition(*id)? == Condition::Waiting => None,
                AdditionStep::Starting(id) => return Ok(Break(*id)),
            };
            match next {
                Some(next) => self.step = next?,
                None => return Ok(Continue(())),
            }
        }
    }

    /// Chooses a model's unit and axes, and starts to pack its files into a bundle.
    fn pack(
        &self,
        services: &Services,
        table: &ObjectTable,
        model: &Model,
        files: &Files,
        scale: Option<f64>,
    ) -> Result<AdditionStep> {
        if !model.inhabitants.is_empty() {
            let advice = "`madake host` installs those, and `add` takes each by itself";
            let text = format!("the modules that {} names are left out; {advice}", model.paths[0]);
            if model.meshes.is_empty() {
                return Err(text.into());
            }
            services.host.warn(text);
        }
        let (config, file_pose) = units::place_among_others(services, table, model, scale);
        services.host.info(describe_model(&self.name, config.size(model)));
        let config = serde_json::to_string(&config).map_err(Error::new)?;
        let description = self.describe(Reference::standard(RIGID), &config, file_pose);
        let title = self.name.as_rstr();
        let paths = model.paths.clone();
        let ticket =
            services.request(|reply| services.bundles.pack(title, paths, files.clone(), reply))?;
        Ok(AdditionStep::Packing(ticket, Box::new(description)))
    }

    fn describe(&self, module: Reference, config: &str, default_pose: Pose) -> Description {
        Description {
            config: config.into(),
            pose: self.pose.unwrap_or(default_pose),
            belongs_to: self.belongs_to.into(),
            is_avatar: self.is_avatar,
            foreign_id: self.foreign_id.clone().into(),
            ..Description::new(&self.name, module)
        }
    }
}

fn start_dry_run(
    services: &Services,
    loaded: Loaded,
    description: Description,
    old: Option<ObjectId>,
) -> Result<AdditionStep> {
    Ok(AdditionStep::DryRunning(Box::new(DryRun::new(services, loaded, description, old)?)))
}
