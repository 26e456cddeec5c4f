//! The layers, `runner init`, and the effect of each key that no other module sets.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use runner_fakes::model::*;

use crate::harness::{Ran, World, skip};
use crate::sample;

fn configured(toml: &str) -> World {
    let world = World::new();
    sample::plant(&world);
    world.configure(toml);
    world
}

fn exec(world: &World, flags: &[&str], script: &str) -> Ran {
    world.run(&[&["exec", "--repo", "repo"], flags, &["--", "bash", "-c", script]].concat())
}

#[test]
fn the_model_comes_from_the_highest_layer_that_names_one() {
    let mut world = configured("model = 'compatible/users'");
    let model = world.model(Script::new().always("submit_triage", submit_triage("feature")));
    world.write("named.toml", "model = 'compatible/named'");
    let asked = |world: &World, flags: &[&str]| {
        world.fix(flags).ends("no_change", "feature");
        model.requests().pop().unwrap().body["model"].clone()
    };
    world.env.remove("RUNNER_MODEL");
    assert_eq!(asked(&world, &[]), "users");
    assert_eq!(asked(&world, &["--config", "named.toml"]), "named");
    world.set("RUNNER_MODEL", "compatible/variable");
    assert_eq!(asked(&world, &["--config", "named.toml"]), "variable");
    assert_eq!(asked(&world, &["--model", "compatible/flag"]), "flag");
}

#[test]
fn each_role_may_have_its_own_model_and_fix_follows_implement() {
    let roles = "[models]\ntriage = 'compatible/t'\nimplement = 'compatible/i'\nreview = 'compatible/r'\n";
    for (more, fixer) in [("", "i"), ("fix = 'compatible/f'", "f")] {
        let mut world = configured(&format!("{roles}{more}"));
        let objection = submit_review([finding("blocker", "calc.sh", "say why", true)]);
        let round = [shell("echo '# why' >> calc.sh"), submit_round()];
        let model = world.model(sample::clean_fix().on("submit_review", [objection]).on("submit_fix", round));
        world.fix(&[]).verified();
        let mut asked: Vec<_> =
            model.requests().iter().map(|request| request.body["model"].clone()).collect();
        asked.dedup();
        assert_eq!(asked, ["t", "i", "r", fixer, "r"]);
    }
}

#[test]
fn the_set_up_role_has_its_own_model_and_its_share_of_the_steps() {
    let mut world = World::new();
    world.commit("First", &[("tests/odd", "")]);
    world.configure("models.setup = 'compatible/installer'\nbudget.setup_steps = 2");
    let model = world.model(|request: &Request| shell(&format!("echo {}", request.step())));
    world.run(&["test", "--repo", "repo", "--json"]).ends("needs_human", "no_test_command");
    let asked: Vec<_> = model.requests().iter().map(|request| request.body["model"].clone()).collect();
    assert_eq!(asked, ["installer"; 2]);
}

#[test]
fn the_token_budget_bounds_a_model_with_no_price() {
    let mut world = configured("budget.tokens = 1500");
    let _model = world.model(|request: &Request| shell(&format!("echo {}", request.step())).tokens(1000, 0));
    assert_eq!(world.fix(&[]).ends("needs_human", "budget_tokens").json()["model_calls"], 2);
}

#[test]
fn effort_and_streaming_reach_the_request() {
    for (toml, effort, streamed) in
        [("", None, true), ("[provider]\neffort = 'low'\nstream = false", Some("low"), false)]
    {
        let mut world = configured(toml);
        let model = world.model(vec![submit_triage("feature")]);
        world.fix(&[]).ends("no_change", "feature");
        let request = &model.requests()[0];
        assert_eq!((request.body["reasoning_effort"].as_str(), request.streamed), (effort, streamed));
    }
}

#[test]
fn the_wait_for_a_busy_or_silent_server_is_bounded() {
    let mut world = configured("provider.max_wait_seconds = 1");
    let busy = world.model(vec![error(Error::RetryAfter(2)), submit_triage("feature")]);
    world.fix(&[]).ends("error", "model_rate_limited");
    assert_eq!(busy.requests().len(), 1);

    world.configure("[provider]\nsilence_seconds = 1\nretries = 0");
    let _silent = world.model(vec![submit_triage("feature").after(Duration::from_secs(20))]);
    world.fix(&[]).exits(3).says("silence_seconds");
}

#[test]
fn the_operators_lint_and_format_commands_and_lint_rounds_hold() {
    let lint = "[auto_fix]\nlint = 1\n[commands]\nlint = '! grep -Hn HACK calc.sh'\n";
    let flawed = || Script::fixing(sample::fix_and([shell("echo '# HACK' >> calc.sh")]));
    let mut world = configured(&format!("{lint}format = 'sed -i s/HACK/Note/ calc.sh'"));
    let _model = world.model(flawed());
    assert!(world.fix(&[]).verified().file("fix.patch").contains("+# Note"));

    world.configure(&format!("{lint}format = ''"));
    let _model = world.model(flawed().on("submit_fix", [edit("calc.sh", "HACK", "HACK!"), submit_round()]));
    let ran = world.fix(&[]);
    assert_eq!(ran.ends("needs_human", "lint_failed").json()["fix_rounds"]["lint"], 1);
}

#[test]
fn the_build_command_runs_before_the_tests() {
    let world = configured("[commands]\nbuild = 'echo ok 1 > built'\ntest = 'cat built && echo 1..1'");
    assert_eq!(world.run(&["test", "--repo", "repo", "--json"]).verified().json()["tests"]["passed"], 1);
}

#[test]
fn tables_merge_key_by_key_and_shape_the_sandbox() {
    let world = configured(
        "[sandbox]\nworkdir = '/testbed'\nshell_init = 'D=init'\nenv = { A = 'a', B = 'b', C = 'c' }",
    );
    world.write("named.toml", "sandbox.env = { B = 'file', C = 'file' }");
    let ran = exec(&world, &["--config", "named.toml", "--env", "C=flag"], "echo $PWD $A $B $C");
    assert_eq!(ran.exits(0).stdout, "/testbed a file flag\n");
    world.configure("sandbox.shell_init = 'export D=init'");
    assert_eq!(exec(&world, &[], "echo $PWD $D").exits(0).stdout, "/work init\n");
}

#[test]
fn a_list_replaces_the_one_below_it() {
    let service = |name| {
        format!(
            "[[services]]\ncommand = 'touch /tmp/up-{name}; sleep 600'\nready = 'test -e /tmp/up-{name}'\n"
        )
    };
    let test = "commands.test = 'echo 1..1; echo not ok 1 - /tmp/up-*; false'\n";
    let world = configured(&format!("{test}{}", service("users")));
    world.write("named.toml", service("named"));
    for (flags, up) in [(&[][..], "users"), (&["--config", "named.toml"], "named")] {
        let ran = world.run(&[&["test", "--repo", "repo", "--json"], flags].concat());
        assert!(ran.file("events.jsonl").contains(&format!("not ok 1 - /tmp/up-{up}\\n")), "{}", ran.stderr);
    }
}

#[test]
fn the_backend_and_the_image_may_come_from_the_file() {
    let Some(mut world) = World::docker() else { return };
    sample::plant(&world);
    let image = world.env.remove("RUNNER_IMAGE").unwrap();
    world.env.remove("RUNNER_BACKEND");
    for (backend, image) in [("docker", format!("image = '{image}'")), ("native", String::new())] {
        world.configure(&format!("[sandbox]\nbackend = '{backend}'\n{image}"));
        let ran = world.run(&["test", "--repo", "repo", "--json"]);
        let isolation = ran.verified().events("sandbox_started")[0]["isolation"].clone();
        assert_eq!(isolation["backend"], backend, "{isolation}");
    }
    world.configure("sandbox.backend = 'docker'");
    world.set("DOCKER_HOST", format!("unix://{}", world.path("no-engine.sock").display()));
    exec(&world, &[], "true").exits(125).says("does not answer");
}

#[test]
fn commits_carry_the_configured_author_trailers_and_signature() {
    let mut world = configured("");
    let key = world.path("home/key").display().to_string();
    if world.program("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", &key]).status().is_err() {
        return skip("it needs ssh-keygen");
    }
    for (name, value) in [("gpg.format", "ssh"), ("user.signingkey", &key)] {
        world.git(&["config", "--global", name, value]);
    }
    let mut commit = |toml: &str| {
        world.configure(toml);
        let _model = world.model(sample::clean_fix());
        let bundle = world.fix(&[]).verified().run_dir().join("commits.bundle");
        world.git(&["fetch", "-q", bundle.to_str().unwrap(), "runner"]);
        world.git(&["cat-file", "commit", "FETCH_HEAD"])
    };
    let plain = commit("");
    assert!(plain.contains("author Test Operator <operator@example.invalid>"), "{plain}");
    assert!(!plain.contains("gpgsig") && !plain.contains("-by:"), "{plain}");
    let own = commit(
        "[commits]\nname = 'Robot'\nemail = 'robot@example.com'\ntrailers = ['Made-by: it']\nsign = true",
    );
    assert!(own.contains("author Robot <robot@example.com>") && own.ends_with("\n\nMade-by: it"), "{own}");
    assert!(own.contains("gpgsig -----BEGIN SSH SIGNATURE"), "{own}");
}

#[test]
fn init_writes_a_file_that_sets_nothing_and_never_overwrites_one() {
    let world = World::new();
    let file = "home/.config/runner/config.toml";
    world.run(&["init"]).exits(0);
    assert!(world.read(file).contains("#steps = 150"));
    assert!(world.read(file).parse::<toml::Table>().unwrap().is_empty());

    world.configure("budget.steps = 7");
    assert!(world.run(&["init"]).exits(0).stdout.contains("left as it is"));
    assert!(world.run(&["init", "--key"]).exits(0).stdout.contains("[attestation]"));
    let key = world.read("home/.config/runner/signing.pem");
    world.run(&["init", "--key"]).exits(2);
    assert_eq!(
        (world.read(file), world.read("home/.config/runner/signing.pem")),
        ("budget.steps = 7".into(), key)
    );
}

#[test]
fn the_key_that_init_makes_signs_runs_and_may_be_named_from_its_file() {
    let world = World::new();
    sample::plant(&world);
    let is_signed = || {
        let dir = world.run(&["test", "--repo", "repo", "--json"]).exits(0).run_dir();
        world.run(&["verify", dir.to_str().unwrap(), "--key", "home/.config/runner/signing.pem.pub"]).code
            == 0
    };
    world.run(&["init", "--key"]).exits(0);
    let mode = world.path("home/.config/runner/signing.pem").metadata().unwrap().permissions().mode();
    assert!(mode & 0o077 == 0 && is_signed());
    for (toml, signed) in [
        ("", false),
        ("attestation.key = 'signing.pem'", true),
        ("attestation.key = '~/.config/runner/signing.pem'", true),
    ] {
        world.configure(toml);
        assert_eq!(is_signed(), signed, "{toml}");
    }
}
