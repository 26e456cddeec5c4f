//! The effect of each policy key on the real binary. The keys of a network rule are in `egress`.

use std::path::Path;

use runner_fakes::model::{Script, write};
use runner_policy::Policy;
use walkdir::WalkDir;

use crate::egress::exec;
use crate::harness::{Ran, World, on_each_backend};
use crate::sample;

#[test]
fn each_limit_stops_a_command_that_the_default_lets_through() {
    on_each_backend(|world| {
        for (key, value, script) in [
            ("memory", "'48M'", "python3 -c 'import time; held = b\"x\" * (160 << 20); time.sleep(1)'"),
            (
                "processes",
                "24",
                "python3 -c 'import subprocess as s; [p.wait() for p in [s.Popen([\"sleep\", \"1\"]) for _ in range(48)]]'",
            ),
            ("seconds", "1", "sleep 2"),
            // Long enough for the routine count, since another test's deletions can hide the fall in free space.
            ("disk", "'4M'", "for n in {1..12}; do head -c 1M /dev/zero > /tmp/$n; done; sleep 12"),
        ] {
            exec(&world, "", &[], script).exits(0);
            let limited = exec(&world, &format!("limits.{key} = {value}"), &[], script);
            assert_ne!(limited.says(&format!("limits.{key}")).code, 0, "{key}");
        }
    });
}

#[test]
fn cpus_bounds_what_a_command_can_use() {
    // Either the command sees one CPU, or two busy processes get about a fifth of one. A whole CPU would
    // prove nothing, since a busy machine gives no more than that with no limit at all.
    let script = "TIMEFORMAT=%P; nproc; spin() { timeout 1 bash -c 'while :; do :; done' || :; }
        { time { spin & spin; wait; }; } 2>&1";
    on_each_backend(|world| {
        let ran = exec(&world, "limits.cpus = 0.2", &[], script);
        let figures: Vec<f64> = ran.exits(0).stdout.lines().map(|line| line.parse().unwrap()).collect();
        assert!(figures[0] == 1.0 || figures[1] < 30.0, "{figures:?}");
    });
}

#[test]
fn output_bounds_what_a_run_keeps() {
    let keeps_the_middle = |policy: &str| {
        let world = World::new();
        world.configure("[commands]\nsetup = 'seq 400'\ntest = 'echo ok 1 - a; echo 1..1'");
        world.commit("Start", &[("README", "")]);
        world.write("policy.toml", policy);
        let ran = world.run(&["test", "--repo", "repo", "--json", "--policy", "policy.toml"]);
        ran.file("events.jsonl").contains("\\n200\\n")
    };
    assert!(keeps_the_middle("") && !keeps_the_middle("limits.output = 256"));
}

#[test]
fn a_layer_of_the_minimum_is_obtained_or_nothing_runs() {
    on_each_backend(|world| {
        let doctor = world.run(&["doctor", "--json", "--offline"]).json();
        for layer in ["landlock", "cgroups"] {
            let ran = exec(&world, &format!("isolation.minimum = ['{layer}']"), &[], "echo ran");
            let mut checks = doctor["checks"].as_array().unwrap().iter();
            match checks.any(|check| check["name"] == layer && check["status"] == "ok") {
                true => assert_eq!(ran.exits(0).stdout, "ran\n"),
                false => assert_eq!(ran.exits(125).says(layer).stdout, ""),
            }
        }
    });
}

#[test]
fn syscalls_move_between_allowed_and_denied() {
    let world = World::new();
    let entry = |list: &str, name: &str| format!("syscalls.{list} = [{{ name = '{name}', reason = 'r' }}]");
    exec(&world, "", &[], "flock README true").exits(0);
    assert_ne!(
        exec(&world, &entry("deny", "flock"), &[], "flock README true").says("system call flock").code,
        0
    );

    let script = "python3 -c 'import os; os.chroot(\"/absent\")'";
    exec(&world, "", &[], script).says("PermissionError").says("system call chroot");
    exec(&world, &entry("allow", "chroot"), &[], script).says("FileNotFoundError");
}

fn fix_under(policy: &str, script: Script) -> (World, Ran) {
    let mut world = World::new();
    sample::plant(&world);
    let _model = world.model(script);
    world.write("policy.toml", policy);
    world.configure("auto_fix.review = 0");
    let ran = world.fix(&["--policy", "policy.toml", "--audit"]);
    (world, ran)
}

#[test]
fn a_patch_past_its_limits_or_on_a_protected_path_is_not_verified() {
    for (policy, named) in [
        ("patch.max_files = 1", "max_files = 2 # doubled"),
        ("patch.max_bytes = 40", "max_bytes = \"80B\" # doubled"),
        ("patch.protected = [{ path = 'calc.*', reason = 'it is generated' }]", "it is generated"),
    ] {
        // A patch that is too large goes back to the model once.
        let again = policy.starts_with("patch.max").then(sample::hand_in);
        let (_world, ran) = fix_under(policy, Script::fixing(sample::fix_and(again)));
        assert_eq!(ran.exits(1).says(named).json()["outcome"], "needs_human", "{policy}");
    }
}

#[test]
fn a_default_protected_path_can_be_lifted() {
    let script = || Script::fixing(sample::fix_and([write("CODEOWNERS", "* @example\n")]));
    let (_world, refused) = fix_under("", script());
    refused.exits(1).says("unprotected = [\"CODEOWNERS\"]");
    let addition = refused.file("policy-addition.toml");
    fix_under(&addition, script()).1.verified();
}

#[test]
fn only_allowed_models_and_prompts_pass() {
    fix_under("models.allowed = ['anthropic/*']", sample::clean_fix()).1.ends("error", "model_not_allowed");

    let (world, ran) = fix_under("models.allowed = ['compatible/*']", sample::clean_fix());
    let (run, started) = (ran.verified().run_dir(), ran.events("run_started").remove(0));
    let verify = |digests: &[&str]| {
        world.write("policy.toml", format!("models.prompts = {digests:?}"));
        world.run(&["verify", run.to_str().unwrap(), "--repo", "repo", "--policy", "policy.toml"])
    };
    let used: Vec<_> =
        started["prompts"].as_object().unwrap().values().flat_map(|digest| digest.as_str()).collect();
    verify(&used).exits(0);
    verify(&["00"]).exits(1);
}

#[test]
fn the_manual_names_every_key_and_its_example_loads() {
    let manual = include_str!("../../docs/policy.md");
    let example = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(Policy::overlaid(example, "the manual").unwrap().network.allow.len(), 1);
    let default: toml::Table = Policy::default().to_toml().parse().unwrap();
    for (table, keys) in &default {
        // A file cannot change these two.
        for key in keys.as_table().unwrap().keys().filter(|key| !["only", "absent"].contains(&key.as_str())) {
            assert!(manual.contains(&format!("`{table}.{key}`")), "{table}.{key}");
        }
    }
}

#[test]
fn every_test_that_the_security_page_names_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let files = ["policy", "runner", "tests"].into_iter().flat_map(|folder| WalkDir::new(root.join(folder)));
    let sources: String =
        files.flatten().filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect();
    let quoted = include_str!("../../SECURITY.md").split('`').skip(1).step_by(2);
    let names: Vec<_> = quoted.filter(|word| word.matches('_').count() >= 3 && !word.contains(' ')).collect();
    assert!(names.len() >= 11);
    for name in names {
        assert!(sources.contains(&format!("fn {name}()")), "{name}");
    }
}
