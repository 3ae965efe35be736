//! The state machines of the local user's requests about scans: adding one, sampling it, and making a
//! surface of it.

use crate::{editing::Editor, marks, model_config::SCAN, object_table::ObjectTable};
use crate::{scan_objects::ScanObjects, services::Services};
use madake_kit::{FACE_NOTE, patient_to_world};
use madake_module::abi::{RArc, ROption, RSome, RString, RVec};
use madake_module::{Reply, Result, Ticket, Time};
use madake_world::environment::{Action, Condition};
use madake_world::scans::{ScanImport, ScanSource, StoredFile, Threshold};
use madake_world::scene::{ModelFile, Piece, PieceId, Shape};
use madake_world::{Axes, Motion, Part, Pose, Rendering, ScanAdjustment};
use madake_world::{ModelPiece, directory::ObjectId};
use std::time::Duration;

/// How long a request waits to hear of a scan's voxels, which a host adds after the session has begun.
const ANNOUNCEMENT_TIMEOUT: Duration = Duration::from_secs(60);

enum AdditionStep {
    Importing(Ticket<ScanImport>),
    AwaitingVoxels(VoxelsWait, Threshold),
    Surfacing(Ticket<ModelPiece>, ObjectId),
    /// With the scan that the objects are a surface of, if they are.
    Adding(ScanObjects, Option<ObjectId>),
}

struct PendingAddition {
    name: Option<RString>,
    step: AdditionStep,
    reply: Reply<ObjectId>,
}

#[derive(Clone, Copy)]
struct VoxelsWait {
    scan: ObjectId,
    deadline: Time,
}

struct PendingSample {
    wait: VoxelsWait,
    /// In LPS millimetres.
    point: [f64; 3],
    reply: Reply<ROption<f64>>,
}

#[derive(Default)]
pub(crate) struct ScanRequests {
    additions: Vec<PendingAddition>,
    /// The voxels of the scans that the session was hosted with.
    hosted: Vec<ScanObjects>,
    samples: Vec<PendingSample>,
}

pub(crate) fn expect_scan(table: &ObjectTable, id: ObjectId) -> Result<()> {
    let description = table.description(id)?;
    if description.module.name != SCAN {
        return Err(format!("{} is no scan", description.name).into());
    }
    table.expect_live(id)
}

/// The file of the scan or the voxels that an object's body shows.
fn file_of(services: &Services, object: ObjectId) -> Result<RArc<ModelFile>> {
    let is_body = |piece: &Piece| piece.id() == PieceId { object, part: Part::BODY };
    match services.scene.snapshot()?.into_iter().find(is_body).map(|piece| piece.shape) {
        Some(RSome(Shape::Scan(file, _) | Shape::Voxels(file))) => Ok(file),
        _ => Err("the scan's bundle lacks its voxels; add the scan again".into()),
    }
}

/// The pose in a scan's body of the origin of patient space.
fn patient_origin(services: &Services, scan: ObjectId) -> Result<Pose> {
    let centre = file_of(services, scan)?.centre.unwrap_or_default();
    Ok(Pose::at(patient_to_world(centre)).inverse())
}

impl VoxelsWait {
    fn begin(services: &Services, table: &ObjectTable, scan: ObjectId) -> Result<Self> {
        expect_scan(table, scan)?;
        services.host.wake(services.loads_node);
        Ok(Self { scan, deadline: services.host.now() + ANNOUNCEMENT_TIMEOUT })
    }

    fn poll(self, services: &Services, table: &ObjectTable) -> Result<Option<RArc<ModelFile>>> {
        table.expect_live(self.scan)?;
        let Some(voxels) = table.voxels_of(self.scan) else {
            if services.host.now() < self.deadline {
                return Ok(None);
            }
            return Err(
                "the session has only a coarse preview of that scan; add the scan again".into()
            );
        };
        match table.condition(voxels)? {
            Condition::Waiting => Ok(None),
            Condition::Live => file_of(services, voxels).map(Some),
            Condition::Failed(why) => {
                Err(format!("only a coarse preview of that scan is here: {why}").into())
            }
        }
    }
}

impl ScanRequests {
    pub(crate) fn add(
        &mut self,
        services: &Services,
        source: ScanSource,
        name: Option<RString>,
        reply: Reply<ObjectId>,
    ) -> Result<()> {
        services.names.expect_unused(name.as_deref())?;
        let models = services.host.models()?;
        let step =
            AdditionStep::Importing(services.request(|reply| models.import_scan(source, reply))?);
        self.additions.push(PendingAddition { name, step, reply });
        Ok(())
    }

    pub(crate) fn add_voxels(
        &mut self,
        services: &Services,
        name: &str,
        voxels: RVec<StoredFile>,
    ) -> Result<()> {
        self.hosted.push(ScanObjects::of_voxels(services, name, voxels)?);
        Ok(())
    }

    pub(crate) fn add_surface(
        &mut self,
        services: &Services,
        table: &ObjectTable,
        scan: ObjectId,
        threshold: Threshold,
        name: Option<RString>,
        reply: Reply<ObjectId>,
    ) -> Result<()> {
        services.names.expect_unused(name.as_deref())?;
        let step =
            AdditionStep::AwaitingVoxels(VoxelsWait::begin(services, table, scan)?, threshold);
        self.additions.push(PendingAddition { name, step, reply });
        Ok(())
    }

    pub(crate) fn sample(
        &mut self,
        services: &Services,
        table: &ObjectTable,
        scan: ObjectId,
        position: [f64; 3],
        reply: Reply<ROption<f64>>,
    ) -> Result<()> {
        let wait = VoxelsWait::begin(services, table, scan)?;
        let now = services.host.now();
        let motion = table.onward(services, scan, Part::BODY)?;
        let in_body =
            motion.at(now).inverse().place(position).map(|metres| metres / motion.scale_at(now));
        let in_patient =
            patient_origin(services, scan)?.then(Axes::Lps.rotation()).inverse().place(in_body);
        self.samples.push(PendingSample {
            wait,
            point: in_patient.map(|metres| metres * 1e3),
            reply,
        });
        Ok(())
    }

    /// Whether a scan that the session was hosted with still lacks its voxels.
    pub(crate) fn is_hosting(&self) -> bool {
        !self.hosted.is_empty()
    }

    /// Advances every request, and answers those that are over. Returns when a wait next times out.
    pub(crate) fn advance(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        editor: &mut Editor,
    ) -> Option<Time> {
        self.hosted.retain_mut(|voxels| {
            let outcome = voxels.advance(services, table);
            if let Err(why) = &outcome {
                services
                    .host
                    .warn(format!("the session has only a coarse preview of the scan: {why}"));
            }
            outcome == Ok(false)
        });
        for mut addition in std::mem::take(&mut self.additions) {
            match addition.advance(services, table, editor).transpose() {
                Some(outcome) => addition.reply.send(outcome),
                None => self.additions.push(addition),
            }
        }
        for sample in std::mem::take(&mut self.samples) {
            match sample
                .wait
                .poll(services, table)
                .and_then(|file| Ok(file.zip(Some(services.host.models()?))))
            {
                Ok(None) => self.samples.push(sample),
                // If the call fails, dropping the reply reports that.
                Ok(Some((file, models))) => {
                    _ = models.sample(
                        file.files.clone(),
                        file.path.as_rstr(),
                        &sample.point,
                        sample.reply,
                    )
                }
                Err(why) => sample.reply.send(Err(why)),
            }
        }
        let surfaces = self.additions.iter().filter_map(|addition| match addition.step {
            AdditionStep::AwaitingVoxels(wait, _) => Some(wait),
            _ => None,
        });
        let waits = surfaces.chain(self.samples.iter().map(|sample| sample.wait));
        waits.map(|wait| wait.deadline).filter(|deadline| *deadline > services.host.now()).min()
    }
}

impl PendingAddition {
    /// Returns the id of the first object once all are running.
    fn advance(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        editor: &mut Editor,
    ) -> Result<Option<ObjectId>> {
        let name = self.name.as_deref();
        self.step = match &mut self.step {
            AdditionStep::Importing(ticket) => {
                let objects = match ticket.redeem().transpose()? {
                    None => return Ok(None),
                    Some(ScanImport::Scan(scan)) => {
                        // The window gives no name, and its dialog has said this already.
                        if name.is_some() && !table.has_scan() {
                            services.host.info(FACE_NOTE.into());
                        }
                        ScanObjects::of_scan(services, table, name, scan)
                    }
                    Some(ScanImport::Segments(segments)) => {
                        ScanObjects::of_segments(services, table, segments)
                    }
                };
                AdditionStep::Adding(objects?, None)
            }
            AdditionStep::AwaitingVoxels(wait, threshold) => {
                let Some(file) = wait.poll(services, table)? else { return Ok(None) };
                let models = services.host.models()?;
                let ticket = services.request(|reply| {
                    models.surface(file.files.clone(), file.path.as_rstr(), *threshold, reply)
                })?;
                AdditionStep::Surfacing(ticket, wait.scan)
            }
            AdditionStep::Surfacing(ticket, scan) => {
                let Some(surface) = ticket.redeem().transpose()? else { return Ok(None) };
                let frame = table.description(*scan)?.pose.then(patient_origin(services, *scan)?);
                let mut objects = ScanObjects::default();
                objects.pack_surface(services, name.unwrap_or("surface"), surface, None, frame)?;
                AdditionStep::Adding(objects, Some(*scan))
            }
            AdditionStep::Adding(objects, scan) => {
                if !objects.advance(services, table)? {
                    return Ok(None);
                }
                let first = objects.added[0];
                note_added(services, table, editor, &objects.added);
                if let Some(scan) = *scan {
                    put_in_place_of_rendering(services, table, first, scan)?;
                }
                return Ok(Some(first));
            }
        };
        Ok(None)
    }
}

/// Undoing a scan's addition takes its voxels along, as it does every mark.
fn note_added(services: &Services, table: &ObjectTable, editor: &mut Editor, ids: &[ObjectId]) {
    let is_shown =
        |id: &&ObjectId| table.description(**id).is_ok_and(|added| !marks::is_voxels(added));
    match Vec::from_iter(ids.iter().filter(is_shown))[..] {
        [only] => editor.note_added(services, table, *only),
        ref segments => editor.in_one_step("adding segments".into(), |editor| {
            for id in segments {
                editor.note_added(services, table, **id);
            }
        }),
    }
}

/// Moves a new surface as its scan has been moved, and turns off the scan's volume rendering.
fn put_in_place_of_rendering(
    services: &mut Services,
    table: &mut ObjectTable,
    surface: ObjectId,
    scan: ObjectId,
) -> Result<()> {
    table.prepare_for_change(services, scan)?;
    let motion = table.onward(services, scan, Part::BODY)?.stopped_at(services.host.now());
    let mut offset = table.description(scan)?.pose.inverse().then(table.description(surface)?.pose);
    offset.position = offset.position.map(|metres| metres * motion.scale);
    let moved = Motion { pose: motion.pose.then(offset), ..motion };
    table.act(services, surface, Action::Move(Part::BODY, moved), false)?;
    // That fails while somebody is holding the scan, and the surface is there all the same.
    let _ = table.adjust_scan(services, scan, ScanAdjustment::Rendering(Rendering::Off));
    Ok(())
}
