//! Objects that the local user is bringing or upgrading. Each must work here before the others hear of it.

use crate::units::{self, RIGID};
use crate::{cast::Cast, marks, stage::Stage, trial::Trial};
use madake_kit::describe_model;
use madake_module::abi::{RArc, RSome, RString};
use madake_module::{Error, Reply, Result, Ticket};
use madake_world::bundles::{Files, Loaded, Reference};
use madake_world::directory::{Description, ObjectId};
use madake_world::environment::{Addition, Condition, Source, Tenure};
use madake_world::models::Model;
use madake_world::{PeerId, Pose};
use std::ops::ControlFlow::{self, Break, Continue};

enum Step {
    Importing(Ticket<Loaded>, RString),
    Reading(Ticket<RArc<Model>>, Files, Option<f64>),
    Packing(Ticket<Loaded>, Box<Description>),
    Upgrading(Ticket<Loaded>, ObjectId),
    Trying(Box<Trial>),
    Starting(ObjectId),
}

struct Pending {
    name: RString,
    pose: Option<Pose>,
    belongs_to: Option<PeerId>,
    is_avatar: bool,
    foreign_id: Option<RString>,
    step: Step,
}

#[derive(Default)]
pub(crate) struct Additions {
    pending: Vec<(Pending, Reply<ObjectId>)>,
}

impl Additions {
    pub(crate) fn begin(
        &mut self,
        stage: &Stage,
        addition: Addition,
        reply: Reply<ObjectId>,
    ) -> Result<()> {
        let Addition { name, source, pose, tenure } = addition;
        if tenure == Tenure::Shared && stage.names.find(&name).is_some() {
            return Err(
                format!("there is an object named {name:?} already; choose another name").into()
            );
        }
        let step = match source {
            Source::Module(source, config) => Step::Importing(
                stage.request(|reply| stage.bundles.import(source.as_rstr(), reply))?,
                config,
            ),
            Source::Announced(module, config) => {
                Step::Importing(stage.request(|reply| stage.bundles.load(module, reply))?, config)
            }
            Source::Model(path, scale) => {
                let (ticket, files) = units::read_local(stage, &path)?;
                Step::Reading(ticket, files, scale.into())
            }
        };
        let (pose, belongs_to) = (pose.into(), (tenure != Tenure::Shared).then_some(stage.me.id));
        let foreign_id = if let Tenure::Foreign(id) = tenure { Some(id) } else { None };
        self.pending
            .push((Pending { pose, belongs_to, foreign_id, ..Pending::new(name, step) }, reply));
        Ok(())
    }

    /// An avatar has its participant's name, whoever else does.
    pub(crate) fn begin_avatar(
        &mut self,
        stage: &Stage,
        module: &str,
        pose: Option<Pose>,
        reply: Reply<ObjectId>,
    ) -> Result<()> {
        let ticket = stage.request(|reply| stage.bundles.import(module.into(), reply))?;
        let name = if stage.me.name.is_empty() { "someone".into() } else { stage.me.name.clone() };
        let (belongs_to, step) = (Some(stage.me.id), Step::Importing(ticket, "{}".into()));
        self.pending.push((
            Pending { pose, belongs_to, is_avatar: true, ..Pending::new(name, step) },
            reply,
        ));
        Ok(())
    }

    pub(crate) fn begin_upgrade(
        &mut self,
        stage: &Stage,
        id: ObjectId,
        module: &str,
        reply: Reply<ObjectId>,
    ) -> Result<()> {
        let step =
            Step::Upgrading(stage.request(|reply| stage.bundles.import(module.into(), reply))?, id);
        self.pending.push((Pending::new(RString::new(), step), reply));
        Ok(())
    }

    pub(crate) fn advance(&mut self, stage: &mut Stage, cast: &mut Cast) {
        for (mut pending, reply) in std::mem::take(&mut self.pending) {
            match pending.advance(stage, cast) {
                Ok(Continue(())) => self.pending.push((pending, reply)),
                Ok(Break(id)) => reply.send(Ok(id)),
                Err(error) => reply.send(Err(error)),
            }
        }
    }
}

impl Pending {
    fn new(name: RString, step: Step) -> Self {
        Self { name, pose: None, belongs_to: None, is_avatar: false, foreign_id: None, step }
    }

    fn advance(&mut self, stage: &mut Stage, cast: &mut Cast) -> Result<ControlFlow<ObjectId>> {
        loop {
            if let Step::Trying(trial) = &mut self.step
                && let Some(id) = trial.advance(stage, cast)?
            {
                self.step = Step::Starting(id);
            }
            let next = match &self.step {
                Step::Importing(ticket, config) => ticket.redeem().map(|loaded| {
                    let loaded = loaded?;
                    let mut description =
                        self.describe(loaded.reference.clone(), config, Pose::default());
                    marks::bind(stage, &mut description, |name| cast.find(name))?;
                    try_out(stage, loaded, description, None)
                }),
                Step::Reading(ticket, files, scale) => {
                    ticket.redeem().map(|model| self.pack(stage, cast, &*model?, files, *scale))
                }
                Step::Packing(ticket, description) => ticket.redeem().map(|loaded| {
                    let loaded = loaded?;
                    let assets = RSome(loaded.reference.clone());
                    cast.introduce(
                        stage,
                        Description { assets, ..Description::clone(description) },
                        loaded,
                    )
                    .map(Step::Starting)
                }),
                Step::Upgrading(ticket, id) => ticket.redeem().map(|loaded| {
                    let (loaded, old) = (loaded?, stage.directory.description(*id)?.into_option());
                    let old = old.ok_or("the object has been removed")?;
                    let (module, edition) =
                        (loaded.reference.clone(), old.edition.saturating_add(1));
                    try_out(stage, loaded, Description { module, edition, ..old }, Some(*id))
                }),
                Step::Trying(_) => None,
                // It has been put somewhere out of range.
                Step::Starting(id)
                    if cast.condition(*id).is_err() && stage.directory.cell(*id).is_ok() =>
                {
                    return Ok(Break(*id));
                }
                Step::Starting(id) if cast.condition(*id)? == Condition::Waiting => None,
                Step::Starting(id) => return Ok(Break(*id)),
            };
            match next {
                Some(next) => self.step = next?,
                None => return Ok(Continue(())),
            }
        }
    }

    fn pack(
        &self,
        stage: &Stage,
        cast: &Cast,
        model: &Model,
        files: &Files,
        scale: Option<f64>,
    ) -> Result<Step> {
        if !model.inhabitants.is_empty() {
            let advice = "`madake host` installs those, and `add` takes each by itself";
            let text = format!("the modules that {} names are left out; {advice}", model.paths[0]);
            if model.meshes.is_empty() {
                return Err(text.into());
            }
            stage.host.warn(text);
        }
        let (config, in_its_frame) = units::place_among_others(stage, cast, model, scale);
        stage.host.info(describe_model(&self.name, config.size(model)));
        let config = serde_json::to_string(&config).map_err(Error::new)?;
        let description = self.describe(Reference::standard(RIGID), &config, in_its_frame);
        let (title, paths) = (self.name.as_rstr(), model.paths.clone());
        let ticket =
            stage.request(|reply| stage.bundles.pack(title, paths, files.clone(), reply))?;
        Ok(Step::Packing(ticket, Box::new(description)))
    }

    fn describe(&self, module: Reference, config: &str, usual_pose: Pose) -> Description {
        Description {
            config: config.into(),
            pose: self.pose.unwrap_or(usual_pose),
            belongs_to: self.belongs_to.into(),
            is_avatar: self.is_avatar,
            foreign_id: self.foreign_id.clone().into(),
            ..Description::new(&self.name, module)
        }
    }
}

fn try_out(
    stage: &Stage,
    loaded: Loaded,
    description: Description,
    old: Option<ObjectId>,
) -> Result<Step> {
    Ok(Step::Trying(Box::new(Trial::new(stage, loaded, description, old)?)))
}
