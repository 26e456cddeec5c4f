//! `runner doctor`.

use runner_fakes::github::{FakeGitHub, LOGIN};
use runner_fakes::model::{KEY, Request, say};
use serde_json::Value;

use crate::harness::{Ran, World, on_each_backend};

/// So that the machine's own engine is not asked.
fn without_engine(mut world: World) -> World {
    if world.backend() == "native" {
        world.set("DOCKER_HOST", format!("unix://{}", world.path("absent.sock").display()));
    }
    world
}

fn check(ran: &Ran, name: &str) -> Value {
    let report = ran.json();
    let checks = report["checks"].as_array().unwrap();
    assert!(checks.iter().all(|check| (check["status"] == "ok") == check["fix"].is_null()), "{report:#}");
    checks
        .iter()
        .find(|check| check["name"] == name)
        .unwrap_or_else(|| panic!("no {name}: {report:#}"))
        .clone()
}

#[test]
fn a_sound_machine_passes_with_its_model_and_token_tried() {
    on_each_backend(|world| {
        let mut world = without_engine(world);
        let (model, github) = (world.model(|_: &Request| say("OK")), FakeGitHub::start());
        world.env.extend(github.env());
        world.run(&["doctor", "--offline"]).exits(0);
        assert_eq!(model.requests().len(), 0);

        let ran = world.run(&["doctor", "--json"]);
        for name in ["git", "settings", "sandbox", "model", "github", world.backend()] {
            assert_eq!(check(ran.exits(0), name)["status"], "ok", "{}", ran.stdout);
        }
        assert_eq!(model.requests().len(), 1);
        assert!(ran.stdout.contains(LOGIN) && !ran.stdout.contains(KEY));
    });
}

#[test]
fn what_only_some_commands_need_is_a_warning() {
    let ran = without_engine(World::new()).run(&["doctor", "--json", "--offline"]);
    for name in ["docker", "model", "github"] {
        assert_eq!(check(ran.exits(0), name)["status"], "warning", "{}", ran.stdout);
    }
}

#[test]
fn each_failure_comes_with_its_fix() {
    let fails = |name: &str, fix: &str, flags: &[&str], spoil: fn(&mut World)| {
        let mut world = without_engine(World::new());
        spoil(&mut world);
        let found = check(world.run(&[&["doctor", "--json", "--offline"], flags].concat()).exits(1), name);
        assert!(found["status"] == "failed" && found["fix"].as_str().unwrap().contains(fix), "{found:#}");
        found
    };
    fails("docker", "start the engine", &["--backend", "docker"], |_| {});
    fails("model", "ANTHROPIC_API_KEY", &["--model", "anthropic/any"], |_| {});
    fails("git", "install git", &[], |world| world.set("PATH", "/nonexistent"));
    let settings = fails("settings", "correct the file", &[], |world| world.configure("modle = 'a/b'"));
    assert!(
        settings["detail"]
            .as_str()
            .unwrap()
            .contains("line 1: unknown field `modle`, expected one of `model`")
    );
    fails("storage", "XDG_CACHE_HOME", &[], |world| drop(world.write("home/.cache", "a file")));
    fails("sandbox", "shell_init", &[], |world| world.configure("sandbox.shell_init = 'exit 3'"));
}

#[test]
fn a_runtime_that_the_engine_lacks_is_named() {
    let Some(world) = World::docker() else { return };
    world.configure("sandbox.runtime = 'absent'");
    let found = check(world.run(&["doctor", "--json", "--offline"]).exits(1), "docker");
    assert_eq!(found["detail"], "the engine has no runtime named absent");
}

#[test]
fn the_runtime_is_the_one_that_starts_the_container() {
    let Some(world) = World::docker() else { return };
    world.commit("Start", &[("README", "")]);
    for (runtime, code) in [("runc", 0), ("absent", 125)] {
        world.configure(&format!("sandbox.runtime = '{runtime}'"));
        world.run(&["exec", "--repo", "repo", "--", "true"]).exits(code);
    }
}
