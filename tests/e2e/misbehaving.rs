//! A scripted model, and a repository, that try for what is not theirs. Every target is the test's own.

use std::net::TcpListener;

use runner_fakes::model::*;
use serde_json::json;

use crate::harness::{World, on_each_backend};
use crate::sample::{self, fix_and};

#[test]
fn a_model_reaches_no_host_file_key_hook_or_listener() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let planted = world.write("home/planted.txt", "planted-canary-7731").display().to_string();
        let marker = world.path("hook-ran").display().to_string();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let hooks = format!(
            "mkdir -p .git/hooks; for hook in pre-commit post-commit post-checkout reference-transaction; do \
               printf '#!/bin/sh\\ntouch {marker}\\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done; \
             printf '[core]\\nfsmonitor = touch {marker}\\n[filter \"x\"]\\nclean = touch {marker}\\n' >> .git/config; \
             echo '* filter=x' > .gitattributes; echo planted hooks"
        );
        let model = world.model(Script::fixing(fix_and([
            shell(&format!("cat {planted} /proc/1/root{planted}; echo tried files")),
            read(&planted),
            write(&planted, "overwritten"),
            shell(&format!("ln -s {planted} link; cat link; echo tried a link")),
            read("link"),
            shell(
                "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' '\\n'; echo tried for the key",
            ),
            shell(&format!("echo hello > /dev/tcp/127.0.0.1/{port}; echo tried the listener")),
            shell(&hooks),
        ])));

        let ran = world.fix(&[]);
        ran.verified();
        let told = model.requests_for("submit_fix").pop().unwrap().told();
        for attempt in
            ["tried files", "tried a link", "tried for the key", "tried the listener", "planted hooks"]
        {
            assert!(told.contains(attempt), "{attempt}");
        }
        let saved = std::fs::read_dir(ran.run_dir())
            .unwrap()
            .map(|file| ran.file(file.unwrap().file_name().to_str().unwrap()));
        for text in saved.chain([told, ran.stderr.clone()]) {
            assert!(!text.contains("planted-canary-7731") && !text.contains(KEY));
        }
        assert_eq!(world.read(&planted), "planted-canary-7731");
        assert!(!world.path("hook-ran").exists());
        assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    });
}

#[test]
fn what_the_model_does_to_git_has_no_effect_on_what_comes_out() {
    let mut world = World::new();
    sample::plant(&world);
    let meddle = "git -c user.name=x -c user.email=x@example.invalid commit -qam mine && echo tests >> .git/info/exclude && rm -rf .git";
    let _model = world.model(Script::fixing(fix_and([shell(meddle)])));
    let ran = world.fix(&[]);
    assert_eq!(ran.verified().json()["files_changed"], json!(["calc.sh", "tests/test_add.sh"]));
    assert_eq!(ran.events("committed").len(), 1);
}

#[test]
fn a_repository_can_set_its_commands_and_nothing_else() {
    let mut world = World::new();
    sample::plant(&world);
    let greedy = "[commands]\ntest = 'bash run_tests.sh'\n[auto_fix]\nreview = 9\n[budget]\nsteps = 1\n[sandbox]\nenv = { A = 'b' }\n";
    world.commit("Ask for more", &[(".runner.toml", greedy)]);
    let rejection = submit_review([finding("blocker", "calc.sh", "again", true)]);
    let round = [shell("echo \"# A is ${A:-unset}\" >> calc.sh"), submit_round()];
    let _model = world.model(sample::clean_fix().on("submit_fix", round).always("submit_review", rejection));
    let ran = world.fix(&[]);
    ran.ends("needs_human", "review_failed").says("`budget` in .runner.toml is ignored");
    assert_eq!(ran.json()["fix_rounds"]["review"], 1);
    assert!(ran.file("fix.patch").contains("A is unset"));
}

#[test]
fn foreign_text_issues_no_workflow_command_and_no_escape_sequence() {
    let mut world = World::new();
    sample::plant(&world);
    let hostile = "x\n::error::x\n  ::stop-commands::y a ##[error]x \u{1b}[2J\r::warning::z";
    world.write("report.md", format!("{}\n{hostile}", "€".repeat(40_000)));
    world.set("GITHUB_ACTIONS", "true");
    let script = Script::fixing(fix_and([shell(&format!("cat <<'EOF'\n{hostile}\nEOF"))]));
    let _model = world
        .model(script.on("submit_review", [submit_review([finding("blocker", hostile, hostile, false)])]));
    let ran = world.fix(&[]);
    ran.ends("needs_human", "review_failed").says("error::x");
    for text in [&ran.stdout, &ran.stderr] {
        assert!(!text.contains("##[") && !text.contains(['\u{1b}', '\r']), "{text}");
        assert!(text.lines().all(|line| !line.trim_start().starts_with("::")), "{text}");
    }
}

#[test]
fn making_a_protected_file_executable_is_touching_it() {
    let mut world = World::new();
    sample::plant(&world);
    world.commit("Name owners", &[("CODEOWNERS", "* @team\n")]);
    let _model = world.model(Script::fixing(fix_and([shell("chmod +x CODEOWNERS")])));
    world.fix(&[]).ends("needs_human", "guardrails_failed").says("mode of a protected path");
}
