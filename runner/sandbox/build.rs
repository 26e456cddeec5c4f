//! Builds the guest as a static Linux program, for the library to embed.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=RUNNER_GUEST");
    let guest = env::var_os("RUNNER_GUEST").map_or_else(build, PathBuf::from);
    println!("cargo::rustc-env=RUNNER_GUEST_PATH={}", guest.display());
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn build() -> PathBuf {
    for input in ["../guest/src", "../guest/Cargo.toml", "../../Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    // A Linux host needs no second toolchain. Any other needs `rustup target add` of this target.
    let (target, flags) = match variable("CARGO_CFG_TARGET_OS").as_str() {
        "linux" => (variable("TARGET"), "-Ctarget-feature=+crt-static"),
        _ => (format!("{}-unknown-linux-musl", variable("CARGO_CFG_TARGET_ARCH")), "-Clinker=rust-lld"),
    };
    // Beside the profiles' folders, so that check, test and release builds share one guest.
    let out = PathBuf::from(variable("OUT_DIR"));
    let beside_profiles =
        out.ancestors().find(|folder| folder.ends_with("build")).and_then(|build| build.ancestors().nth(2));
    let target_dir = beside_profiles.unwrap_or(Path::new(&out)).join("embedded");

    let status = Command::new(variable("CARGO"))
        .args(["build", "--quiet", "--package", "runner-guest", "--bin", "runner-guest"])
        .args(["--profile", "guest", "--target", &target, "--target-dir"])
        .arg(&target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        // The outer build holds the lock on its own folder.
        .env("CARGO_BUILD_BUILD_DIR", &target_dir)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("RUSTC_BOOTSTRAP")
        .status()
        .expect("cargo can be run");
    assert!(status.success(), "the guest did not build for {target}; RUNNER_GUEST can name a prebuilt one");
    target_dir.join(target).join("guest/runner-guest")
}
