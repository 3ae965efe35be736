//! Reads the scans that a session is hosted with, and lists them in its bundle.

use crate::{interrupt::Interrupted, runtime::Runtime};
use anyhow::{Result, ensure};
use madake_kit::{SURFACE_FILE, ScanConfig, SurfaceConfig, ViewerUi};
use madake_kit::{group_scans, number_namesakes, patient_to_world};
use madake_module::abi::{RString, RVec};
use madake_registry::{Content, Draft};
use madake_signing::ListedObject;
use madake_world::models::Models;
use madake_world::scans::{ScanImport, ScanSource, Segment, StoredFile};
use std::path::PathBuf;

pub(crate) fn read(
    runtime: &mut Runtime,
    reader: &Models,
    paths: &[PathBuf],
    series: Option<u32>,
) -> Result<Vec<ScanImport>> {
    let sources = group_scans(paths);
    ensure!(series.is_none() || sources.len() == 1, "a series goes with one DICOM folder or zip");
    let mut scans = Vec::new();
    for paths in sources {
        let series =
            if series.is_some() { series } else { ask_for_series(runtime, reader, &paths)? };
        let source = ScanSource { paths, series: series.into() };
        scans.push(runtime.wait_for(|reply| reader.import_scan(source, reply))?);
    }
    Ok(scans)
}

/// A window is open this early only if it is to ask.
fn ask_for_series(
    runtime: &mut Runtime,
    reader: &Models,
    paths: &RVec<RString>,
) -> Result<Option<u32>> {
    let Some(window) =
        runtime.service::<ViewerUi>().ok().filter(|_| runtime.messenger().has_window())
    else {
        return Ok(None);
    };
    let series = runtime.wait_for(|reply| reader.list_series(paths.clone(), reply))?;
    if series.len() < 2 {
        return Ok(None);
    }
    let chosen = runtime.wait_for(|reply| window.choose_series(series, reply));
    Ok(Some(chosen.or(Err(Interrupted))?))
}

/// The modality of the first scan that is no label map.
pub(crate) fn title(scans: &[ScanImport]) -> Option<String> {
    scans.iter().find_map(|import| match import {
        ScanImport::Scan(scan) => Some(scan.modality.name().into()),
        ScanImport::Segments(_) => None,
    })
}

/// Lists the scans' previews and the segments in a draft that has no objects yet. Returns each scan's
/// name and its whole voxels.
pub(crate) fn list(
    imports: Vec<ScanImport>,
    draft: &mut Draft,
) -> Result<Vec<(String, RVec<StoredFile>)>> {
    let mut whole = Vec::new();
    for import in imports {
        match import {
            ScanImport::Scan(scan) => {
                let config = ScanConfig::of(&scan);
                let object = ListedObject {
                    position: patient_to_world(config.centre()),
                    config: toml::Table::try_from(config)?,
                    ..ListedObject::new(scan.modality.name(), "madake/scan".parse()?)
                };
                whole.push((draft.manifest.objects.len(), scan.voxels));
                add(draft, object, scan.preview)?;
            }
            ScanImport::Segments(segments) => {
                for Segment { name, colour, model } in segments {
                    let object = ListedObject {
                        position: patient_to_world(model.centre),
                        config: toml::Table::try_from(SurfaceConfig::of(&model, Some(colour)))?,
                        ..ListedObject::new(&name, "madake/rigid".parse()?)
                    };
                    add(
                        draft,
                        object,
                        [StoredFile { path: SURFACE_FILE.into(), contents: model.file }],
                    )?;
                }
            }
        }
    }
    let objects = &mut draft.manifest.objects;
    number_namesakes(objects.iter_mut().map(|object| &mut object.name));
    Ok(whole.into_iter().map(|(index, voxels)| (objects[index].name.clone(), voxels)).collect())
}

fn add(
    draft: &mut Draft,
    object: ListedObject,
    files: impl IntoIterator<Item = StoredFile>,
) -> Result<()> {
    let folder = format!("scan-{}", draft.manifest.objects.len() + 1);
    for StoredFile { path, contents } in files {
        draft.add_file(&format!("{folder}/{path}"), Content::Bytes(contents.into()))?;
    }
    draft.manifest.objects.push(ListedObject { folder: Some(folder), ..object });
    Ok(())
}
