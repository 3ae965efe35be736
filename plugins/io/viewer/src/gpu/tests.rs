//! Checks that the shaders need nothing that WebGL2 lacks.

use super::pipelines::scene_shader;
use naga::back::{glsl, pipeline_constants::process_overrides};

#[test]
fn every_shader_translates_to_the_glsl_of_webgl2() {
    let scene = scene_shader(false).concat();
    let mut translated = 0;
    for source in [&scene, include_str!("occlusion.wgsl"), include_str!("compositor.wgsl")] {
        let source = [include_str!("prelude.wgsl"), source].concat();
        let module = naga::front::wgsl::parse_str(&source).unwrap();
        let mut validator = naga::valid::Validator::new(Default::default(), Default::default());
        let info = validator.validate(&module).unwrap();
        let switched_on =
            module.overrides.iter().map(|(_, switch)| (switch.name.clone().unwrap(), 1.0));
        let constants = switched_on.collect();
        for entry in &module.entry_points {
            let (module, info) =
                process_overrides(&module, &info, Some((entry.stage, &entry.name)), &constants)
                    .unwrap();
            let version = glsl::Version::Embedded { version: 300, is_webgl: true };
            let options = glsl::Options { version, ..Default::default() };
            let stage = glsl::PipelineOptions {
                shader_stage: entry.stage,
                entry_point: entry.name.clone(),
                multiview: None,
            };
            glsl::Writer::new(String::new(), &module, &info, &options, &stage, Default::default())
                .and_then(|mut writer| writer.write())
                .unwrap_or_else(|why| panic!("{}: {why}", entry.name));
            translated += 1;
        }
    }
    assert!(translated >= 17, "{translated}");
}
