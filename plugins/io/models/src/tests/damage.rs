//! Fuzz tests: a damaged file is either refused or yields a [`Model`] whose invariants hold.

use super::{FACET, binary_ply, binary_stl, read, red_png, threemf, triangle_bytes, vtk};
use crate::splitting::split;
use madake_module::{Result, abi::RNone};
use madake_world::models::{Mesh, Model, SplitPlane};
use nalgebra::Vector3;
use std::sync::LazyLock;

const OBJ: &str = "mtllib a.mtl\no jaw\nv 0 0 0 1 0 0\nv 1 0 0 0 1 0\nv 1 1 0 0 0 1\nv 0 1 0 1 1 1\n\
    vt 0 0\nvt 1 1\nvn 0 0 1\nusemtl bone\nf 1/1/1 2/1/1 3/2/1 4/2/1\ng teeth\nusemtl tooth\nf -1 -2 -3\nl 1 2\np 3\n";
const MTL: &str = "newmtl bone\nmap_Kd -s 1 1 1 red.png\nnewmtl tooth\nKd 0 1 0.5\nd 0.5\n";

const PLY: &str = "ply\nformat ascii 1.0\ncomment TextureFile red.png\nelement vertex 3\n\
    property double x\nproperty float y\nproperty int z\nproperty float nx\nproperty uchar red\n\
    element face 1\nproperty list uchar int vertex_indices\nproperty list uint float texcoord\n\
    end_header\n0 0 0 1 9\n2 0 0 1 9\n0 4 0 1 9\n3 0 1 2 6 0 0 1 0 0 1\n";

const PLY_STRIPS: &str = "ply\nformat ascii 1.0\nelement vertex 4\nproperty float x\nproperty float y\n\
    property float z\nproperty float s\nproperty float t\nelement face 1\n\
    property list uchar int vertex_index\nproperty uchar red\nproperty uchar green\nproperty uchar blue\n\
    property uchar alpha\nproperty int texnumber\nelement tristrips 1\nproperty list int int vertex_indices\n\
    element edge 1\nproperty int vertex1\nproperty int vertex2\nend_header\n\
    0 0 0 0 0\n1 0 0 1 0\n1 1 0 1 1\n0 1 0 0 1\n4 0 1 2 3 9 8 7 255 0\n5 0 1 3 2 -1\n0 2\n";

/// A tetrahedron, a quadratic triangle and a line, with a colour for each. The types are in base64.
const VTU: &str = r#"<VTKFile type="UnstructuredGrid" byte_order="BigEndian"><UnstructuredGrid><Piece>
<PointData Normals="n"><DataArray Name="n">0 0 1 0 0 1 0 0 1 0 0 1 0 0 1 0 0 1</DataArray></PointData>
<CellData><DataArray type="UInt8" NumberOfComponents="4">9 8 7 255 1 2 3 128 0 0 0 255</DataArray></CellData>
<Points><DataArray>0 0 0 2 0 0 0 2 0 0 0 2 1 1 0 0 1 0</DataArray></Points>
<Cells><DataArray Name="connectivity">0 1 2 3 0 1 2 3 4 5 0 3</DataArray>
<DataArray Name="offsets">4 10 12</DataArray>
<DataArray Name="types" type="UInt8" format="binary">AAAAAwoWAw==</DataArray></Cells>
</Piece></UnstructuredGrid></VTKFile>"#;

/// Two tetrahedra, one inside the other.
const SOLID: &str = "v 0 0 0\nv 9 0 0\nv 0 9 0\nv 0 0 9\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n\
    v 1 1 1\nv 3 1 1\nv 1 3 1\nv 1 1 6\nf 5 6 7\nf 5 8 6\nf 6 8 7\nf 7 8 5\n";

const GLTF: &str = r#"{"asset":{"version":"2.0"},"scenes":[{"nodes":[0]}],
"nodes":[{"children":[1,2],"translation":[1,2,3],"rotation":[0,1,0,0]},{"mesh":0,"skin":0,"scale":[-1,2,1],"extensions":{"EXT_mesh_gpu_instancing":{"attributes":{"SCALE":0}}}},
{"name":"scout","extras":{"madake_module":"a.bar","madake_config":{"size":2}}}],
"skins":[{"joints":[0,1],"inverseBindMatrices":0}],
"meshes":[{"weights":[0.5],"primitives":[{"attributes":{"POSITION":0,"JOINTS_0":0,"WEIGHTS_0":0},"mode":5},
{"attributes":{"POSITION":0,"NORMAL":0,"COLOR_0":0,"TEXCOORD_0":3},"indices":1,"material":0,"targets":[{"POSITION":2}]}]}],
"materials":[{"pbrMetallicRoughness":{"baseColorFactor":[1,1,0,1],"roughnessFactor":0.5,
"baseColorTexture":{"index":0,"extensions":{"KHR_texture_transform":{"scale":[2,2]}}}}}],
"textures":[{"source":0}],"images":[{"uri":"red.png"}],
"accessors":[{"bufferView":0,"componentType":5126,"count":3,"type":"VEC3","min":[0,0,0],"max":[2,4,0]},
{"bufferView":1,"componentType":5121,"count":3,"type":"SCALAR"},
{"componentType":5126,"count":3,"type":"VEC3",
"sparse":{"count":2,"indices":{"bufferView":1,"componentType":5121},"values":{"bufferView":0}}},
{"bufferView":0,"componentType":5126,"count":3,"type":"VEC2"}],
"bufferViews":[{"buffer":0,"byteLength":36},{"buffer":0,"byteOffset":36,"byteLength":3}],
"buffers":[{"uri":"a.bin","byteLength":40}]}"#;

const FACE_SETS: &str = r#"#VRML V2.0 utf8
PROTO Part [ field MFNode load [] exposedField SFVec3f at 0 5 0 ] {
Transform { children IS load translation IS at rotation 0 1 0 1 scale 1 -2 1 center 1 0 0 } }
Part { at 2 0 0 load [ DEF face Shape {
appearance Appearance { material Material { diffuseColor 1 0 0 specularColor 1 1 1 shininess .3 }
texture ImageTexture { url "red.png" } }
geometry IndexedFaceSet { convex FALSE ccw FALSE coordIndex [ 0 1 2 3 4 -1 0 1 3 -1 ]
coord DEF points Coordinate { point [ 0 0 0, 2 0 0, 2 2 0, 1 1 0, 0 2 0 ] }
normalPerVertex FALSE normal Normal { vector [ 0 0 1, 0 1 0 ] }
colorPerVertex FALSE colorIndex [ 0 0 ] color Color { color 0 1 0 }
texCoord TextureCoordinate { point [ 0 0, 1 0, 1 1, .5 .5, 0 1 ] } } }
Switch { whichChoice 0 choice USE face } Inline { url "b.wrl" } ] }
LOD { level Shape { geometry IndexedFaceSet { coord USE points coordIndex [ 0 1 2 ] } } }
DEF scout Anchor { url "é.bar" parameter "size=2" } ROUTE a.b TO c.d"#;

const SWEPT_AND_THIN: &str = "#VRML V2.0 utf8
Shape { appearance Appearance { texture PixelTexture { image 2 1 3 0xFF0000 0x00FF00 repeatS FALSE }
textureTransform TextureTransform { scale 2 2 rotation 1 } }
geometry Extrusion { spine [ 0 0 0, 0 1 0, 0 1 0, 1 2 0 ] scale [ 1 1, 2 2 ] orientation 0 1 0 1
crossSection [ 0 0, 1 0, 0 1, 0 0 ] creaseAngle 1 } }
Shape { geometry ElevationGrid { xDimension 2 zDimension 2 height [ 0 1 2 3 ] xSpacing 2 } }
Shape { geometry IndexedLineSet { coord DEF p Coordinate { point [ 0 0 0, 1 0 0 ] } coordIndex [ 0 1 ] } }
Shape { geometry PointSet { coord USE p color Color { color [ 1 0 0, 0 1 0 ] } } }";

const PRIMITIVES: &str = "#VRML V2.0 utf8
Shape { geometry Box { size 1 2 3 } } Shape { geometry Sphere { radius 2 } }
Shape { geometry Cylinder { radius 2 height 1 top FALSE } } Shape { geometry Cone { bottomRadius 3 } }";

fn buffer() -> Vec<u8> {
    [triangle_bytes(), vec![0, 1, 2, 0]].concat()
}

/// A legacy VTK file of one triangle, with a string, an array of bits and colours.
fn binary_vtk() -> Vec<u8> {
    let points = super::TRIANGLE.as_flattened().iter().flat_map(|number| number.to_be_bytes());
    let mut file = b"# vtk DataFile Version 3.0\n\nBINARY\nDATASET POLYDATA\n\
        FIELD FieldData 2\nSPACE 1 1 string\n\xc3RAS\nflags 1 3 bit\n\xa0\nPOINTS 3 float\n"
        .to_vec();
    file.extend(points);
    file.extend_from_slice(b"\nPOLYGONS 1 4\n");
    file.extend([3, 0, 1, 2].into_iter().flat_map(i32::to_be_bytes));
    file.extend_from_slice(b"\nPOINT_DATA 3\nCOLOR_SCALARS grey 1\nabc\n");
    file
}

fn glb() -> Vec<u8> {
    let mut json = GLTF.replace(r#""uri":"a.bin","#, "").into_bytes();
    let buffer = buffer();
    json.resize(json.len().next_multiple_of(4), b' ');
    let word = |number: usize| (number as u32).to_le_bytes();
    let header = [*b"glTF", word(2), word(28 + json.len() + buffer.len()), word(json.len())];
    [header.as_flattened(), b"JSON", &json, &word(buffer.len()), b"BIN\0", &buffer].concat()
}

/// Reads the path `model` from a set of sample files, and asserts the result's invariants.
/// `changed` adds or replaces one file. Unless it replaces `model`, that file holds [`OBJ`].
fn read_with(model: &str, changed: (&str, &[u8])) -> Result<Model> {
    static PNG: LazyLock<Vec<u8>> = LazyLock::new(red_png);
    let buffer = buffer();
    let files: [(&str, &[u8]); 6] = [
        (model, OBJ.as_bytes()),
        ("a.mtl", MTL.as_bytes()),
        ("a.bin", buffer.as_slice()),
        ("b.wrl", b"Shape { geometry Box {} }".as_slice()),
        ("red.png", PNG.as_slice()),
        changed,
    ];
    let model = read(&files)?;
    assert_invariants(&model);
    Ok(model)
}

fn assert_invariants(model: &Model) {
    assert!(model.min.iter().chain(&model.max).all(|number| number.is_finite()));
    assert!(model.inhabitants.iter().all(|node| node.pose.is_valid()));
    let is_finite = |numbers: &[f32]| numbers.iter().all(|number| number.is_finite());
    for mesh @ Mesh { vertices, second_uvs, material, targets, .. } in model.meshes.iter() {
        let indices = [mesh.triangles().as_flattened(), mesh.lines().as_flattened()].concat();
        assert!(
            !vertices.is_empty() && indices.iter().all(|index| (*index as usize) < vertices.len())
        );
        assert!(
            [0, vertices.len()].contains(&second_uvs.len()) && is_finite(second_uvs.as_flattened())
        );
        assert!(material.maps.iter().all(|map| is_finite(map.transform.as_flattened())));
        assert!(vertices.iter().all(|vertex| is_finite(&vertex.position) && is_finite(&vertex.uv)));
        assert!(
            vertices.iter().all(|vertex| (Vector3::from(vertex.normal).norm() - 1.0).abs() < 1e-3)
        );
        for target in targets.iter() {
            assert_eq!(target.len(), vertices.len());
            assert!(
                target.iter().all(|delta| is_finite(&delta.position) && is_finite(&delta.normal))
            );
        }
        let [red, green, blue, opacity] = material.colour.unwrap_or([1.0; 4]);
        let fractions = [red, green, blue, opacity, material.roughness, material.metallic];
        assert!(fractions.iter().all(|fraction| (0.0..=1.0).contains(fraction)));
    }
}

fn fuzz(path: &str, samples: &[&[u8]], attempts: u64) {
    madake_fuzz::bytes(samples, attempts, |bytes| read_with(path, (path, bytes)).is_ok());
}

#[test]
fn a_damaged_stl_is_refused_or_sound() {
    let text = format!("solid a\n{FACET}{FACET}endsolid a\n");
    fuzz("a.stl", &[text.as_bytes(), &binary_stl("COLOR=aaaa", 0x001f)], 2000);
}

#[test]
fn a_damaged_obj_is_refused_or_sound() {
    fuzz("a.obj", &[OBJ.as_bytes()], 1000);
    madake_fuzz::bytes(&[MTL], 500, |bytes| {
        read_with("a.obj", ("a.mtl", bytes)).is_ok_and(|model| model.warnings.is_empty())
    });
}

#[test]
fn a_damaged_ply_is_refused_or_sound() {
    fuzz("a.ply", &[PLY.as_bytes(), &binary_ply()], 2000);
    fuzz("a.ply", &[PLY_STRIPS.as_bytes()], 1000);
}

#[test]
fn a_damaged_gltf_is_refused_or_sound() {
    fuzz("a.glb", &[GLTF.as_bytes(), &glb()], 2000);
}

#[test]
fn a_damaged_vtk_file_is_refused_or_sound() {
    fuzz("a.vtk", &[vtk::LEGACY.as_bytes(), vtk::GRID.as_bytes(), &vtk::xml()], 2000);
    fuzz("a.vtk", &[VTU.as_bytes(), &binary_vtk()], 1500);
}

#[test]
fn a_damaged_3mf_is_refused_or_sound() {
    fuzz("a.3mf", &[&threemf::sample()], 300);
    madake_fuzz::bytes(&[threemf::assembly()], 500, |part| {
        read_with("a.3mf", ("a.3mf", &threemf::package(part))).is_ok()
    });
}

#[test]
fn a_damaged_world_is_refused_or_sound() {
    for (sample, attempts) in [(FACE_SETS, 1000), (SWEPT_AND_THIN, 1000), (PRIMITIVES, 40)] {
        fuzz("a.wrl", &[sample.as_bytes()], attempts);
    }
}

#[test]
fn a_damaged_solid_is_refused_or_splits_into_sound_pieces() {
    madake_fuzz::bytes(&[SOLID], 1000, |bytes| {
        let plane = SplitPlane { origin: RNone, point: [0.0; 3], normal: [0.0, 0.0, 1.0] };
        let model = read_with("a.obj", ("a.obj", bytes));
        let Ok(halves) = model.and_then(|model| split(&model, plane)) else { return false };
        halves
            .pieces
            .iter()
            .all(|piece| read_with("a.ply", ("a.ply", piece.file.as_slice())).is_ok())
    });
}
