//! Builds WebAssembly guests for the sandbox's tests, from WAT text or from Rust crates.

use super::{FinishedCommand, User};
use madake_object::records::{self, Effect};
use madake_object::{Motion, Part, Pose, Shape, Time, Timer};
use madake_registry::{Content, Draft, read_project};
use madake_signing::Library;
use std::path::Path;

/// A guest that breaks a rule of the sandbox, and `words` that the resulting error must contain.
pub(crate) struct BadGuest {
    pub(crate) name: &'static str,
    pub(crate) code: Vec<u8>,
    pub(crate) words: &'static str,
}

/// Assembles a guest that runs the WAT instructions `touched` on every input and timer event.
///
/// `items` are extra WAT module fields. The guest's memory holds the encoded `effects` at address
/// 1024, and `(call $act)` writes them to the host.
pub(crate) fn guest(items: &str, touched: &str, effects: &[Effect]) -> Vec<u8> {
    let bytes = effects.iter().flat_map(records::one).collect::<Vec<_>>();
    let (length, data) =
        (bytes.len(), String::from_iter(bytes.iter().map(|it| format!("\\{it:02x}"))));
    let text = format!(
        r#"(module
            (import "madake" "read" (func $read (param i32)))
            (import "madake" "write" (func $write (param i32 i32)))
            (import "madake" "ask" (func $ask (param i32 i32) (result i32)))
            {items}
            (memory (export "memory") 80)
            (data (i32.const 1024) "{data}")
            (func $act (call $write (i32.const 1024) (i32.const {length})))
            (func (export "madake_handle") (param i32 i64 i32) (local $count i32)
                (call $read (i32.const 0))
                (if (i32.or (i32.eq (i32.load8_u (i32.const 4)) (i32.const 4))
                            (i32.eq (i32.load8_u (i32.const 4)) (i32.const 6)))
                    (then {touched}))))"#
    );
    wat::parse_str(text).unwrap()
}

/// A guest that logs `text` on every input and timer event.
pub(crate) fn greeter(text: &str) -> Vec<u8> {
    guest("", "(call $act)", &[Effect::Log(text)])
}

/// Guests that load, but that the sandbox must stop once they get input.
pub(crate) fn guests_that_exceed_limits() -> Vec<BadGuest> {
    let bad_guest = |name, code, words| BadGuest { name, code, words };
    let running = |code| guest("", code, &[]);
    let doing = |effects: &[Effect]| guest("", "(call $act)", effects);
    let again = || Effect::Timer(Timer(0), Some(Time::default()));
    let numbered =
        |count, effect: fn(u32) -> Effect<'static>| doing(&Vec::from_iter((0..count).map(effect)));
    let busy =
        "(loop (br_if 0 (i32.lt_u (local.tee $count (i32.add (local.get $count) (i32.const 1)))
                (i32.const 50000000)))) (call $act)";
    let wide = format!("(func $wide (local {}))", "i64 ".repeat(25_000));
    let unwinding = format!(
        "(func $down (param i32) (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1))))) {})",
        "(i32.store (local.get 0) (local.get 0))".repeat(100_000)
    );
    let mesh = Shape::Mesh { positions: vec![[0.0; 3]; 200_000], triangles: Vec::new() };
    let nan = Motion::still(Pose::at([f64::NAN; 3]));
    let next_part = "(i32.store8 (i32.const 1029) (i32.add (i32.load8_u (i32.const 1029)) (i32.const 1))) (call $act)";
    vec![
        bad_guest("endless", running("(loop (br 0))"), "instructions for one event"),
        bad_guest("busy", guest("", busy, &[again()]), "instructions a second"),
        bad_guest("wide", guest(&wide, "(loop (call $wide) (br 0))", &[]), "instructions"),
        bad_guest(
            "greedy",
            running("(loop (drop (memory.grow (i32.const 1))) (br 0))"),
            "bytes of memory",
        ),
        bad_guest("deep", guest("(func $down (call $down))", "(call $down)", &[]), "nested calls"),
        bad_guest("stray", running("(i32.store (i32.const -4) (i32.const 0))"), "out of bounds"),
        bad_guest("liar", running("(call $write (i32.const 8) (i32.const -1))"), "out of bounds"),
        bad_guest(
            "nosy",
            running("(drop (call $ask (i32.const -1) (i32.const 2)))"),
            "out of bounds",
        ),
        bad_guest(
            "verbose",
            running("(loop (call $write (i32.const 0) (i32.const 65536)) (br 0))"),
            "bytes of output",
        ),
        bad_guest("ragged", running("(call $write (i32.const 0) (i32.const 4))"), "torn record"),
        bad_guest(
            "prepaid",
            guest(&unwinding, "(loop (call $down (i32.const 990)) (br 0))", &[]),
            "nested calls",
        ),
        bad_guest("nan", doing(&[Effect::Motion(Part::BODY, nan)]), "not finite"),
        bad_guest(
            "flood",
            doing(&[vec![Effect::SendReliably(&[7; 900]); 200], vec![again()]].concat()),
            "bytes sent a second",
        ),
        bad_guest("chatty", doing(&[Effect::Log("hello"), again()]), "lines logged a second"),
        bad_guest(
            "parts",
            numbered(4097, |nth| Effect::Colour(Part(nth), [1.0; 4])),
            "parts of one object",
        ),
        bad_guest(
            "timers",
            numbered(257, |nth| Effect::Timer(Timer(nth), Some(Time::from_nanos(i64::MAX)))),
            "timers",
        ),
        bad_guest(
            "meshes",
            guest("", next_part, &[Effect::Shape(Part(0), mesh), again()]),
            "bytes of shapes",
        ),
    ]
}

/// Guests that the sandbox must refuse before they run.
pub(crate) fn invalid_guests() -> Vec<BadGuest> {
    let invalid = |name, code, words| BadGuest { name, code, words };
    let text = |text| wat::parse_str(text).unwrap();
    let wasi = r#"(import "wasi_snapshot_preview1" "fd_write" (func))"#;
    vec![
        invalid("wasi", guest(wasi, "", &[]), "imports wasi_snapshot_preview1.fd_write"),
        invalid("eager", guest("(func $spin (loop (br 0))) (start $spin)", "", &[]), "start"),
        invalid("torn", greeter("hello")[..90].into(), "no WebAssembly"),
        invalid("mute", text("(module)"), "must export"),
        invalid("vast", text("(module (memory 60000))"), "bytes of memory"),
        invalid("huge", vec![0; 9 << 20], "8 MiB"),
    ]
}

impl User {
    /// Writes `NAME.bar`, the unsigned object module `test/NAME`, and returns the file's name.
    pub(crate) fn make_guest(&self, name: &str, code: Vec<u8>) -> String {
        let project =
            format!("[module]\nname = 'test/{name}'\nversion = '1.0.0'\noffers = ['object/1']");
        let (mut draft, bundle) =
            (Draft::new(read_project(&project).unwrap().0), format!("{name}.bar"));
        let [target, entry, file] =
            [Library::SANDBOX, madake_world::sandbox::ENTRY, "module.wasm"].map(String::from);
        draft
            .add_library(Library { target, abi: 1, glibc: None, entry, file }, Content::Bytes(code))
            .unwrap();
        draft.write(&self.path(&bundle), None).unwrap();
        bundle
    }

    /// Runs `madake pack --wasm` on `folder`.
    pub(crate) fn pack_wasm(&self, folder: &Path, options: &[&str]) {
        let mut command =
            self.command(&[&["pack", "--wasm", folder.to_str().unwrap()], options].concat());
        command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("guests"));
        FinishedCommand::of(&mut command).success();
    }
}
