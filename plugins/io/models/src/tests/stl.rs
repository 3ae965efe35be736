//! Tests of the STL reader.

use super::{FACET, binary_stl, error_of, open, read};

#[test]
fn a_binary_file_with_a_wrong_count_is_read_whole_with_a_warning() {
    let one = binary_stl("", 0);
    let with_count = |count: u32, tail: &[u8]| {
        [&one[..80], &count.to_le_bytes(), &one[84..].repeat(3), tail].concat()
    };
    for count in [0, 2, 4, u32::MAX] {
        let model = open("a.stl", with_count(count, &[]));
        assert_eq!(model.triangles(), 3);
        assert!(model.warnings[0].contains(&format!("announces {count} triangles and holds 3")));
    }
    for tail in [&[0; 100][..], &[0x1a; 50], &b"endsolid, and words after it. ".repeat(5)] {
        let model = open("a.stl", with_count(3, tail));
        assert_eq!((model.triangles(), model.warnings.len()), (3, 0));
    }
    assert!(error_of("a.stl", with_count(4, &[1; 20])).contains("truncated"));
}

#[test]
fn text_may_have_decimal_commas_one_line_no_end_or_another_encoding() {
    let whole =
        format!("solid vertex loop\n{}endsolid bowel loop", FACET.replace("2 0 0", "2,5 0,0 0,0"));
    let utf16 =
        Vec::from_iter(format!("\u{feff}{whole}").encode_utf16().flat_map(u16::to_le_bytes));
    let commented = whole.replace('\n', " # a note\n# a line\n");
    assert_eq!(open("a.stl", commented).triangles(), 1);
    let unended = whole.replace("endsolid bowel loop", "");
    for (bytes, warnings) in
        [(whole.replace('\n', " ").as_bytes(), 0), (&utf16, 0), (unended.as_bytes(), 1)]
    {
        let model = open("a.stl", bytes);
        assert_eq!((model.triangles(), model.max[0], model.warnings.len()), (1, 2.5, warnings));
    }
}

#[test]
fn stl_reads_however_it_was_saved() {
    let shouted =
        format!("\u{feff}SOLID\r\n{}ENDSOLID", FACET.to_uppercase().replace('\n', "\r\n"));
    let no_normal =
        format!("solid a\n{}endsolid a\n\n", FACET.replace("0 0 1", "-1.#IND00 nan nan"));
    for bytes in
        [shouted.as_bytes(), no_normal.as_bytes(), &binary_stl("solid vertex colours\n", 0)]
    {
        let model = read(&[("Part.STL", bytes)]).unwrap();
        assert_eq!((model.triangles(), model.max), (1, [2.0, 4.0, 0.0]));
        assert_eq!(model.meshes[0].vertices[0].normal, [0.0, 0.0, 1.0]);
        assert!(model.meshes[0].material.colour.is_none());
    }
    let two_solids = format!("solid a\n{FACET}endsolid a\nsolid b\n{FACET}endsolid b\n");
    assert_eq!(read(&[("two.stl", two_solids.as_bytes())]).unwrap().triangles(), 2);
}

#[test]
fn stl_colours_follow_each_convention() {
    for (header, attribute) in
        [("", 0xfc00), ("COLOR=aaaa", 0x001f), ("COLOR=\x7f\x7f\x7f ", 0x801f)]
    {
        let model = read(&[("red.stl", &binary_stl(header, attribute))]).unwrap();
        assert_eq!(model.meshes[0].vertices[0].colour, [255, 0, 0, 255]);
    }
}
