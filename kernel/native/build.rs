//! Tells the loader which platform it runs on.

fn main() {
    let target = std::env::var("TARGET").expect("cargo sets TARGET");
    println!("cargo::rustc-env=MADAKE_TARGET={target}");
    println!("cargo::rerun-if-changed=build.rs");
}
