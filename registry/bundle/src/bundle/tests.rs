//! Tests of bundle verification: zip limits, proofs, enclosed bundles and damaged files.

use super::*;
use crate::{Content, Draft};
use madake_signing::{Pin, SigningKey};
use std::io::Cursor;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

type Writer = ZipWriter<Cursor<Vec<u8>>>;

fn draft(name: &str) -> Draft {
    Draft::new(Manifest::new(name.parse().unwrap(), semver::Version::new(1, 0, 0)))
}

fn add(zip: &mut Writer, name: &str, bytes: &[u8]) {
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    zip.start_file(name, stored).unwrap();
    zip.write_all(bytes).unwrap();
}

fn zip_of(fill: impl FnOnce(&mut Writer)) -> Box<dyn ZipSource> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    fill(&mut zip);
    Box::new(zip.finish().unwrap())
}

/// Opens a bundle that has an empty manifest and the zip entries that `fill` adds.
fn open_with(fill: impl FnOnce(&mut Writer)) -> Result<Bundle, BundleError> {
    let source = zip_of(|zip| {
        add(zip, Manifest::FILE, &draft("a/b").manifest.to_bytes().unwrap());
        fill(zip);
    });
    Bundle::check(source, &mut archive::unpack_budget_for(0), false)
}

fn error_of(outcome: Result<Bundle, BundleError>) -> String {
    outcome.map(drop).unwrap_err().to_string()
}

fn with_model() -> Draft {
    let mut draft = draft("a/b");
    draft.add_file("jaw.stl", Content::Bytes(b"solid jaw".repeat(100))).unwrap();
    draft
}

#[test]
fn entries_may_not_overlap_and_folders_hold_nothing() {
    let overlapping = open_with(|zip| zip.shallow_copy_file(Manifest::FILE, "grants/a").unwrap());
    assert!(error_of(overlapping).contains("its entries"));
    assert!(error_of(open_with(|zip| add(zip, "a/", b"hidden"))).contains("does not list"));

    let bundle = open_with(|zip| zip.add_directory("a", SimpleFileOptions::default()).unwrap());
    let folder = tempfile::tempdir().unwrap();
    let copy = bundle.unwrap().write_copy(&folder.path().join("copy"), &[], None).unwrap();
    assert_eq!(copy.archive().len(), 1);
}

#[test]
fn a_bundle_may_have_256_proofs_of_16_kib() {
    let open = |count: usize, size: usize| {
        open_with(|zip| {
            for nth in 0..count {
                add(zip, &format!("signatures/{nth}.sig"), &vec![0; size]);
            }
        })
    };
    assert!(open(256, 1).is_ok() && open(1, 16 << 10).is_ok());
    let unknown = open_with(|zip| add(zip, "signatures/a.future", &[0; (16 << 10) + 1]));
    assert!(error_of(unknown).contains("16 KiB"));
    assert!(error_of(open(257, 1)).contains("256 signatures"));
    assert!(error_of(open(1, (16 << 10) + 1)).contains("16 KiB"));
}

#[test]
fn a_manifest_may_have_16_mib() {
    let read = |size: usize| {
        let source = zip_of(|zip| add(zip, Manifest::FILE, &vec![0; size]));
        let (mut archive, _) = archive::open(source, &mut archive::unpack_budget_for(0)).unwrap();
        read_small(&mut archive, Manifest::FILE, MAX_MANIFEST_BYTES).is_ok()
    };
    assert_eq!([16 << 20, (16 << 20) + 1].map(read), [true, false]);
}

#[test]
fn a_proof_of_an_unknown_kind_is_skipped_and_an_altered_grant_is_refused() {
    let issuer = SigningKey::generate().unwrap();
    let (scope, expires) = ("a".parse().unwrap(), "1y".parse().unwrap());
    let terms = GrantTerms { key: issuer.public(), scope, expires, depth: 0 };
    let grant = terms.sign(&issuer).unwrap().text;

    let bundle = open_with(|zip| {
        add(zip, "signatures/a.future", b"?");
        add(zip, "grants/a.future", grant.as_bytes());
        // This changes the signer's algorithm from `ssh-ed…` to the unknown `ssh-xx…`, in base64.
        add(zip, "grants/a.grant", grant.replace("c3NoLWVk", "c3NoLXh4").as_bytes());
    });
    let signed = bundle.unwrap().signed;
    assert!(signed.grants().is_empty() && !signed.has_bad_signature());
    let deeper = grant.replace("depth=0", "depth=1");
    let bundle = open_with(|zip| add(zip, "grants/a.grant", deeper.as_bytes()));
    assert!(error_of(bundle).contains("a grant does not fit"));
}

#[test]
fn a_newer_seal_format_asks_for_an_upgrade() {
    let check = |format: u8| check_magic(&[sealing::MAGIC, &[format], b"unheard of"].concat());
    assert!(check(0).is_err() && check(1).unwrap());
    assert_eq!(
        check(2).unwrap_err().to_string(),
        "its seal has format 2, and this Madake reads format 1; upgrade Madake"
    );
}

#[test]
fn enclosed_bundles_share_one_unpack_budget() {
    let folder = tempfile::tempdir().unwrap();
    let mut session = draft("a/session");
    let mut unpacked = 0;
    for name in ["a/one", "a/two"] {
        let bundle = draft(name).write(&folder.path().join(name), None).unwrap();
        let pin = session.enclose(&bundle).unwrap();
        session.manifest.pins.insert(name.parse().unwrap(), pin);
        unpacked += bundle.manifest_bytes().unwrap().len() as u64;
    }
    let session = session.write(&folder.path().join("session"), None).unwrap();
    let extract = |unpack_budget| {
        let session = Bundle { unpack_budget, ..session.clone() };
        session.enclosed_bundles(folder.path()).try_for_each(|enclosed| enclosed.map(drop))
    };
    assert!(extract(unpacked - 1).unwrap_err().to_string().contains("200 times"));
    extract(unpacked).unwrap();
}

#[test]
fn a_bundle_that_is_packed_in_memory_opens_with_its_key_and_its_signer() {
    let signer = SigningKey::generate().unwrap();
    let key = Some(SessionKey([1; 32]));
    let file = with_model().to_bytes(&signer, key).unwrap();
    assert!(matches!(Bundle::read_from(Cursor::new(file.clone()), None), Err(BundleError::Sealed)));
    let bundle = Bundle::read_from(Cursor::new(file), key).unwrap();
    assert_eq!(bundle.signed().signers(), [signer.public()]);
    assert_eq!(bundle.read("jaw.stl").unwrap(), b"solid jaw".repeat(100));
}

#[test]
fn an_enclosed_bundle_must_match_its_pin() {
    let folder = tempfile::tempdir().unwrap();
    let digest = Digest::of(b"another");
    let inner = folder.path().join("inner");
    let url = Manifest::enclosure(digest);
    draft("a/b").write(&inner, None).unwrap();
    let mut session = draft("a/session");
    session.add_file(&url, Content::File(inner)).unwrap();
    session.manifest.pins.insert("a/b".parse().unwrap(), Pin { url, digest });
    let path = folder.path().join("session");
    assert!(session.write(&path, None).err().unwrap().to_string().contains("is pinned"));
    assert!(!path.exists());
}

#[test]
fn a_damaged_bundle_never_has_other_contents_under_its_digest() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bundle");
    let digest = with_model().write(&path, None).unwrap().signed().digest();
    madake_fuzz::bytes(&[std::fs::read(&path).unwrap()], 500, |bytes| {
        let Ok(bundle) = Bundle::read_from(Cursor::new(bytes.to_vec()), None) else { return false };
        if bundle.signed().digest() == digest {
            assert_eq!(bundle.read("jaw.stl").unwrap(), b"solid jaw".repeat(100));
        }
        true
    });
}

#[test]
fn a_damaged_sealed_bundle_does_not_open() {
    let folder = tempfile::tempdir().unwrap();
    let key = Some(SessionKey([1; 32]));
    let path = folder.path().join("bundle");
    with_model()
        .write_as(&path, madake_files::ReadPermission::Usual, None, key, |_| Ok(()))
        .unwrap();
    let sealed = std::fs::read(&path).unwrap();
    madake_fuzz::bytes(&[&sealed], 300, |bytes| {
        let opens = Bundle::read_from(Cursor::new(bytes.to_vec()), key).is_ok();
        assert_eq!(opens, bytes == sealed);
        opens
    });
}
