//! C and C++ with CMake or autotools. A plain Makefile is a scripted project.

use regex::regex;

use super::{Detector, Offer, Standing, scripted};
use crate::project::ecosystem::{Image, dockerfile};
use crate::project::files::{Folder, file_name};
use crate::project::{Ecosystem, HOME, Plan, bash};

const CMAKE: &str = "CMakeLists.txt";

/// Manifests of ecosystems that build their C code by themselves.
const HOSTS: [&str; 6] = ["pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml", "package.json"];

pub const C: Ecosystem = Ecosystem {
    name: "c",
    programs: &["cc"],
    runners: &["ctest"],
    linters: &["clang-format", "clang-tidy", "cppcheck", "cpplint"],
    extensions: &[],
    environment: Plan::default,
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

    fn detect(&self, folder: Folder) -> Option<Offer> {
        let mut offer = match cmake(folder) {
            Some(offer) if offer.has_tests() || scripted::test_task(folder).is_none() => offer,
            _ => autotools(folder)?,
        };
        offer.plan.ecosystems = vec![C];
        let standing = if folder.first(&HOSTS).is_some() { Standing::Guess } else { Standing::Evident };
        Some(Offer { standing, ..offer })
    }
}

fn cmake(folder: Folder) -> Option<Offer> {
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
    let setup = vec![folder.required(&configure, CMAKE)];
    let plan = Plan { setup, load: vec![build.clone()], manifests: lists, ..Plan::default() };
    let test =
        has_tests.then(|| folder.choose(&format!("ctest --test-dir {out} --output-on-failure"), CMAKE));
    Some(Offer { build: Some(build), ..Offer::new(plan, test) })
}

fn autotools(folder: Folder) -> Option<Offer> {
    let source = folder.first(&["configure.ac"]).filter(|_| folder.has("Makefile.am"))?;
    let configure =
        if folder.has("configure") { "sh ./configure" } else { "autoreconf --install && ./configure" };
    let manifests = folder.select(|path| matches!(file_name(path), "configure.ac" | "Makefile.am"));
    let plan = Plan { setup: vec![folder.required(configure, source)], manifests, ..Plan::default() };
    let build = Some(folder.choose("make -j\"$(nproc)\"", "Makefile.am"));
    Some(Offer { build, ..Offer::new(plan, Some(folder.choose("make -k check", "Makefile.am"))) })
}
