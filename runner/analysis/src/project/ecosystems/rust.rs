//! Cargo packages and workspaces.

use regex::regex;

use super::{Detector, Nested, Offer};
use crate::project::PackageClient;
use crate::project::ecosystem::{Image, Registry, dockerfile};
use crate::project::files::{Folder, file_name, strings};
use crate::project::{Ecosystem, Plan, pairs};

const MANIFEST: &str = "Cargo.toml";
const TOOLCHAIN_FILES: [&str; 2] = ["rust-toolchain.toml", "rust-toolchain"];

pub const RUST: Ecosystem = Ecosystem {
    name: "rust",
    programs: &["cargo"],
    runners: &[
        "cargo test",
        "cargo nextest",
        "cargo miri",
        "cargo hack",
        "cargo llvm-cov",
        "cargo tarpaulin",
    ],
    linters: &["cargo clippy", "cargo fmt", "cargo check", "cargo doc", "rustfmt"],
    extensions: &["rs"],
    environment: Plan::default,
    is_ready: "cargo --version",
    image: Image { base: "rust:1-slim", rank: 1, dockerfile: dockerfile!("rust") },
    registry: Some(Registry {
        probe: "cargo init --vcs none --name probe && cargo add itoa@1 && cargo fetch",
        client: PackageClient::Cargo,
    }),
};

pub struct Rust;

impl Detector for Rust {
    fn ecosystem(&self) -> Option<Ecosystem> {
        Some(RUST)
    }

    fn manifests(&self) -> &'static [&'static str] {
        &[MANIFEST]
    }

    fn nested(&self, outer: Folder, inner: Folder, _pathless: Option<&str>) -> Nested {
        let workspace = &outer.toml(MANIFEST)["workspace"];
        let is_excluded = strings(&workspace["exclude"])
            .any(|dir| inner.path("").starts_with(&outer.path(&format!("{}/", dir.trim_end_matches('/')))));
        let is_member = workspace.is_object() && !is_excluded && inner.toml(MANIFEST)["workspace"].is_null();
        // Such as a crate of macros, which the outer crate's tests exercise.
        let mut paths = regex!(r#"\bpath\s*=\s*["']([^"']+)"#).captures_iter(outer.text(MANIFEST));
        let is_helper = !inner.has_folder("tests") && paths.any(|path| outer.leads_to(&path[1], inner));
        if is_member || is_helper { Nested::Covered } else { Nested::LeftOut }
    }

    fn detect(&self, folder: Folder) -> Option<Offer> {
        if !folder.has(MANIFEST) {
            return None;
        }
        let workspace = &folder.toml(MANIFEST)["workspace"];
        let scope =
            if workspace.is_object() && workspace["default-members"].is_null() { " --workspace" } else { "" };
        let top =
            folder.and_ancestors().find(|at| at.toml(MANIFEST)["workspace"].is_object()).unwrap_or(folder);
        let manifests = top.select(|path| matches!(file_name(path), MANIFEST | "Cargo.lock"));
        let has_dependencies = manifests.iter().any(|path| lists_dependencies(folder.root().text(path)));

        let mut setup = Vec::new();
        if let Some(file) = top.first(&TOOLCHAIN_FILES) {
            // rustup cannot add a toolchain in the sandbox. What set-up removes never reaches a patch.
            let unpin = format!("cargo --version || {{ echo 'using the default toolchain'; rm {file}; }}");
            setup.push(top.required(&unpin, file));
        }
        setup.push(folder.required("cargo fetch", MANIFEST));

        let by_settings =
            |files, command: &str| Some(folder.choose_from(command, &top.path(top.first(files)?)));
        let lint = [
            by_settings(&["rustfmt.toml", ".rustfmt.toml"], "cargo fmt --all -- --check"),
            by_settings(&["clippy.toml", ".clippy.toml"], &format!("cargo clippy{scope}")),
        ];
        let plan = Plan {
            setup,
            load: vec![folder.choose(&format!("cargo test{scope} --no-run"), MANIFEST)],
            ecosystems: vec![RUST],
            registries: has_dependencies.then_some(RUST).into_iter().collect(),
            // Debug information is most of a snapshot's size, and line tables are enough for a backtrace.
            env: pairs(&[("RUSTUP_AUTO_INSTALL", "0"), ("CARGO_PROFILE_DEV_DEBUG", "1")]),
            offline_env: pairs(&[("CARGO_NET_OFFLINE", "true")]),
            manifests,
            ..Plan::default()
        };
        let test = folder.choose(&format!("cargo test{scope}"), MANIFEST);
        Some(Offer { lint: lint.into_iter().flatten().collect(), ..Offer::new(plan, Some(test)) })
    }
}

/// Whether a manifest has a dependency table with anything in it.
fn lists_dependencies(manifest: &str) -> bool {
    regex!(r"(?m)dependencies(\.[^\]]+\]|\][ \t]*(#.*)?(\s*#.*)*\s*[^\s\[#]|\s*=)").is_match(manifest)
}
