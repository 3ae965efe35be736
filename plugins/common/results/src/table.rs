//! Writes marks, movements and readouts as a CSV table.

use crate::measurements::Measurement;
use madake_files::FileKind;
use madake_kit::escape_formula;
use madake_module::{Error, Result};

/// It begins with a byte-order mark, without which spreadsheets misread text in other scripts.
const HEADER: &str = "\u{feff}name,kind,text,objects,mm,degrees,x1,y1,z1,x2,y2,z2,x3,y3,z3\n";
const COORDINATE_COLUMNS: usize = 9;
pub(crate) const KIND: FileKind = FileKind {
    name: "table of marks",
    matches: |path| FileKind::starts_with(path, HEADER.as_bytes()),
};

/// The rows' points must be in millimetres.
pub(crate) fn encode(rows: &[Measurement]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::from(HEADER));
    for row in rows {
        let mut objects = Vec::from_iter(row.objects.iter().flatten().map(String::as_str));
        objects.dedup();
        let texts = [&row.name, row.kind, &row.text, &objects.join("; ")].map(escape_formula);
        let points = match row.points[..] {
            [first, .., last] if row.kind == "drawing" => &[first, last],
            _ => &row.points[..],
        };
        let coordinates =
            (0..COORDINATE_COLUMNS).map(|nth| points.as_flattened().get(nth).copied());
        let numbers =
            [row.metres.map(|metres| metres * 1e3), row.degrees].into_iter().chain(coordinates);
        let numbers =
            numbers.map(|number| number.map(|number| format!("{number:.3}")).unwrap_or_default());
        writer.write_record(texts.into_iter().chain(numbers)).map_err(Error::new)?;
    }
    writer.into_inner().map_err(Error::new)
}
