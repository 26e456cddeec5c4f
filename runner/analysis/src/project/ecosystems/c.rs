//! C and C++ with CMake or autotools. A plain Makefile is a scripted project.

use regex::regex;

use super::{Detector, Offer, Standing};
use crate::project::ecosystem::{Image, dockerfile};
use crate::project::files::{Folder, file_name};
use crate::project::sources::Sources;
use crate::project::{Ecosystem, HOME, Plan, bash};

const CMAKE: &str = "CMakeLists.txt";

/// Manifests of ecosystems that build their C code by themselves.
const HOSTS: [&str; 6] = ["pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml", "package.json"];

pub const C: Ecosystem = Ecosystem {
    name: "c",
    programs: &["cc"],
    is_ready: "cc --version",
    image: Image { base: "debian:stable-slim", rank: 7, dockerfile: dockerfile!("c") },
    registry: None,
};

pub struct CAndCpp;

impl Detector for CAndCpp {
    fn ecosystem(&self) -> Option<Ecosystem> {
        Some(C)
    }

    fn manifests(&self) -> &'static [&'static str] {
        &[CMAKE, "configure.ac"]
    }

    fn detect(&self, folder: Folder, sources: &Sources) -> Option<Offer> {
        let has_test_task = sources.tasks.as_ref().is_some_and(|tasks| tasks.test_command().is_some());
        let mut plan = match cmake(folder) {
            Some(plan) if plan.test.is_some() || !has_test_task => plan,
            _ => autotools(folder)?,
        };
        plan.ecosystems = vec![C];
        let standing = if folder.first(&HOSTS).is_some() { Standing::Guess } else { Standing::Evident };
        Some(Offer { plan, standing })
    }
}

fn cmake(folder: Folder) -> Option<Plan> {
    if !folder.has(CMAKE) {
        return None;
    }
    let lists = folder.select(|path| file_name(path) == CMAKE);
    let declares_tests =
        regex!(r"(?i)\b(enable_testing|add_test|\w+_discover_tests)\s*\(|include\s*\(\s*CTest");
    let has_tests = lists.iter().any(|path| declares_tests.is_match(folder.root().text(path)));
    let options = regex!(r"(?i)option\s*\(\s*(\w+)").captures_iter(folder.text(CMAKE));
    let switch = regex!(r"(?i)^(\w+_)?((BUILD|ENABLE|WITH)_(\w+_)?)?(UNIT_?)?TEST(S|ING)?$");
    let costly =
        regex!(r"(?i)DISABLE|SKIP|(^|_)NO_|FUZZ|CUDA|GPU|PERF|BENCH|INTEGRATION|NETWORK|SYSTEM|EXTRA");
    let switches = options
        .map(|option| option[1].to_owned())
        .filter(|name| switch.is_match(name) && !costly.is_match(name));
    let switches: String = switches.map(|name| format!(" -D{name}=ON")).collect();

    // Outside the tree, so that no ignore rule is needed.
    let out = bash::quote(format!("{HOME}/build/{}", folder.dir.replace('/', "-")).trim_end_matches('/'));
    let build = folder.choose(&format!("cmake --build {out} --parallel \"$(nproc)\""), CMAKE);
    let configure =
        format!("cmake -S . -B {out} -DCMAKE_POLICY_VERSION_MINIMUM=3.5 --no-warn-unused-cli{switches}");
    Some(Plan {
        setup: Some(folder.choose(&configure, CMAKE)),
        load: Some(build.clone()),
        build: Some(build),
        test: has_tests.then(|| folder.choose(&format!("ctest --test-dir {out} --output-on-failure"), CMAKE)),
        manifests: lists,
        ..Plan::default()
    })
}

fn autotools(folder: Folder) -> Option<Plan> {
    let source = folder.first(&["configure.ac"]).filter(|_| folder.has("Makefile.am"))?;
    let configure =
        if folder.has("configure") { "sh ./configure" } else { "autoreconf --install && ./configure" };
    Some(Plan {
        setup: Some(folder.choose(configure, source)),
        build: Some(folder.choose("make -j\"$(nproc)\"", "Makefile.am")),
        test: Some(folder.choose("make -k check", "Makefile.am")),
        manifests: folder.select(|path| matches!(file_name(path), "configure.ac" | "Makefile.am")),
        ..Plan::default()
    })
}
