//! Finds the series among DICOM files, and reads one. Messages name files and numbers, and never text
//! from a header.

mod compressed_size;
mod file_set;
mod frames;
mod pixels;
mod run_length;
mod series;
mod structure;
#[cfg(test)]
mod tests;

use crate::{Image, Storage, label_map::LabelHints, scan_builder::ScanBuilder};
use file_set::FileSet;
use madake_kit::MODEL_EXTENSIONS;
use madake_module::{Result, abi::RString};
use madake_world::scans::Series;
use series::FrameSeries;

/// The most series that a message names.
const MAX_NAMED: usize = 8;

struct Survey<'a> {
    files: FileSet<'a>,
    /// The series that are volumes, the largest first. There is at least one.
    volumes: Vec<FrameSeries>,
    /// The images whose headers cannot be read.
    damaged: Vec<usize>,
    /// The files that are empty, or nearly.
    stubs: Vec<usize>,
}

fn survey<'a>(storage: &'a Storage, paths: &[RString]) -> Result<Survey<'a>> {
    let mut files = FileSet::of(storage, paths)?;
    let mut frames = Vec::new();
    let mut damaged = Vec::new();
    let mut stubs = Vec::new();
    let mut reason = None;
    for file in 0..files.len() {
        match frames::read(&mut files, file)? {
            frames::Contents::Frames(found) => frames.extend(found),
            frames::Contents::Damaged => damaged.push(file),
            frames::Contents::Unusable(why) => reason = reason.or(Some(why)),
            frames::Contents::Stub => stubs.push(file),
            frames::Contents::Other => {}
        }
    }
    let has_slices = !frames.is_empty();
    let volumes = series::volumes(frames);
    if !volumes.is_empty() {
        return Ok(Survey { files, volumes, damaged, stubs });
    }
    Err(match (damaged.first(), reason) {
        (Some(file), _) => describe_damage(&files, *file),
        _ if has_slices => frames::SINGLE_IMAGES.into(),
        (None, Some(why)) => why.into(),
        (None, None) if files.is_collection() => {
            "it holds no DICOM images; give a scan's folder, a model or scan file, or a folder with a madake.toml".into()
        }
        (None, None) => format!(
            "it is no DICOM, NIfTI or NRRD scan, and a model's name must end in {}; export it as one of those",
            MODEL_EXTENSIONS.join(", ")
        ),
    }
    .into())
}

fn describe_damage(files: &FileSet, file: usize) -> String {
    format!("{} is truncated or damaged; copy or export the series again", files.name(file))
}

pub(crate) fn list_series(storage: &Storage, paths: &[RString]) -> Result<Vec<Series>> {
    let describe = |(number, series): (u32, &FrameSeries)| Series {
        number,
        summary: series.summary().into(),
        description: series.frames[0].description.as_str().into(),
    };
    Ok((1..).zip(&survey(storage, paths)?.volumes).map(describe).collect())
}

/// Reads the series with this number, or else the largest.
pub(crate) fn read(storage: &Storage, paths: &[RString], number: Option<u32>) -> Result<Image> {
    let Survey { mut files, volumes, damaged, stubs } = survey(storage, paths)?;
    let chosen = (number.unwrap_or(1) as usize).wrapping_sub(1);
    let Some(series) = volumes.get(chosen) else {
        return Err(format!("it has no such series; it has {}", name_series(&volumes, 0)).into());
    };
    let mut image =
        read_series(&mut files, series, &damaged, &stubs).map_err(|why| match volumes.len() {
            1 => why,
            _ => format!("{why}. Or choose another series: {}", name_series(&volumes, 0)).into(),
        })?;
    if number.is_none() && volumes.len() > 1 {
        image.warnings.push(format!(
            "the largest series is taken ({}); --series or \"series\" takes another: {}",
            series.summary(),
            name_series(&volumes, 1)
        ));
    }
    Ok(image)
}

fn read_series(
    files: &mut FileSet,
    series: &FrameSeries,
    damaged: &[usize],
    stubs: &[usize],
) -> Result<Image> {
    let is_beside =
        |file: &&usize| series.frames.iter().any(|frame| files.are_neighbours(**file, frame.file));
    if let Some(file) = damaged.iter().find(is_beside) {
        return Err(describe_damage(files, *file).into());
    }
    let mut warnings = Vec::from_iter(series.check_slices(files)?);
    let left_out = [
        (damaged.first(), "is damaged"),
        (stubs.iter().find(is_beside), "is nearly empty"),
        (series.stray.as_ref(), "has another size or orientation than its series"),
    ];
    for (file, why) in left_out {
        warnings.extend(file.map(|file| {
            format!(
                "{} {why}, and is left out; if it is a slice, export the series again",
                files.name(*file)
            )
        }));
    }

    let mut builder = ScanBuilder::new(series.geometry()?)?;
    let mut slices = Vec::from_iter(series.frames.iter().enumerate());
    slices.sort_by_key(|(_, frame)| frame.file);
    for in_one_file in slices.chunk_by(|(_, one), (_, other)| one.file == other.file) {
        let file = in_one_file[0].1.file;
        let name = files.name(file);
        pixels::read(files.open(file)?, in_one_file, &mut builder)
            .map_err(|why| format!("{name} {why}"))?;
    }
    let labels = LabelHints { is_denied: true, ..LabelHints::default() };
    Ok(Image { layers: vec![builder.finish(series.frames[0].modality)?], labels, warnings })
}

fn name_series(volumes: &[FrameSeries], skipped: usize) -> String {
    let numbered = (1..).zip(volumes).skip(skipped);
    let named = numbered.map(|(number, series)| format!("{number} ({})", series.summary()));
    let mut named = Vec::from_iter(named);
    if named.len() > MAX_NAMED {
        let more = format!("and {} smaller ones", named.len() - MAX_NAMED);
        named.splice(MAX_NAMED.., [more]);
    }
    named.join(", ")
}
