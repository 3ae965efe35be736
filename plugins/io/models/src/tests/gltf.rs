//! Tests of the glTF reader.

use super::{
    area, base_pixel, counts, embedded_gltf, encode_image, error_of, gltf, open, read, read_for,
    triangle_bytes,
};
use crate::resources::Purpose;
use base64::Engine;
use madake_world::models::{Inhabitant, MapRole, Model};
use serde_json::{Value, json};

/// A file with one triangle of 2 by 4, to be added to.
struct File(Value);

impl File {
    fn new() -> Self {
        Self(serde_json::from_slice(&embedded_gltf(r#"[{"mesh":0}]"#)).unwrap())
    }

    fn push(&mut self, list: &str, item: Value) -> usize {
        let list = self
            .0
            .as_object_mut()
            .unwrap()
            .entry(list)
            .or_insert(json!([]))
            .as_array_mut()
            .unwrap();
        list.push(item);
        list.len() - 1
    }

    fn buffer(&mut self, bytes: &[u8]) -> usize {
        let uri = format!("data:;base64,{}", base64::prelude::BASE64_STANDARD.encode(bytes));
        self.push("buffers", json!({ "uri": uri, "byteLength": bytes.len() }))
    }

    fn view(&mut self, bytes: &[u8]) -> usize {
        let buffer = self.buffer(bytes);
        self.push("bufferViews", json!({ "buffer": buffer, "byteLength": bytes.len() }))
    }

    fn accessor(&mut self, component_type: u32, shape: &str, count: usize, bytes: &[u8]) -> usize {
        let view = self.view(bytes);
        self.push("accessors", json!({ "bufferView": view, "componentType": component_type, "type": shape, "count": count }))
    }

    fn floats<const N: usize>(&mut self, elements: &[[f32; N]]) -> usize {
        let shape = if N == 16 { "MAT4".into() } else { format!("VEC{N}") };
        self.accessor(5126, &shape, elements.len(), bytemuck::cast_slice(elements.as_flattened()))
    }

    fn primitive(&mut self) -> &mut Value {
        &mut self.0["meshes"][0]["primitives"][0]
    }

    /// Gives the triangle a material, whose textures may all be number 0.
    fn paint(&mut self, material: Value, texture: Value, image: &[u8]) {
        let view = self.view(image);
        self.push("images", json!({ "bufferView": view }));
        self.push("textures", texture);
        self.primitive()["material"] = self.push("materials", material).into();
        self.primitive()["attributes"]["TEXCOORD_0"] = self.floats(&[[0.0; 2]; 3]).into();
    }

    fn open(&self) -> Model {
        open("a.gltf", self.0.to_string())
    }
}

#[test]
fn a_skin_is_posed_by_its_joints_and_not_by_its_node() {
    let mut file = File::new();
    let mut inverse_bind = nalgebra::Matrix4::<f32>::identity();
    inverse_bind.m14 = -1.0;
    let matrices = file.floats::<16>(&[inverse_bind.as_slice().try_into().unwrap(); 2]);
    file.0["skins"] = json!([{ "joints": [2, 3], "inverseBindMatrices": matrices }]);
    file.0["nodes"] = json!([
        { "mesh": 0, "skin": 0, "translation": [100, 0, 0] },
        { "scale": [1, 2, 1], "children": [2, 3] }, {}, { "translation": [0, 0, 8] },
    ]);
    file.primitive()["attributes"]["JOINTS_0"] =
        file.accessor(5121, "VEC4", 3, &[0, 1, 0, 0].repeat(3)).into();
    let weights = [[1.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0], [0.75, 0.25, 0.0, 0.0]];
    file.primitive()["attributes"]["WEIGHTS_0"] = file.floats(&weights).into();
    let model = file.open();
    assert_eq!([model.min, model.max], [[-1.0, 0.0, 0.0], [1.0, 8.0, 2.0]]);
    assert_eq!(model.default_centre, [1.0, 2.0, 0.0]);
}

#[test]
fn instances_are_shown_and_hidden_nodes_are_not() {
    let mut file = File::new();
    let attributes = json!({
        "TRANSLATION": file.floats(&[[0.0; 3], [5.0, 0.0, 0.0], [9.0, 0.0, 0.0]]),
        "SCALE": file.floats(&[[1.0; 3], [1.0; 3], [2.0; 3]]),
    });
    file.0["nodes"] = json!([
        { "mesh": 0, "children": [1], "extensions": { "EXT_mesh_gpu_instancing": { "attributes": attributes } } },
        { "mesh": 0, "children": [2], "extensions": { "KHR_node_visibility": { "visible": false } } },
        { "mesh": 0, "translation": [0, 0, 6] },
    ]);
    let model = file.open();
    assert_eq!([model.centre, model.default_centre], [[6.5, 4.0, 0.0], [1.0, 2.0, 3.0]]);
    assert_eq!((model.triangles(), model.meshes.len(), model.max), (3, 1, [13.0, 8.0, 0.0]));
}

#[test]
fn many_primitives_may_share_one_long_accessor_and_a_property_may_be_null() {
    let mut file = File::new();
    let positions =
        file.floats(&Vec::from_iter((0..60_000).map(|nth| [nth as f32, (nth % 2) as f32, 0.0])));
    let indices = file.accessor(5123, "SCALAR", 3, bytemuck::cast_slice(&[59_999_u16, 0, 2]));
    let primitive =
        json!({ "attributes": { "POSITION": positions }, "indices": indices, "extensions": null });
    file.0["meshes"][0]["primitives"] = vec![primitive; 2000].into();
    let model = file.open();
    assert_eq!((model.triangles(), area(&model), model.max[0]), (2000, 2000.0, 59_999.0));
}

#[test]
fn each_mode_gives_its_own_elements() {
    let expected = [[0, 0, 4], [0, 2, 0], [0, 4, 0], [0, 3, 0], [1, 0, 0], [2, 0, 0], [2, 0, 0]];
    for (mode, expected) in expected.into_iter().enumerate() {
        let mut file = File::new();
        let square = file.floats(&[[0.0; 3], [1.0, 0.0, 0.0], [1.0, 1.0, 0.0], [0.0, 1.0, 0.0]]);
        *file.primitive() = json!({ "attributes": { "POSITION": square }, "mode": mode });
        assert_eq!(counts(&file.open()), expected, "{mode}");
    }
}

#[test]
fn lines_widen_the_bounds_and_leave_the_centre_where_it_was() {
    let mut file = File::new();
    let line = json!({ "attributes": { "POSITION": file.floats(&[[0.0; 3], [10.0, 0.0, 0.0]]) }, "mode": 1 });
    file.0["meshes"][0]["primitives"].as_array_mut().unwrap().push(line);
    let model = file.open();
    assert_eq!([model.max, model.centre], [[10.0, 4.0, 0.0], [1.0, 2.0, 0.0]]);
}

#[test]
fn quantised_positions_are_read_plain_and_from_meshopt() {
    let shorts: [i16; 12] = [0, 0, 0, 0, 32_767, 0, 0, 0, 0, -32_768, 0, 0];
    let mut file = File::new();
    let positions = file.accessor(5122, "VEC3", 3, bytemuck::cast_slice(&shorts));
    file.0["accessors"][positions]["normalized"] = true.into();
    file.0["bufferViews"][positions]["byteStride"] = 8.into();
    file.0["extensionsRequired"] = json!(["KHR_mesh_quantization", "EXT_meshopt_compression"]);
    file.primitive()["attributes"]["POSITION"] = positions.into();
    let indices = file.accessor(5123, "SCALAR", 3, &[0, 0, 1, 0, 2, 0]);
    file.primitive()["indices"] = indices.into();
    assert_eq!(area(&file.open()), 0.5);

    let mut packed = [[0; 256]; 2];
    let lengths = [
        optimesh::vertexcodec::encode_vertex_buffer(
            &mut packed[0],
            bytemuck::cast_slice(&shorts),
            3,
            8,
        ),
        optimesh::indexcodec::encode_index_buffer(&mut packed[1], &[0, 1, 2]),
    ];
    let fallback = file.push("buffers", json!({ "byteLength": 24 }));
    for (nth, (view, mode, stride)) in
        [(positions, "ATTRIBUTES", 8), (indices, "TRIANGLES", 2)].into_iter().enumerate()
    {
        let buffer = file.buffer(&packed[nth]);
        file.0["bufferViews"][view]["buffer"] = fallback.into();
        file.0["bufferViews"][view]["extensions"]["EXT_meshopt_compression"] = json!({ "buffer": buffer, "byteLength": lengths[nth], "byteStride": stride, "count": 3, "mode": mode });
    }
    let model = file.open();
    assert_eq!((area(&model), model.min, model.warnings.len()), (0.5, [0.0, -1.0, 0.0], 0));
    madake_fuzz::bytes(&[&packed[0][..lengths[0]]], 300, |bytes| {
        let buffer = file.buffer(bytes);
        let compressed =
            &mut file.0["bufferViews"][positions]["extensions"]["EXT_meshopt_compression"];
        compressed["buffer"] = buffer.into();
        compressed["byteLength"] = bytes.len().into();
        let is_accepted = read(&[("a.gltf", file.0.to_string().as_bytes())]).is_ok();
        file.0["buffers"].as_array_mut().unwrap().pop();
        is_accepted
    });
}

/// A KTX2 file of one UASTC block, in the mode that has a single colour.
fn ktx2(rgba: [u8; 4]) -> Vec<u8> {
    let header: [u32; 23] =
        [0, 1, 4, 4, 0, 0, 1, 1, 0, 104, 44, 0, 0, 0, 0, 0, 0, 160, 0, 16, 0, 16, 0];
    let descriptor: [u32; 14] = [
        44,
        0,
        40 << 16 | 2,
        166 | 1 << 8 | 2 << 16,
        0x303,
        16,
        0,
        3 << 24 | 127 << 16,
        0,
        0,
        u32::MAX,
        0,
        0,
        0,
    ];
    let block = 0x17 | u128::from(u32::from_le_bytes(rgba)) << 5;
    [
        b"\xabKTX 20\xbb\r\n\x1a\n",
        bytemuck::cast_slice(&header),
        bytemuck::cast_slice(&descriptor),
        &block.to_le_bytes()[..],
    ]
    .concat()
}

#[test]
fn webp_and_ktx2_textures_are_decoded() {
    let pixel = [200, 100, 50, 255];
    for (extension, image) in [
        ("EXT_texture_webp", encode_image(pixel, image::ImageFormat::WebP)),
        ("KHR_texture_basisu", ktx2(pixel)),
    ] {
        let mut file = File::new();
        let material = json!({ "pbrMetallicRoughness": { "baseColorTexture": { "index": 0 } } });
        file.paint(material, json!({ "extensions": { extension: { "source": 0 } } }), &image);
        file.0["extensionsRequired"] = json!([extension]);
        assert_eq!(base_pixel(&file.open(), 0), pixel);
    }
}

#[test]
fn each_map_has_its_own_coordinates() {
    let mut file = File::new();
    let transform =
        json!({ "KHR_texture_transform": { "offset": [1, 2], "scale": [3, 4], "texCoord": 2 } });
    let material = json!({ "normalTexture": { "index": 0, "scale": 0.25 }, "emissiveTexture": { "index": 0, "extensions": transform } });
    file.paint(material, json!({ "source": 0 }), &super::red_png());
    file.primitive()["attributes"]["TEXCOORD_2"] = file.floats(&[[0.5; 2]; 3]).into();
    let mesh = &file.open().meshes[0];
    let [normal, emission] =
        [MapRole::Normal, MapRole::Emission].map(|role| mesh.material.map(role).unwrap());
    assert_eq!([normal.strength, emission.strength], [0.25, 1.0]);
    assert_eq!([normal.uses_second_uvs, emission.uses_second_uvs], [false, true]);
    assert_eq!(
        (emission.transform, mesh.second_uvs[2]),
        ([[3.0, 0.0, 1.0], [0.0, 4.0, 2.0]], [0.5; 2])
    );
}

#[test]
fn what_cannot_be_shown_is_named_and_is_not_called_damage() {
    let mut file = File::new();
    file.0["extensionsUsed"] = json!(["ACME_fur", "KHR_materials_sheen", "KHR_materials_unlit"]);
    file.0["extensionsRequired"] = json!(["KHR_materials_sheen"]);
    file.0["animations"] = json!([{}, {}]);
    assert_eq!(
        file.open().warnings.as_slice(),
        ["a.gltf: left out: ACME_fur, KHR_materials_sheen, animations"]
    );
    file.0["extensionsRequired"] = json!(["ACME_fur"]);
    let stored = read_for(Purpose::Display, &[("a.gltf", file.0.to_string().as_bytes())]).unwrap();
    assert!(stored.triangles() == 1 && stored.warnings[1].contains("requires the extension"));
    for (text, name) in
        [(file.0.to_string(), "ACME_fur"), (r#"{"meshes":{"a":{}}}"#.into(), "glTF 1.0")]
    {
        let error = error_of("a.gltf", text);
        assert!(error.contains(name) && !error.contains("damaged"), "{error}");
    }
}

#[test]
fn gltf_applies_its_transforms_and_refuses_a_loop_of_nodes() {
    let nodes = r#"[{"translation":[10,0,0],"children":[1]},{"scale":[-1,1,1],"mesh":0}]"#;
    let files = [("a.gltf", &gltf("my%20data.bin", nodes)[..]), ("my data.bin", &triangle_bytes())];
    let model = read(&files).unwrap();
    assert_eq!((model.min, model.max), ([8.0, 0.0, 0.0], [10.0, 4.0, 0.0]));
    assert_eq!(model.meshes[0].vertices[0].normal, [0.0, 0.0, 1.0], "a mirror keeps it outward");

    let error = read(&[("loop.gltf", &embedded_gltf(r#"[{"children":[0]}]"#))]).unwrap_err();
    assert!(error.to_string().contains("contain each other"));
}

#[test]
fn a_gltf_node_names_a_module_in_its_extras() {
    let nodes = |config: &str| {
        let extras = format!(r#"{{"madake_module":"drone.bar","madake_config":{config}}}"#);
        let node =
            format!(r#"{{"name":"scout","mesh":0,"translation":[1,2,3],"extras":{extras}}}"#);
        embedded_gltf(&format!(r#"[{{"mesh":0,"children":[1],"extras":7}},{node}]"#))
    };
    for config in [r#"{"size":2}"#, r#""{\"size\":2}""#] {
        let model = read(&[("a.gltf", &nodes(config))]).unwrap();
        let Inhabitant { name, source, config, pose } = &model.inhabitants[0];
        assert_eq!([name, source, config], ["scout", "drone.bar", r#"{"size":2}"#]);
        assert_eq!((model.triangles(), pose.position), (1, [1.0, 2.0, 3.0]));
    }
    assert!(read(&[("a.gltf", &nodes("[]"))]).unwrap_err().to_string().contains("node 1"));
}

#[test]
fn a_gltf_keeps_eight_morph_targets_and_cannot_claim_vertices_that_it_does_not_store() {
    let mut file: Value = serde_json::from_slice(&embedded_gltf(r#"[{"mesh":0}]"#)).unwrap();
    let read = |file: &Value| read(&[("a.gltf", file.to_string().as_bytes())]);
    for count in [8_usize, 9] {
        file["meshes"][0]["primitives"][0]["targets"] =
            vec![json!({ "POSITION": 0 }); count].into();
        assert_eq!(read(&file).unwrap().meshes[0].targets.len(), 8);
    }
    file["meshes"][0]["primitives"][0]["targets"] = json!([]);
    let indices = json!({ "bufferView": 0, "componentType": 5121 });
    file["accessors"][0] = json!({
        "componentType": 5126, "count": 10_000_000, "type": "VEC3", "min": [0, 0, 0], "max": [0, 0, 0],
        "sparse": { "count": 1, "indices": indices, "values": { "bufferView": 0 } },
    });
    assert!(read(&file).unwrap_err().to_string().contains("100 times its size"));
}

#[test]
fn a_short_morph_target_is_left_out() {
    let mut file = File::new();
    file.primitive()["targets"] = json!([{ "POSITION": file.floats(&[[1.0; 3]]) }]);
    let model = file.open();
    assert!(model.triangles() == 1 && model.warnings[0].contains("too few values"));
}

#[test]
fn a_node_with_a_long_config_cannot_be_used_without_bound() {
    let mut file = File::new();
    let config = json!({ "text": "a".repeat(100_000) });
    file.0["nodes"] = json!([
        { "mesh": 0, "children": vec![1; 10_000] },
        { "extras": { "madake_config": config } },
    ]);
    assert_eq!(file.open().triangles(), 1);
    file.0["nodes"][1] = json!({ "name": config["text"], "extras": { "madake_module": "a.bar" } });
    assert!(error_of("a.gltf", file.0.to_string()).contains("100 times its size"));
}
