//! The objects that are made of a scan, on their way into the session: each is packed into a bundle of
//! its own, and then all are added together.

use crate::model_config::{RIGID, SCAN};
use crate::{marks, object_table::ObjectTable, services::Services, units::lying_pose};
use madake_kit::{SURFACE_FILE, ScanConfig, SurfaceConfig, patient_to_world};
use madake_module::abi::{RSome, RVec};
use madake_module::{Error, Result, Ticket};
use madake_world::bundles::{Loaded, Reference};
use madake_world::directory::{Description, ObjectId};
use madake_world::scans::{ImportedScan, SCAN_HEADER, Segment, StoredFile};
use madake_world::{Colour, ModelPiece, Part, Pose, environment::Condition, scene::PieceId};
use serde::Serialize;
use serde_json::json;

struct NewObject {
    description: Description,
    packing: Ticket<Loaded>,
    /// Its bundle, while it waits for the others'.
    packed: Option<Loaded>,
    /// Whether it is the voxels of the scan that is added before it, or else of `ScanObjects::anchor`.
    is_voxels: bool,
}

#[derive(Default)]
pub(crate) struct ScanObjects {
    packing: Vec<NewObject>,
    /// The scan that voxels belong to.
    anchor: Option<ObjectId>,
    /// The objects that are in the directory.
    pub(crate) added: Vec<ObjectId>,
}

fn describe(name: &str, module: &str, config: &impl Serialize, pose: Pose) -> Result<Description> {
    let config = serde_json::to_string(config).map_err(Error::new)?.into();
    Ok(Description { config, pose, ..Description::new(name, Reference::standard(module)) })
}

/// What takes a pose in patient space to the session's patient, who may be lying.
fn to_session(table: &ObjectTable, centre: [f64; 3]) -> Pose {
    let upright = Pose::at(patient_to_world(centre));
    lying_pose(&table.models(), upright)
        .map_or(Pose::default(), |lying| lying.then(upright.inverse()))
}

impl ScanObjects {
    pub(crate) fn of_scan(
        services: &Services,
        table: &ObjectTable,
        name: Option<&str>,
        scan: ImportedScan,
    ) -> Result<Self> {
        let name = name.unwrap_or(scan.modality.name());
        let config = ScanConfig::of(&scan);
        let pose =
            to_session(table, config.centre()).then(Pose::at(patient_to_world(config.centre())));
        let mut objects = Self::default();
        objects.pack(services, describe(name, SCAN, &config, pose)?, scan.preview, false)?;
        objects.pack_voxels(services, name, pose, scan.voxels)?;
        Ok(objects)
    }

    /// The voxels of a scan that is in the session already.
    pub(crate) fn of_voxels(
        services: &Services,
        name: &str,
        voxels: RVec<StoredFile>,
    ) -> Result<Self> {
        let id = services.listed.id_of(name).ok_or("the session lists no such scan")?;
        let mut objects = Self { anchor: Some(id), ..Self::default() };
        objects.pack_voxels(services, name, Pose::default(), voxels)?;
        Ok(objects)
    }

    pub(crate) fn of_segments(
        services: &Services,
        table: &ObjectTable,
        segments: RVec<Segment>,
    ) -> Result<Self> {
        let mut objects = Self::default();
        let frame = to_session(table, segments.first().ok_or("it has no segments")?.model.centre);
        for Segment { name, colour, model } in segments {
            objects.pack_surface(services, &name, model, Some(colour), frame)?;
        }
        Ok(objects)
    }

    /// `frame` takes patient space to the world.
    pub(crate) fn pack_surface(
        &mut self,
        services: &Services,
        name: &str,
        surface: ModelPiece,
        colour: Option<Colour>,
        frame: Pose,
    ) -> Result<()> {
        let pose = frame.then(Pose::at(patient_to_world(surface.centre)));
        let description = describe(name, RIGID, &SurfaceConfig::of(&surface, colour), pose)?;
        let file = StoredFile { path: SURFACE_FILE.into(), contents: surface.file };
        self.pack(services, description, vec![file].into(), false)
    }

    fn pack_voxels(
        &mut self,
        services: &Services,
        scan: &str,
        pose: Pose,
        files: RVec<StoredFile>,
    ) -> Result<()> {
        let name = format!("{scan:.40} voxels");
        self.pack(services, describe(&name, marks::MODULE, &(), pose)?, files, true)
    }

    fn pack(
        &mut self,
        services: &Services,
        description: Description,
        files: RVec<StoredFile>,
        is_voxels: bool,
    ) -> Result<()> {
        let paths = files.iter().map(|file| file.path.clone()).collect();
        let title = description.name.as_rstr();
        let packing = services.request(|reply| {
            services.bundles.pack(title, paths, StoredFile::files_of(files), reply)
        })?;
        self.packing.push(NewObject { description, packing, packed: None, is_voxels });
        Ok(())
    }

    /// Returns whether all the objects are running here.
    pub(crate) fn advance(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
    ) -> Result<bool> {
        for object in self.packing.iter_mut().filter(|object| object.packed.is_none()) {
            object.packed = object.packing.redeem().transpose()?;
        }
        if self.packing.iter().any(|object| object.packed.is_none()) {
            return Ok(false);
        }
        for NewObject { mut description, packed, is_voxels, .. } in
            std::mem::take(&mut self.packing)
        {
            let Some(loaded) = packed else { continue };
            description.name = services.names.unused(&description.name).into();
            description.assets = RSome(loaded.reference.clone());
            if is_voxels {
                let scan = self.anchor.or(self.added.last().copied()).ok_or("there is no scan")?;
                let at = marks::spot(
                    services,
                    Some(PieceId { object: scan, part: Part::BODY }),
                    Pose::default(),
                );
                description.config =
                    json!({ "kind": "voxels", "at": at, "path": SCAN_HEADER }).to_string().into();
            }
            self.added.push(table.add(services, description, loaded)?);
        }
        // In a world with cells, an object that is added out of range has no instance to wait for.
        let is_waiting = |id: &ObjectId| table.condition(*id) == Ok(Condition::Waiting);
        Ok(!self.added.iter().any(is_waiting))
    }
}
