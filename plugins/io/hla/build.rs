//! Compiles the shim against the RTI that `RTI_HOME` names. Without one, the module has no shim.

use std::path::{Path, PathBuf};
use std::{env, process::ExitCode};

/// Where RTIs keep the headers of IEEE 1516e, below their home.
const HEADER_FOLDERS: [&str; 5] = [
    "include/rti1516e",
    "include/ieee1516e",
    "include/HLA1516E",
    "api/cpp/HLA_1516-2010",
    "include",
];
const DEFAULT_LIBRARIES: &str = "rti1516e,fedtime1516e";

fn main() -> ExitCode {
    println!("cargo::rustc-check-cfg=cfg(has_rti)");
    println!("cargo::rerun-if-changed=shim.cpp");
    let Some(home) = variable("RTI_HOME") else {
        if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
            println!("cargo::warning=RTI_HOME is not set, so this module will join no federation");
        }
        return ExitCode::SUCCESS;
    };
    match build_shim(Path::new(&home)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(why) => {
            println!("cargo::error={why}");
            ExitCode::FAILURE
        }
    }
}

fn variable(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn build_shim(home: &Path) -> Result<(), String> {
    // Earlier versions of the standard have no encoding helpers.
    let mut candidates = HEADER_FOLDERS.into_iter().map(|folder| home.join(folder));
    let found = || candidates.find(|folder| folder.join("RTI/encoding").is_dir());
    let headers = variable("RTI_INCLUDE_DIR").map(PathBuf::from).or_else(found).ok_or(format!(
        "{} has no headers of IEEE 1516e; give RTI_HOME as an absolute path, or set RTI_INCLUDE_DIR to the folder that holds RTI/RTI1516.h",
        home.display()
    ))?;
    // The standard's headers use `std::auto_ptr` and exception specifications, which C++17 has dropped.
    cc::Build::new()
        .cpp(true)
        .std("c++14")
        .warnings(false)
        .flag_if_supported("-w")
        .include(headers)
        .file("shim.cpp")
        .compile("shim");

    let folder = variable("RTI_LIB_DIR").map_or(home.join("lib"), PathBuf::from);
    println!("cargo::rustc-link-search=native={}", folder.display());
    let system = env::var("CARGO_CFG_TARGET_OS").unwrap_or_default();
    if system != "windows" {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", folder.display());
    }
    for library in variable("RTI_LIBS").as_deref().unwrap_or(DEFAULT_LIBRARIES).split(',') {
        if system == "linux" {
            // The RTI calls the logical time library without linking it, so it must be kept although we do not.
            println!(
                "cargo::rustc-link-arg=-Wl,--push-state,--no-as-needed,-l{library},--pop-state"
            );
        } else {
            println!("cargo::rustc-link-lib={library}");
        }
    }
    println!("cargo::rustc-cfg=has_rti");
    Ok(())
}
