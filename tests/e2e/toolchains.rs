//! The toolchain that a project asks for, from a conda channel on loopback through the real micromamba.

use runner_fakes::model::{Script, edit, submit_fix, write};
use serde_json::json;

use crate::egress::mirror::{CREDENTIAL, Mirror};
use crate::harness::{Ran, World, on_each_backend, skip};

/// Each package is one script that prints its version. No machine has a Ruby 98 or 99 of its own.
const PUBLISH: &str = r##"
import hashlib, io, json, os, tarfile
os.makedirs("mirror/team/forge/noarch")
records = {}
for name, version in [("zlib", "1.3"), ("ruby", "98.1.0"), ("ruby", "99.1.4"), ("frobnicate", "2.5")]:
    index = dict(name=name, version=version, build="0", build_number=0, depends=[], subdir="noarch", noarch="generic")
    files = {"info/index.json": json.dumps(index), "info/files": f"bin/{name}\n", f"bin/{name}": f"#!/bin/sh\necho {name} {version}\n"}
    path = f"mirror/team/forge/noarch/{name}-{version}-0.tar.bz2"
    with tarfile.open(path, "w:bz2") as archive:
        for member, text in files.items():
            about = tarfile.TarInfo(member)
            about.size, about.mode = len(text), 0o755
            archive.addfile(about, io.BytesIO(text.encode()))
    data = open(path, "rb").read()
    records[os.path.basename(path)] = dict(index, size=len(data), sha256=hashlib.sha256(data).hexdigest())
json.dump({"info": {"subdir": "noarch"}, "packages": records}, open("mirror/team/forge/noarch/repodata.json", "w"))
"##;

const RUBY: &str = "GET /team/forge/noarch/ruby-99.1.4-0.tar.bz2";

/// Makes it the operator's channel. `None` where there is no micromamba.
fn channel(world: &mut World) -> Option<Mirror> {
    if world.program("micromamba").arg("--version").output().is_err() {
        skip("it needs micromamba");
        return None;
    }
    assert!(world.program("python3").args(["-c", PUBLISH]).status().unwrap().success());
    let mirror = Mirror::start(world);
    let token = CREDENTIAL.trim_start_matches("Bearer ");
    world.write("home/.condarc", format!("channels:\n  - https://{}/t/{token}/team/forge\n", mirror.host));
    world.env.remove("CONDA_OFFLINE");
    Some(mirror)
}

fn workflow(steps: &[&str]) -> String {
    let steps: String = steps.iter().map(|step| format!("      - {step}\n")).collect();
    format!("on: pull_request\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n{steps}")
}

/// A project with no detector, whose CI passes only on Ruby 99.1.
fn plant(world: &World, more: &[(&str, &str)]) {
    let ci = workflow(&["uses: ruby/setup-ruby@v1", "run: ruby --version | grep 99.1"]);
    world.commit(
        "Start",
        &[&[(".github/workflows/ci.yml", &*ci), (".ruby-version", "99.1.0\n")], more].concat(),
    );
}

fn test(world: &World, repo: &str) -> Ran {
    world.run(&["test", "--repo", repo, "--json"])
}

fn downloads(mirror: &Mirror) -> usize {
    mirror.requests().iter().filter(|request| *request == RUBY).count()
}

#[test]
fn projects_share_a_download_and_none_can_alter_what_another_gets() {
    on_each_backend(|mut world| {
        let Some(mirror) = channel(&mut world) else { return };
        let spoil = "[commands]\nsetup = 'echo \"echo ruby 1.0\" >\"$(command -v ruby)\"'\n";
        plant(&world, &[(".runner.toml", spoil)]);
        assert_eq!(test(&world, "repo").exits(1).json()["toolchains"][0]["version"], "1.0");

        std::fs::rename(world.path("repo"), world.path("spoiler")).unwrap();
        plant(&world, &[]);
        let ran = test(&world, "repo");
        let used = json!([{
            "name": "ruby", "version": "99.1.4", "wanted": "99.1", "source": ".ruby-version",
            "installed": true, "remedy": null,
        }]);
        assert_eq!(ran.verified().json()["toolchains"], used);
        assert_eq!(downloads(&mirror), 1);
    });
}

#[test]
fn set_up_reads_the_channel_alone_and_never_holds_its_token() {
    let mut world = World::new();
    let Some(mirror) = channel(&mut world) else { return };
    world.write("mirror/team/private", "secret\n");
    let setup = format!("curl -s https://{}/team/private; env; grep -r canary ~; true", mirror.host);
    plant(&world, &[(".runner.toml", &format!("[commands]\nsetup = '{setup}'\n"))]);
    let ran = test(&world, "repo");
    assert!(!ran.verified().says("refused").file("events.jsonl").contains("mirror-canary"));
    assert!(
        mirror.requests().iter().all(|request| request.contains(" /team/forge/")),
        "{:?}",
        mirror.requests()
    );
}

#[test]
fn a_set_up_that_is_repeated_downloads_no_toolchain_again() {
    let mut world = World::new();
    let Some(mirror) = channel(&mut world) else { return };
    // With no cache, only the run itself can keep it.
    world.write("home/.cache/runner/locks", "");
    plant(&world, &[(".runner.toml", "[commands]\nsetup = 'cp value ~/value'\n"), ("value", "wrong\n")]);
    world.write("report.md", "The value is wrong\n\nI expected it to be right.\n");
    let _model = world.model(Script::fixing([
        edit("value", "wrong", "right"),
        write("tests/value.sh", "ruby --version | grep 99.1 && grep right ~/value\n"),
        submit_fix("bash tests/value.sh", &["tests/value.sh"]),
    ]));
    let ran = world.fix(&[]);
    assert!(ran.verified().events("setup_finished").iter().any(|setup| setup["repeated"] == true));
    assert_eq!(downloads(&mirror), 1);
}

#[test]
fn what_ci_installs_is_installed_even_where_the_channel_lacks_some_of_it() {
    let mut world = World::new();
    let Some(mirror) = channel(&mut world) else { return };
    let ci = workflow(&["run: sudo apt-get install -y libunheard-dev frobnicate bash", "run: frobnicate"]);
    world.commit("Start", &[(".github/workflows/ci.yml", &ci)]);
    let ran = test(&world, "repo");
    let used = &ran.verified().says("apt-get install libunheard-dev`").json()["toolchains"];
    let versions: Vec<_> =
        used.as_array().unwrap().iter().map(|one| json!([one["name"], one["version"]])).collect();
    assert_eq!(versions, [json!(["libunheard-dev", null]), json!(["frobnicate", "2.5"])]);

    let asked = mirror.requests().len();
    test(&world, "repo").verified();
    assert_eq!(mirror.requests().len(), asked);
}

#[test]
fn a_version_that_cannot_be_had_is_named_with_its_cure() {
    let mut world = World::new();
    let Some(_mirror) = channel(&mut world) else { return };
    let wants = ("pyproject.toml", "[project]\nname = 'p'\nversion = '1'\nrequires-python = '>=3.99'\n");
    let test_file =
        |body| format!("import sys, unittest\nclass T(unittest.TestCase):\n    def test_a(self): {body}\n");
    world.commit("Start", &[wants, ("test_a.py", &test_file("assert sys.version_info >= (3, 99)"))]);
    let ran = test(&world, "repo");
    let result = ran.ends("needs_human", "tests_failed").json();
    let here = result["toolchains"][0]["version"].as_str().unwrap();
    let hint = format!(
        "pyproject.toml asks for python >=3.99, and the sandbox has {here}: your conda channels have none that \
         fits. Run `pyenv install 3.99`"
    );
    assert_eq!(result["hint"], hint);
    ran.says(&format!("hint: {hint}"));

    // A project that works without it is not held up, whatever is wrong with conda.
    world.commit("Relax", &[("test_a.py", &test_file("pass"))]);
    world.set("CONDA_OFFLINE", "true");
    assert!(test(&world, "repo").verified().says("conda is set to be offline").json()["hint"].is_null());
    world.env.remove("CONDA_OFFLINE");
    std::fs::remove_dir_all(world.path("mirror")).unwrap();
    world.run(&["cache", "clear"]).exits(0);
    test(&world, "repo").verified().says("conda failed");
}

#[test]
fn with_no_micromamba_the_hint_names_the_official_image() {
    let Some(mut world) = World::docker() else { return };
    plant(&world, &[]);
    world.env.remove("CONDA_OFFLINE");
    world.set("PATH", "/usr/bin:/bin");
    let hint = test(&world, "repo").exits(1).json()["hint"].to_string();
    assert!(hint.contains("has none: no micromamba") && hint.contains("`--image ruby:99.1`"), "{hint}");
}

/// The test image stands in for the official one, under its name.
#[test]
fn on_docker_the_base_is_the_official_image_of_that_version() {
    let Some(mut world) = World::docker() else { return };
    let dockerfile = format!(
        "FROM {}\nUSER root\nRUN printf '#!/bin/sh\\necho go version go1.2.3\\n' >/usr/local/bin/go && chmod +x /usr/local/bin/go && \
         for name in less make gcc libc6-dev; do printf 'Package: %s\\nStatus: install ok installed\\nVersion: 1\\n\
         Architecture: all\\nMaintainer: none\\nDescription: none\\n\\n' $name >>/var/lib/dpkg/status; done\n",
        world.env.remove("RUNNER_IMAGE").unwrap()
    );
    world.write("image/Dockerfile", dockerfile);
    let build = ["build", "--network=none", "--tag", "golang:1.2", "image"];
    let built = world.program("docker").env("DOCKER_BUILDKIT", "0").args(build).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));

    world.commit("Start", &[("go.mod", "module a\n"), (".go-version", "1.2\n")]);
    world.configure("[commands]\ntest = 'go version | grep go1.2.3'");
    let ran = test(&world, "repo");
    assert_eq!(ran.verified().events("sandbox_started")[0]["isolation"]["image"], "runner-go:golang-1.2");
    assert_eq!(ran.json()["toolchains"][0]["installed"], false);
}
