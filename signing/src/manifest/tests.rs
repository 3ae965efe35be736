//! Tests of parsing, validating and printing manifests.

use super::*;

fn minimal_manifest() -> Manifest {
    Manifest::new("a/b".parse().unwrap(), Version::new(1, 0, 0))
}

/// Returns a manifest with a library for the target `any` and each given revision of the module
/// interface.
fn with_code(abis: &[u32]) -> Manifest {
    let mut manifest = minimal_manifest();
    for &abi in abis {
        let target = "any".into();
        let entry = "start".into();
        let file = format!("{abi}.so");
        manifest.files.insert(file.clone(), Digest::of(b""));
        manifest.libraries.push(Library { target, abi, glibc: Some([2, 17]), entry, file });
    }
    manifest
}

fn error_of(text: &str) -> String {
    Manifest::parse(text.as_bytes()).unwrap_err().to_string()
}

#[test]
fn a_later_format_says_who_must_upgrade() {
    assert_eq!(
        error_of("format = 2\nunheard = 'of'"),
        "its manifest has format 2, and this Madake reads format 1; upgrade Madake"
    );
}

#[test]
fn a_misspelt_field_is_reported_with_its_line() {
    let error = error_of("format = 1\n[module]\nname = 'a/b'\nverison = '1.0.0'");
    assert!(error.contains("line 4: unknown field `verison`"), "{error}");
}

#[test]
fn no_file_leaves_the_bundle_or_poses_as_a_signature() {
    for path in ["../x", "/etc/x", "a//b", "a\\b", "signatures/x.sig", "manifest.toml"] {
        let mut manifest = minimal_manifest();
        manifest.files.insert(path.into(), Digest::of(b""));
        assert!(manifest.to_bytes().is_err(), "{path}");
    }
}

#[test]
fn metadata_is_carried_and_leaves_no_trace_when_empty() {
    let mut manifest = minimal_manifest();
    assert!(!String::from_utf8(manifest.to_bytes().unwrap()).unwrap().contains("metadata"));
    manifest.metadata = "licence = 'MIT'\n[shop]\ntags = ['jaw']".parse().unwrap();
    assert_eq!(Manifest::parse(&manifest.to_bytes().unwrap()).unwrap(), manifest);
}

#[test]
fn of_several_libraries_for_a_target_the_one_for_our_interface_is_chosen() {
    let manifest = with_code(&[2, 1]);
    let chosen = |target, abi| manifest.library(target, abi).map(|library| library.abi);
    assert_eq!([chosen("any", 1), chosen("any", 3), chosen("other", 1)], [Some(1), Some(2), None]);
}

#[test]
fn services_versions_and_names_may_reach_their_limits_and_no_further() {
    let check = |limit: usize, fill: fn(&mut Manifest, usize)| {
        let is_allowed = |size| {
            let mut manifest = with_code(&[1]);
            fill(&mut manifest, size);
            manifest.check().is_ok()
        };
        assert_eq!([limit, limit + 1].map(is_allowed), [true, false], "{limit}");
    };
    check(256, |manifest, count| manifest.module.offers = vec!["a/1".into(); count]);
    check(256, |manifest, count| manifest.module.needs = vec!["a/1".into(); count]);
    check(128, |manifest, bytes| manifest.module.offers.push("a".repeat(bytes)));
    check(128, |manifest, bytes| manifest.module.needs.push("a".repeat(bytes)));
    check(128, |manifest, bytes| {
        manifest.module.version = format!("{:a<bytes$}", "1.0.0-").parse().unwrap()
    });
    check(200, |manifest, bytes| {
        manifest
            .objects
            .push(ListedObject::new(&"a".repeat(bytes), "madake/rigid".parse().unwrap()))
    });
}

#[test]
fn a_cell_is_from_a_centimetre_to_ten_thousand_kilometres_wide() {
    let is_allowed =
        |cell| Manifest { world: Some(World { cell }), ..minimal_manifest() }.check().is_ok();
    assert_eq!([0.0099, 0.01, 1e7, 1.01e7].map(is_allowed), [false, true, true, false]);
}

#[test]
fn a_damaged_manifest_is_refused_or_round_trips() {
    let session = format!(
        "format = 1\nmodule = {{ name = 'a/b', version = '1.0.0-rc.1', needs = ['c/1'] }}\n\
         world.cell = 50\ndependencies.'a/c' = {{ version = '>=1.2, <3', url = 'c.bar' }}\n\
         [[objects]]\nname = 'd'\nmodule = 'a/d'\nrotation = [0, 0, 0, 1]\nseed = 7\n\
         config = {{ size = 0.5 }}\npins.'a/d' = {{ url = 'd.bar', digest = '{}' }}\n",
        Digest::of(b"")
    );
    madake_fuzz::bytes(
        &[session.into_bytes(), with_code(&[1]).to_bytes().unwrap()],
        200,
        |bytes| {
            let Ok(manifest) = Manifest::parse(bytes) else { return false };
            // Compare bytes and not manifests, because a config may hold a NaN.
            let printed = manifest.to_bytes().unwrap();
            assert_eq!(Manifest::parse(&printed).unwrap().to_bytes().unwrap(), printed);
            true
        },
    );
}
