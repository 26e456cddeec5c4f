//! Cargo packages and workspaces.

use regex::regex;

use super::{Detector, Nested, Offer, Standing};
use crate::project::PackageClient;
use crate::project::ecosystem::{Image, Registry, dockerfile};
use crate::project::files::{Folder, file_name, strings};
use crate::project::sources::Sources;
use crate::project::{Chosen, Ecosystem, Plan, bash, pairs};

const MANIFEST: &str = "Cargo.toml";
const TOOLCHAIN_FILES: [&str; 2] = ["rust-toolchain.toml", "rust-toolchain"];

pub const RUST: Ecosystem = Ecosystem {
    name: "rust",
    programs: &["cargo"],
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

    fn detect(&self, folder: Folder, sources: &Sources) -> Option<Offer> {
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
            setup.push(top.choose(&unpin, file));
        }
        setup.push(folder.choose("cargo fetch", MANIFEST));

        let rustfmt = sources.evidence("cargo", Some("fmt")).or_else(|| sources.evidence("rustfmt", None));
        let rustfmt =
            rustfmt.or_else(|| top.first(&["rustfmt.toml", ".rustfmt.toml"]).map(|file| top.path(file)));
        let with_rustfmt = |command| rustfmt.as_ref().map(|source| folder.choose_from(command, source));
        let lint = [with_rustfmt("cargo fmt --all -- --check"), clippy(folder, sources, scope)];
        let plan = Plan {
            setup: Chosen::in_turn(setup),
            load: Some(folder.choose(&format!("cargo test{scope} --no-run"), MANIFEST)),
            test: Some(folder.choose(&format!("cargo test{scope} --no-fail-fast"), MANIFEST)),
            lint: Chosen::each(lint.into_iter().flatten().collect()),
            format: with_rustfmt("cargo fmt --all"),
            ecosystems: vec![RUST],
            registries: has_dependencies.then_some(RUST).into_iter().collect(),
            // Debug information is most of a snapshot's size, and line tables are enough for a backtrace.
            env: pairs(&[("RUSTUP_AUTO_INSTALL", "0"), ("CARGO_PROFILE_DEV_DEBUG", "1")]),
            offline_env: pairs(&[("CARGO_NET_OFFLINE", "true")]),
            manifests,
            ..Plan::default()
        };
        Some(Offer { plan, standing: Standing::Declared })
    }
}

/// Whether a manifest has a dependency table with anything in it.
fn lists_dependencies(manifest: &str) -> bool {
    regex!(r"(?m)dependencies(\.[^\]]+\]|\][ \t]*(#.*)?(\s*#.*)*\s*[^\s\[#]|\s*=)").is_match(manifest)
}

/// With the project's own lint levels, and the default features: others may need system libraries.
fn clippy(folder: Folder, sources: &Sources, scope: &str) -> Option<Chosen> {
    let source = sources.evidence("cargo", Some("clippy"))?;
    let mut command = format!("cargo clippy{scope} --keep-going --message-format=short");
    if let Some((_, args)) = sources.uses("cargo", Some("clippy")).next() {
        let (own, levels) = args.split_at(args.iter().position(|word| word == "--").unwrap_or(args.len()));
        let targets = own.iter().filter(|word| matches!(word.as_str(), "--all-targets" | "--tests"));
        let levels = levels.iter().take_while(|word| !word.contains(['$', '{']));
        command.extend(targets.chain(levels).map(|word| format!(" {}", bash::quote(word))));
    }
    Some(folder.choose_from(&command, &source))
}
