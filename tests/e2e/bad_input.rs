//! Each mistake gets one clear error, with a hint and the right exit code, before any token is spent.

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
    let fix = |more: &[&'static str]| [&["fix", "report.md", "--repo", "repo"], more].concat();
    let table = [
        (fix(&["--config", "typo.toml"]), 2, &["typo.toml", "line 2", "`steps`"][..]),
        (fix(&["--config", "nan.toml"]), 2, &["budget.dollars"]),
        (fix(&["--config", "absent.toml"]), 2, &["absent.toml"]),
        (fix(&["--model", "anthropic/some-model"]), 2, &["ANTHROPIC_API_KEY", "hint:"]),
        (fix(&["--model", "antropic/some-model"]), 2, &["anthropic", "hint:"]),
        (fix(&["--out", "used"]), 2, &["result.json", "hint:"]),
        (fix(&["--prompts", "plain"]), 2, &["holds no prompt", "hint:"]),
        (fix(&["--publish"]), 2, &["--yes"]),
        (fix(&["--nonsense"]), 2, &["--nonsense"]),
        (fix(&["--backend", "docker", "--image", "any"]), 3, &["hint:"]),
        (vec!["fix", "absent.md", "--repo", "repo"], 2, &["absent.md", "hint:"]),
        (vec!["fix", "empty.md", "--repo", "repo"], 2, &["is empty", "hint:"]),
        (vec!["fix", "report.md", "--repo", "absent"], 2, &["absent", "hint:"]),
        (vec!["fix", "report.md", "--repo", "plain"], 2, &["plain", "hint:"]),
        (vec!["fix", "report.md", "--repo", "unborn"], 2, &["no commit", "hint:"]),
        (vec!["fix", "--resume", "absent"], 2, &["absent", "hint:"]),
        (vec!["gate", "--repo", "repo", "--base", "absent"], 2, &["absent", "hint:"]),
    ];
    world.set("DOCKER_HOST", format!("unix://{}", world.path("no-engine.sock").display()));
    for (args, code, words) in table {
        let ran = world.run(&[args.as_slice(), &["--json"]].concat());
        assert_eq!(ran.exits(code).json()["outcome"], "error", "{args:?}");
        assert_eq!(ran.stderr.matches("error:").count(), 1, "{}", ran.stderr);
        words.iter().for_each(|word| _ = ran.says(word));
    }
    assert!(model.requests().is_empty());
    assert_eq!(world.read("used/result.json"), "mine");
}

#[test]
fn with_no_key_the_error_says_which_to_set() {
    let world = World::new();
    sample::plant(&world);
    world.fix(&[]).ends("error", "no_key").exits(2).says("ANTHROPIC_API_KEY");
}
