//! Each mistake gets one clear error, with the right exit code, before any token is spent.

use crate::harness::World;
use crate::sample;

#[test]
fn mistakes_are_named_before_the_model_is_called() {
    let mut world = World::new();
    sample::plant(&world);
    let model = world.model(vec![]);
    world.write("typo.toml", "[budget]\nstepps = 3\n");
    world.write("nan.toml", "[budget]\ndollars = nan\n");
    world.write("empty.md", "\u{feff}\n\n");
    world.write("used/result.json", "mine");
    world.write("plain/file", "");
    world.git(&["init", "-q", "../unborn"]);
    world.write("no-break.toml", "[commands]\ntest = 'make\u{A0}check'");
    world.write("dollars.toml", "[budget]\ndollars = '$5'");
    world.write("negative.toml", "[auto_fix]\ntest = -1");
    let fix_flags = [
        "--config typo.toml",
        "--config nan.toml",
        "--config no-break.toml",
        "--config dollars.toml",
        "--config negative.toml",
        "--config absent.toml",
        "--model anthropic/some-model",
        "--model antropic/some-model",
        "--out used",
        "--prompts plain",
        "--publish",
        "--watch-ci",
        "--nonsense",
        "--backend docker --image any",
    ];
    let others = [
        "fix absent.md --repo repo",
        "fix empty.md --repo repo",
        "fix report.md --repo absent",
        "fix report.md --repo plain",
        "fix report.md --repo unborn",
        "fix --resume absent",
        "gate --repo repo --base absent",
    ];
    let fixes = fix_flags.map(|flags| format!("fix report.md --repo repo {flags}"));
    world.set("DOCKER_HOST", format!("unix://{}", world.path("no-engine.sock").display()));
    let mut screen = String::new();
    for line in fixes.iter().map(String::as_str).chain(others) {
        let ran = world.run(&line.split(' ').chain(["--json"]).collect::<Vec<_>>());
        assert_eq!(ran.json()["outcome"], "error", "{line}");
        screen += &format!("$ runner {line}\n{}\n", world.ending(&ran));
    }
    insta::assert_snapshot!("refusals", screen);
    assert!(model.requests().is_empty());
    assert_eq!(world.read("used/result.json"), "mine");
}

#[test]
fn with_no_key_the_error_says_which_to_set() {
    let world = World::new();
    sample::plant(&world);
    insta::assert_snapshot!("no_key", world.ending(world.fix(&[]).ends("error", "no_key")));
}
