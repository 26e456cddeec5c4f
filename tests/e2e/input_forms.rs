//! Files as editors really save them give the clean form's result, and files past a limit are refused.

use runner_fakes::model::*;

use crate::harness::World;
use crate::sample;

/// As Windows PowerShell's `>` writes it.
fn utf16(text: &str) -> Vec<u8> {
    format!("\u{FEFF}\n{text}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_report_configuration_policy_and_key_from_windows_give_the_same_fix() {
    let mut world = World::new();
    sample::plant(&world);
    let _model = world.model(sample::clean_fix());
    let clean = world.fix(&[]).verified().file("fix.patch");

    world.write("repo/.runner.toml", utf16(sample::FILES[4].1));
    world.commit("Save it on Windows", &[]);
    world.write("report.md", utf16(&format!("# {}\n\n{}\n", sample::TITLE, sample::BODY)));
    world.write("config.toml", utf16("[budget]\nsteps = 77\n"));
    world.write("policy.toml", utf16("[limits]\nmemory = '3 gb'\n"));
    let model = world.model(sample::clean_fix());
    world.set("OPENAI_API_KEY", format!("{}\r\n", world.env["OPENAI_API_KEY"]));
    let ran = world.fix(&["--config", "config.toml", "--policy", "policy.toml"]);
    assert_eq!(ran.verified().file("fix.patch"), clean);
    let (start, told) = (&ran.events("run_started")[0], model.requests()[0].told());
    assert!(start["budget"]["steps"] == 77 && start.to_string().contains("3GiB"), "{start}");
    assert!(told.contains(sample::BODY) && !told.contains(['\r', '\u{FEFF}']), "{told}");
    assert_eq!(ran.json()["tests"]["passed"], 3);
}

#[test]
fn a_report_may_come_through_a_pipe() {
    let mut world = World::new();
    sample::plant(&world);
    let model = world.model(Script::new().always("submit_triage", submit_triage("feature")));
    for name in ["-", "/dev/stdin"] {
        let script = format!("cat report.md | \"$0\" fix {name} --repo repo --json");
        let output = world.program("bash").args(["-c", &script, env!("CARGO_BIN_EXE_runner")]).output();
        crate::harness::Ran::from(output.unwrap()).ends("no_change", "feature");
        assert!(model.requests().pop().unwrap().prompt().contains(sample::BODY));
    }
}

#[test]
fn the_model_can_read_what_the_prompt_cuts_from_a_long_report() {
    let mut world = World::new();
    sample::plant(&world);
    let log = "a line of a log\n".repeat(10_000);
    world.write("report.md", format!("Title\n\n{log}the cause is here\n{log}"));
    let look = shell("grep cause /tmp/report.txt");
    let model = world.model(Script::new().on("submit_triage", [look, submit_triage("feature")]));
    world.fix(&[]).ends("no_change", "feature");
    let last = model.requests().pop().unwrap();
    assert!(last.prompt().contains("/tmp/report.txt") && !last.prompt().contains("the cause is here"));
    assert!(last.news().contains("the cause is here"));
}

#[test]
fn each_input_past_its_limit_is_refused_by_name() {
    let mut world = World::new();
    sample::plant(&world);
    let model = world.model(vec![]);
    // An endless file shows that no more than the limit is read.
    for (flag, why) in [("--config", "1MiB"), ("--policy", "1MiB"), ("--sign-key", "64KiB")] {
        world.fix(&[flag, "/dev/zero"]).exits(2).says("/dev/zero").says(why);
    }
    world.fix(&["--model", "replay//dev/zero"]).exits(2).says("64MiB");
    world.run(&["fix", "/dev/zero", "--repo", "repo"]).exits(2).says("4MiB");
    world.write("prompts/fix.md", "a".repeat((1 << 20) + 1));
    world.fix(&["--prompts", "prompts"]).exits(2).says("fix.md").says("1MiB");
    world.commit("Pad it", &[(".runner.toml", &"#\n".repeat(1 << 20))]);
    world.fix(&[]).exits(2).says(".runner.toml").says("1 MiB");

    std::fs::File::create(world.path("repo/data")).unwrap().set_len(513 << 20).unwrap();
    world.run(&["test", "--repo", "repo", "--json"]).ends("error", "too_large").says("512MiB");
    assert!(model.requests().is_empty());
}

#[test]
fn an_oversized_file_is_refused_from_its_size() {
    let world = World::new();
    std::fs::create_dir(world.path("run")).unwrap();
    for name in ["cases.jsonl", "run/eval.json", "run/events.jsonl"] {
        std::fs::File::create(world.path(name)).unwrap().set_len(2 << 30).unwrap();
    }
    for command in ["eval cases.jsonl", "eval --compare run run", "logs ./run"] {
        // There is too little memory to read up to the limit.
        let script = format!("ulimit -d 400000; exec \"$0\" {command}");
        let output = world.program("bash").args(["-c", &script, env!("CARGO_BIN_EXE_runner")]).output();
        crate::harness::Ran::from(output.unwrap()).exits(2).says("limit of 1");
    }
}
