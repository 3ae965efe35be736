//! Chooses the unit and axes of a model that is added to the session, and corrects the unit of
//! existing models.

use crate::{model_config::model_config, object_table::ObjectTable, services::Services};
use madake_kit::{
    ModelConfig, UnitAndAxes, describe_model, follows_example, has_known_unit, length,
};
use madake_module::abi::{RArc, RSome};
use madake_module::{Error, Reply, Result, Ticket};
use madake_world::bundles::{Files, LocalFile};
use madake_world::directory::ObjectId;
use madake_world::models::Model;
use madake_world::scene::Shape;
use madake_world::{Axes, Part, Pose, units::ModelSize};
use serde_json::Value;

/// A model that is within this many times its own size of where its file puts it is taken to be
/// still in the file's frame, so a unit correction scales its position. A model that is further
/// away was placed by a user, in metres.
const SAME_FRAME_RATIO: f64 = 10.0;
/// Two files whose centres are within this distance in their own coordinates, in metres, are taken
/// to be of the same patient.
const SAME_PATIENT_DISTANCE: f64 = 0.3;

/// Starts to read a local model file on another thread. Also returns the files of its folder.
pub(crate) fn read_local(services: &Services, path: &str) -> Result<(Ticket<RArc<Model>>, Files)> {
    let LocalFile { files, path } = services.bundles.local_file(path.into())?;
    let models = services.host.models()?;
    let ticket = services.request(|reply| models.import(files.clone(), path.as_rstr(), reply))?;
    Ok((ticket, files))
}

/// Chooses the unit and axes of a model that is being added, guided by the session's other models.
/// Also returns the pose at which its file puts it.
pub(crate) fn place_among_others(
    services: &Services,
    table: &ObjectTable,
    model: &Model,
    chosen_scale: Option<f64>,
) -> (ModelConfig, Pose) {
    let present = table.models();
    // The models that the session was hosted with still count after they have been removed.
    let known = present.iter().map(|(config, _)| config).chain(services.listed.models().values());
    let mut session = UnitAndAxes::among(&Vec::from_iter(known.cloned()));
    if table.has_scan() {
        session.axes = Some(Axes::Lps);
    }
    let chosen = UnitAndAxes { scale: chosen_scale, axes: None };
    let mut config = ModelConfig::choose(model, chosen, session);
    let upright = Pose::at(config.to_world(model.centre));
    if !config.axes.is_some_and(Axes::is_patient_space) {
        return (config, upright);
    }

    match lying_pose(&present, upright) {
        None => (config, upright),
        Some(lying) if model.stated_axes.is_some() => (config, lying),
        Some(lying) => {
            config.axes = None;
            (config, Pose::at(lying.position))
        }
    }
}

/// A patient from a file that states no axes was loaded unconverted, with LPS axes as the world's. What
/// is added to that patient must line up with it, and so has this pose in place of `upright`.
pub(crate) fn lying_pose(present: &[(ModelConfig, Pose)], upright: Pose) -> Option<Pose> {
    let lying = Axes::Lps.rotation().inverse().then(upright);
    let is_same_patient = |(other, pose): &(ModelConfig, Pose)| {
        other.has_unknown_axes() && pose.distance_to(lying) < SAME_PATIENT_DISTANCE
    };
    present.iter().any(is_same_patient).then_some(lying)
}

/// A `units` command in progress.
struct UnitCorrection {
    /// The metres per file unit that the user gave.
    metres: f64,
    /// Whether the user named no object. The correction then applies to each model whose unit is
    /// unknown and for which the new unit is plausible.
    is_for_all: bool,
    /// The objects whose models are still being read.
    reading: Vec<(ObjectId, Ticket<RArc<Model>>)>,
    /// How many models have been corrected so far.
    corrected: usize,
}

/// The requests to the `units` service that are waiting for model files to be read.
#[derive(Default)]
pub(crate) struct UnitRequests {
    previews: Vec<(Ticket<RArc<Model>>, Reply<ModelSize>)>,
    corrections: Vec<(UnitCorrection, Reply<()>)>,
}

impl UnitRequests {
    /// Starts to work out the size that a local model file would have if it were added.
    pub(crate) fn begin_preview(
        &mut self,
        services: &Services,
        path: &str,
        reply: Reply<ModelSize>,
    ) -> Result<()> {
        self.previews.push((read_local(services, path)?.0, reply));
        Ok(())
    }

    /// Starts to set the unit of `object`, or with `None` of each model whose unit has not been
    /// stated.
    pub(crate) fn begin_correction(
        &mut self,
        services: &Services,
        table: &ObjectTable,
        object: Option<ObjectId>,
        metres: f64,
        done: Reply<()>,
    ) -> Result<()> {
        if !(metres as f32).is_normal() || metres < 0.0 {
            return Err("a unit must be a length above 0".into());
        }
        if let Some(id) = object {
            table.expect_live(id)?;
            model_config(table.description(id)?).ok_or("only a model file has a unit")?;
        }
        let models = services.host.models()?;
        let mut reading = Vec::new();
        for piece in services.scene.snapshot()? {
            let RSome(Shape::File(file)) = &piece.shape else { continue };
            let is_meant = object.map_or(!file.is_unit_stated, |id| id == piece.object);
            if is_meant && model_config(table.description(piece.object)?).is_some() {
                let read = |reply| models.read(file.files.clone(), file.path.as_rstr(), reply);
                reading.push((piece.object, services.request(read)?));
            }
        }
        let correction =
            UnitCorrection { metres, is_for_all: object.is_none(), reading, corrected: 0 };
        self.corrections.push((correction, done));
        services.host.wake(services.loads_node);
        Ok(())
    }

    pub(crate) fn advance(&mut self, services: &mut Services, table: &mut ObjectTable) {
        for (ticket, reply) in std::mem::take(&mut self.previews) {
            let Some(model) = ticket.redeem() else {
                self.previews.push((ticket, reply));
                continue;
            };
            let size =
                |model: &Model| place_among_others(services, table, model, None).0.size(model);
            reply.send(model.map(|model| size(&model)));
        }
        for (mut correction, done) in std::mem::take(&mut self.corrections) {
            match correction.advance(services, table) {
                Ok(()) if !correction.reading.is_empty() => {
                    self.corrections.push((correction, done));
                }
                Ok(()) if correction.corrected == 0 => {
                    done.send(Err(
                        "that unit fits no model whose unit is in doubt; name the object".into(),
                    ));
                }
                outcome => done.send(outcome),
            }
        }
    }
}

impl UnitCorrection {
    fn advance(&mut self, services: &mut Services, table: &mut ObjectTable) -> Result<()> {
        for (id, ticket) in std::mem::take(&mut self.reading) {
            let Some(model) = ticket.redeem().transpose()? else {
                self.reading.push((id, ticket));
                continue;
            };
            let old =
                model_config(table.description(id)?).ok_or("it has been upgraded meanwhile")?;
            let size = old.size(&model);
            if !self.is_for_all || !has_known_unit(size) && follows_example(size, self.metres) {
                set_unit(services, table, id, &model, &old, self.metres)?;
                self.corrected += 1;
            }
        }
        Ok(())
    }
}

fn scaled(pose: Pose, factor: f64) -> Pose {
    Pose { position: pose.position.map(|coordinate| coordinate * factor), ..pose }
}

/// Sets a model's unit for everyone. Only the model's description changes, so of two concurrent
/// corrections one wins entirely.
fn set_unit(
    services: &mut Services,
    table: &mut ObjectTable,
    id: ObjectId,
    model: &Model,
    old: &ModelConfig,
    metres: f64,
) -> Result<()> {
    let factor = metres / old.scale;
    let file_pose = Pose::at(old.to_world(old.centre.unwrap_or(model.default_centre)));
    let reach = SAME_FRAME_RATIO * length(old.size(model).edges) * old.scale.abs();
    let mut description = table.description(id)?.clone();
    if description.pose.distance_to(file_pose) <= reach {
        description.pose = scaled(description.pose, factor);
    }
    let mut config: Value = serde_json::from_str(&description.config).map_err(Error::new)?;
    config["scale"] = metres.into();
    config["unit_stated"] = true.into();
    table.prepare_for_change(services, id)?;
    let pose = table.onward(services, id, Part::BODY)?.pose;
    if factor != 1.0 && pose.distance_to(file_pose) <= reach {
        let before: [f64; 3] = serde_json::from_value(config["shift"].take()).unwrap_or_default();
        let shift = (0..3).map(|axis| before[axis] + pose.position[axis] * (factor - 1.0));
        config["shift"] = shift.collect();
    }
    description.config = config.to_string().into();
    let size = ModelSize { scale: metres, is_unit_stated: true, ..old.size(model) };
    let message = describe_model(&description.name, size);
    table.reconfigure(services, id, description)?;
    services.host.info(message);
    Ok(())
}
