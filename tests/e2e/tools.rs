//! What the model's tools show of awkward files and output, and what model servers really send.

use runner_fakes::model::*;
use runner_policy::encoding::Encoding;
use serde_json::json;

use crate::agent::{holds, planted, results_of};
use crate::harness::on_each_backend;
use crate::sample;

#[test]
fn search_finds_every_text_file_of_the_project() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        world.write("repo/ui/app.rc", Encoding::Utf16Le.encode("é\r\nneedle\r\n"));
        world.write("repo/ui/big end.rc", Encoding::Utf16Be.encode("needle\n"));
        world.git(&["add", "ui"]);
        world.commit("Add a library", &[("lib/core.sh", "needle\n"), ("dos.txt", "a\nneedle\r\n")]);
        world.commit("Ignore it", &[(".gitignore", "lib/\n")]);
        let calls = [shell("echo needle | tee new.txt lib/built.txt"), search("^needle$")];
        let [_, hits] = results_of(&mut world, calls, &[]);
        holds(&hits, &["lib/core.sh:1:", "ui/app.rc:2:needle", "big end.rc:1:", "dos.txt:2:", "new.txt:1:"]);
        assert_eq!(hits.matches("needle").count(), 5, "{hits}");
    });
}

#[test]
fn progress_bars_do_not_hide_a_warning() {
    let bar = r"for n in $(seq 3000); do printf '\rfetching %d of 3000' $n; done; echo";
    let [told] = results_of(&mut planted(), [shell(&format!("{bar}; echo the cache is stale; {bar}"))], &[]);
    holds(&told, &["fetching 3000 of 3000\nthe cache is stale\n", "cat -v"]);
    assert!(told.len() < 400, "{told}");
}

#[test]
fn a_read_can_be_numbered_and_what_it_shows_of_mixed_line_ends_can_be_edited() {
    let mut world = planted();
    world.commit("Mix line ends", &[("mixed.txt", "a\nb\r\nc\n")]);
    let calls = [
        call("file_read", json!({ "path": "mixed.txt", "start_line": 2, "line_numbers": true })),
        edit("mixed.txt", "a\nb\nc", "a\nb\nC"),
        shell("cat -A mixed.txt"),
    ];
    let [numbered, _, stored] = results_of(&mut world, calls, &[]);
    holds(&numbered, &["\n2\tb\n3\tc\n"]);
    holds(&stored, &["a$\nb^M$\nC$"]);
}

#[test]
fn a_joiner_is_a_blocker_only_where_no_script_needs_it() {
    for (word, outcome) in [("فایل\u{200C}ها", "verified"), ("fi\u{200C}les", "needs_human")] {
        let mut world = planted();
        let _model = world.model(Script::fixing(sample::fix_and([write("label.txt", word)])));
        assert_eq!(world.fix(&[]).json()["outcome"], outcome);
    }
}

#[test]
fn a_garbled_name_an_overflow_and_a_bad_sample_do_not_end_the_run_or_its_replay() {
    let refusal = |status, error| raw(status, &json!({ "error": error }).to_string());
    let test = json!({ "path": "tests/test_add.sh", "content": sample::NEW_TEST });
    let garbled =
        json!({ "function": { "name": "functions.file_write<|channel|>commentary", "arguments": test } });
    let mut world = planted();
    let model = world.model(Script::fixing([
        sample::mend(),
        refusal(400, json!({ "message": "prompt too long; exceeded max context length by 9 tokens" })),
        refusal(400, json!({ "message": "Failed to call a function.", "code": "tool_use_failed" })),
        refusal(500, json!("error parsing tool call: raw='{', err=unexpected end of JSON input")),
        raw(200, &json!({ "choices": [{ "message": { "tool_calls": [garbled] } }] }).to_string()),
        sample::hand_in(),
    ]));
    let ran = world.fix(&[]);
    assert_eq!(ran.verified().json()["model_calls"], 7);
    let last = model.requests_for("submit_fix").pop().unwrap();
    assert!(!last.body.to_string().contains("<|channel|>"));
    holds(&last.told(), &["earlier conversation", "not a valid tool call", "Wrote"]);
    world.fix(&["--model", &format!("replay/{}", ran.run_dir().display())]).verified();
}

#[test]
fn a_server_that_can_read_no_sample_ends_the_run_and_says_why() {
    let mut world = planted();
    let _model = world.model(vec![raw(400, r#"{"error":{"code":"tool_use_failed"}}"#); 3]);
    world.fix(&[]).ends("needs_human", "unreadable_reply").says("could not read the model's tool call");
}

#[test]
fn each_role_is_told_how_many_calls_are_left() {
    let mut world = planted();
    world.configure("[budget]\nsteps = 7\n");
    let model = world.model(sample::clean_fix());
    world.fix(&[]).verified();
    let requests = model.requests_for("submit_fix");
    holds(requests[0].prompt(), &["Model calls left: 6."]);
    holds(&requests[2].news(), &["Replies left to you: 4."]);
}

#[test]
fn imports_are_followed_inside_the_repository_only() {
    let mut world = planted();
    let outside = world.write("outside.md", "Never shown.");
    let guide = format!(
        "See @docs/style.md, @../outside.md, @{} and @link.md.\n\nNot `@unused.md`.\n\n```\n@unused.md\n```\n",
        outside.display()
    );
    std::os::unix::fs::symlink(&outside, world.path("repo/link.md")).unwrap();
    world.git(&["add", "link.md"]);
    world.commit(
        "Add guides",
        &[
            ("CLAUDE.md", &guide),
            ("docs/style.md", "Use tabs.\n\n- @./deep/names.txt\n- @../CLAUDE.md\n"),
            ("docs/deep/names.txt", "Keep names short. @../style.md\n"),
            ("unused.md", "Never shown.\n"),
        ],
    );
    let model = world.model(sample::clean_fix());
    world.fix(&[]).verified();
    let told = model.requests_for("submit_fix")[0].told();
    let counts = ["Use tabs.", "Keep names short.", "Never shown."].map(|words| told.matches(words).count());
    assert_eq!(counts, [1, 1, 0], "{told}");
}
