//! The units of the session's models: which a new one gets, and correcting one that is there.

use crate::{cast::Cast, marks::FIRST_SPOT, stage::Stage};
use madake_kit::{Conventions, ModelConfig, describe_model, has_known_unit, length};
use madake_module::abi::{RArc, RSome};
use madake_module::{Error, Reply, Result, Ticket};
use madake_world::bundles::Files;
use madake_world::directory::{Description, Grip, ObjectId};
use madake_world::environment::Action;
use madake_world::models::{Model, Models};
use madake_world::scene::Shape;
use madake_world::{Motion, Part, Pose, units::ModelSize};
use serde_json::Value;
use std::path::Path;

pub(crate) const RIGID: &str = "madake/rigid";
/// A model that is within so many times its own size of where its file puts it still shares that
/// file's frame. One that is further away has been put there by somebody who meant metres.
const NEAR_HOME: f64 = 10.0;

/// None unless the object is one model file, as `host` and `add` make it.
pub(crate) fn model_config(description: &Description) -> Option<ModelConfig> {
    if description.module.name != RIGID {
        return None;
    }
    let config: Value = serde_json::from_str(&description.config).ok()?;
    if config["parts"].as_array().is_some_and(|parts| !parts.is_empty()) {
        return None;
    }
    serde_json::from_value(config).ok()
}

/// Starts to read a local model file. Also returns the files around it.
pub(crate) fn read_local(stage: &Stage, path: &str) -> Result<(Ticket<RArc<Model>>, Files)> {
    let (files, name) = Files::around(Path::new(path));
    let models: Models = stage.host.service()?;
    let ticket = stage.request(|reply| models.read(files.clone(), name.as_str().into(), reply))?;
    Ok((ticket, files))
}

/// A user's word on the unit of some models.
struct Correction {
    metres: f64,
    /// Whether it is only for models whose unit is not known.
    spares_known: bool,
    /// The objects whose models are still being read.
    reading: Vec<(ObjectId, Ticket<RArc<Model>>)>,
    corrected: usize,
}

/// Requests that wait for model files to be read.
#[derive(Default)]
pub(crate) struct UnitRequests {
    previews: Vec<(Ticket<RArc<Model>>, Reply<ModelSize>)>,
    corrections: Vec<(Correction, Reply<()>)>,
}

impl UnitRequests {
    pub(crate) fn begin_preview(
        &mut self,
        stage: &Stage,
        path: &str,
        reply: Reply<ModelSize>,
    ) -> Result<()> {
        self.previews.push((read_local(stage, path)?.0, reply));
        Ok(())
    }

    pub(crate) fn begin_correction(
        &mut self,
        stage: &Stage,
        cast: &Cast,
        object: Option<ObjectId>,
        metres: f64,
        done: Reply<()>,
    ) -> Result<()> {
        if !(metres as f32).is_normal() || metres < 0.0 {
            return Err("a unit must be a length above 0".into());
        }
        if let Some(id) = object {
            cast.expect_live(id)?;
            model_config(cast.description(id)?).ok_or("only a model file has a unit")?;
        }
        let models: Models = stage.host.service()?;
        let mut reading = Vec::new();
        for piece in stage.scene.snapshot()? {
            let RSome(Shape::File(file)) = &piece.shape else { continue };
            let is_meant = object.map_or(!file.is_unit_stated, |id| id == piece.object);
            if is_meant && model_config(cast.description(piece.object)?).is_some() {
                let read = |reply| models.read(file.files.clone(), file.path.as_rstr(), reply);
                reading.push((piece.object, stage.request(read)?));
            }
        }
        let correction =
            Correction { metres, spares_known: object.is_none(), reading, corrected: 0 };
        self.corrections.push((correction, done));
        stage.host.wake(stage.loads);
        Ok(())
    }

    pub(crate) fn advance(&mut self, stage: &mut Stage, cast: &mut Cast) {
        for (ticket, reply) in std::mem::take(&mut self.previews) {
            let Some(model) = ticket.redeem() else {
                self.previews.push((ticket, reply));
                continue;
            };
            let session = Conventions::among(&cast.model_configs());
            reply.send(model.map(|model| {
                ModelConfig::choose(&model, Conventions::default(), session).size(&model)
            }));
        }
        for (mut correction, done) in std::mem::take(&mut self.corrections) {
            match correction.advance(stage, cast) {
                Ok(()) if !correction.reading.is_empty() => {
                    self.corrections.push((correction, done));
                }
                Ok(()) if correction.corrected == 0 => {
                    done.send(Err("no model's unit is in doubt; name the object".into()));
                }
                outcome => done.send(outcome),
            }
        }
    }
}

impl Correction {
    fn advance(&mut self, stage: &mut Stage, cast: &mut Cast) -> Result<()> {
        for (id, ticket) in std::mem::take(&mut self.reading) {
            let Some(model) = ticket.redeem().transpose()? else {
                self.reading.push((id, ticket));
                continue;
            };
            let old =
                model_config(cast.description(id)?).ok_or("it has been upgraded meanwhile")?;
            if !(self.spares_known && has_known_unit(old.size(&model))) {
                set_unit(stage, cast, id, &model, &old, self.metres)?;
                self.corrected += 1;
            }
        }
        Ok(())
    }
}

fn scaled(pose: Pose, factor: f64) -> Pose {
    Pose { position: pose.position.map(|coordinate| coordinate * factor), ..pose }
}

/// The model changes before its marks. So whoever corrects the same unit at the same moment works from
/// the old numbers, or finds nothing left to do.
fn set_unit(
    stage: &mut Stage,
    cast: &mut Cast,
    id: ObjectId,
    model: &Model,
    old: &ModelConfig,
    metres: f64,
) -> Result<()> {
    let factor = metres / old.scale;
    let marks = if factor == 1.0 { Vec::new() } else { cast.marks_on(id) };
    for object in marks.iter().chain([&id]) {
        cast.expect_live(*object)?;
        if stage.directory.ownership(*object)?.grip != Grip::None {
            let name = &cast.description(*object)?.name;
            return Err(format!("somebody holds {name}; try again when they let go").into());
        }
    }

    let mut description = cast.description(id)?.clone();
    let home = Pose::at(old.to_world(model.centre()));
    let reach = NEAR_HOME * length(old.size(model).edges) * old.scale.abs();
    let motion = cast.onward(stage, id, Part::BODY)?;
    if factor != 1.0 && motion.pose.distance_to(home) <= reach {
        let moved = Motion { pose: scaled(motion.pose, factor), ..motion };
        cast.act(stage, id, Action::Move(Part::BODY, moved))?;
    }
    if description.pose.distance_to(home) <= reach {
        description.pose = scaled(description.pose, factor);
    }
    let mut config: Value = serde_json::from_str(&description.config).map_err(Error::new)?;
    config["scale"] = metres.into();
    config["unit_stated"] = true.into();
    description.config = config.to_string().into();
    let size = ModelSize { scale: metres, is_unit_stated: true, ..old.size(model) };
    let news = describe_model(&description.name, size);
    cast.reconfigure(stage, id, description)?;

    for mark in marks {
        let mut description = cast.description(mark)?.clone();
        if stage.anchors.of(&description).contains(&(FIRST_SPOT, id)) {
            let pose = scaled(cast.onward(stage, mark, Part::BODY)?.pose, factor);
            cast.act(stage, mark, Action::Move(Part::BODY, Motion::still(pose)))?;
        }
        stage.anchors.rescale(&mut description, id, factor)?;
        cast.reconfigure(stage, mark, description)?;
    }
    stage.host.info(news);
    Ok(())
}
