//! The model's tools in real sandboxes, and a model that misbehaves or fails.

use runner_fakes::model::*;
use serde_json::json;

use crate::harness::{Ran, World, on_each_backend};
use crate::sample;

pub fn planted() -> World {
    let world = World::new();
    sample::plant(&world);
    world
}

/// What the model is told of each call, made in one reply during triage.
pub fn results_of<const N: usize>(world: &mut World, calls: [Reply; N], flags: &[&str]) -> [String; N] {
    let model = world.model(vec![calls.into_iter().fold(say(""), Reply::and), submit_triage("feature")]);
    assert_eq!(world.fix(flags).json()["outcome"], "no_change");
    let results: Vec<_> = model.requests()[1].results().into_iter().map(str::to_owned).collect();
    results.try_into().unwrap()
}

#[track_caller]
pub fn holds(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in:\n{text}");
}

#[track_caller]
fn saved_the_fix(ran: &Ran) {
    holds(&ran.file("fix.patch"), &["+add() { echo $(($1 + $2)); }"]);
}

#[test]
fn the_file_tools_do_as_they_are_described() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let calls = [
            call("file_read", json!({ "path": "calc.sh", "start_line": 2, "end_line": 2 })),
            read("nowhere.sh"),
            read("tests"),
            call("file_search", json!({ "pattern": r"(half|double) \d\)", "path": "tests" })),
            search("Add arithmetic"),
            search("add("),
            edit("calc.sh", "echo", "printf"),
            write("new/folder/dos.txt", "a\r\nb\r\nc\r\n"),
            edit("new/folder/dos.txt", "a\nb", "x\ny"),
            shell("od -An -c new/folder/dos.txt | tr -d ' '; git status --short"),
        ];
        let [line, missing, folder, hits, none, literal, ambiguous, _, _, after] =
            results_of(&mut world, calls, &[]);
        assert_eq!(
            line,
            "Lines 2-2 of 3.\n<untrusted what=\"file\">\ndouble() { echo $(($1 * 2)); }\n</untrusted>"
        );
        holds(&missing, &["Error: There is no such file"]);
        holds(&folder, &["Error:", "folder"]);
        holds(&hits, &["\ntests/test_double.sh:2:test", "\ntests/test_half.sh:2:test"]);
        holds(&none, &["No line matches"]);
        holds(&literal, &["calc.sh:1:add()"]);
        holds(&ambiguous, &["Error:", "3 times"]);
        holds(&after, &["x\\r\\ny\\r\\nc\\r\\n\n?? new/\n"]);
    });
}

#[test]
fn unruly_commands_come_back_as_bounded_text() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let calls = [
            shell(r"printf 'a\377\000b'; exit 3"),
            shell("printf a; for _ in $(seq 4000); do printf €€€€€€€€€€; done"),
            call("shell_run", json!({ "command": "yes", "timeout_seconds": 4 })),
            shell("read x"),
        ];
        let [binary, euros, endless, failed] = results_of(&mut world, calls, &[]);
        holds(&binary, &["Exit code 3.", "a\u{FFFD}\u{FFFD}b"]);
        holds(&euros, &["a€€", "bytes cut", "€€\n</untrusted>"]);
        holds(&endless, &["timed out after", "bytes cut"]);
        holds(&failed, &["Exit code 1."]);
        assert!(!euros.contains('\u{FFFD}') && euros.len().max(endless.len()) < 17_000);
    });
}

#[test]
fn tuning_in_a_prompts_folder_sets_the_caps() {
    let mut world = planted();
    world.write("mine/tuning.toml", "read_lines = 1\nsearch_hits = 2\noutput_bytes = 200\n");
    let calls = [read("calc.sh"), search("echo"), shell("seq 1000")];
    let [file, hits, output] = results_of(&mut world, calls, &["--prompts", "mine"]);
    holds(&file, &["Lines 1-1 of 3.", "start_line 2"]);
    holds(&hits, &["first 2 matches"]);
    assert!(output.len() < 400, "{output}");
}

#[test]
fn a_fix_is_verified_in_each_wire_format_and_replays_with_no_key() {
    for wire in Wire::ALL {
        let mut world = planted();
        let keyless = world.env.clone();
        let limited = [error(Error::Status(429)), error(Error::Status(429))];
        let model = FakeModel::start(wire, sample::clean_fix().on("submit_review", limited));
        world.env.extend(model.env());
        let ran = world.fix(&[]);
        ran.verified().says("trying again").says("is unknown");
        assert_eq!((&ran.json()["model_calls"], model.requests().len()), (&json!(5), 7));

        world.env = keyless;
        let replayed = world.fix(&["--model", &format!("replay/{}", ran.run_dir().display())]);
        assert_eq!(replayed.verified().file("fix.patch"), ran.file("fix.patch"));
    }
}

#[test]
fn a_rate_limit_that_never_lifts_ends_the_run_with_its_work_saved() {
    let mut world = planted();
    world.configure("[provider]\nretries = 2");
    let model = world.model(Script::fixing([sample::mend()]).always("submit_fix", error(Error::Status(429))));
    saved_the_fix(world.fix(&[]).ends("error", "model_rate_limited").exits(3));
    assert_eq!(model.requests_for("submit_fix").len(), 4);
}

#[test]
fn the_fallback_model_finishes_what_the_first_began() {
    let mut world = planted();
    let spare = FakeModel::start(Wire::Anthropic, Script::fixing([sample::add_test(), sample::hand_in()]));
    world.env.extend(spare.env());
    world.configure(&format!("fallback_model = '{}'", spare.spec()));
    let _first = world.model(Script::fixing([sample::mend(), error(Error::Quota)]));
    saved_the_fix(world.fix(&[]).verified().says("starts the phase again"));
}

#[test]
fn costly_malformed_replies_spend_the_dollar_budget() {
    let mut world = planted();
    world.configure("[prices]\n'compatible/fake' = { input = 2, output = 2 }");
    let _model = world.model(|request: &Request| call("bash", json!(request.step())).tokens(1_000_000, 0));
    assert_eq!(world.fix(&[]).ends("needs_human", "budget_dollars").json()["model_calls"], 3);
    world.configure("budget.dollars = 1\n[prices]\n'compatible/fake' = { input = 2, output = 2 }");
    assert_eq!(world.fix(&[]).ends("needs_human", "budget_dollars").json()["model_calls"], 1);
}

#[test]
fn an_unknown_price_is_taken_for_the_dearest_except_on_the_loopback() {
    let costly = |request: &Request| shell(&format!("echo {}", request.step())).tokens(1_000_000, 0);
    let mut world = planted();
    world.configure("budget.tokens = 2_000_000");
    let _model = world.model(costly);
    world.fix(&[]).ends("needs_human", "budget_tokens").says("tokens stands in");
    let _model = world.distant_model(costly);
    let result = world.fix(&[]).ends("needs_human", "budget_dollars").says("the dearest model").json();
    assert_eq!((&result["model_calls"], &result["dollars"]), (&json!(1), &json!(null)));
}

#[test]
fn the_time_budget_ends_a_running_command() {
    let mut world = planted();
    world.configure("[budget]\nminutes = 0.4");
    let _model = world.model(Script::fixing([sample::mend().and(shell("sleep 500"))]));
    let ran = world.fix(&[]);
    saved_the_fix(ran.ends("needs_human", "budget_minutes"));
    holds(&ran.events("tool_answered").pop().unwrap()["output"].to_string(), &["timed out"]);
}

#[test]
fn a_report_too_long_for_the_model_fails_once() {
    let mut world = planted();
    world.write("report.md", format!("{}\n\n{}", sample::TITLE, "It is wrong. ".repeat(5000)));
    let model = world.model(|request: &Request| match request.body.to_string().len() / 4 {
        4001.. => error(Error::Overflow),
        _ => submit_triage("feature"),
    });
    world.fix(&[]).ends("error", "prompt_too_large").says("larger context");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn an_overflow_restarts_the_conversation_and_the_record_still_verifies() {
    let mut world = planted();
    let script = [sample::mend(), error(Error::Overflow), sample::add_test(), sample::hand_in()];
    let model = world.model(Script::fixing(script));
    let ran = world.fix(&[]);
    ran.verified();
    holds(model.requests_for("submit_fix")[2].prompt(), &[sample::TITLE, "file_edit", "-> Replaced."]);
    world.run(&["verify", ran.run_dir().to_str().unwrap()]).exits(0);
}

#[test]
fn a_model_that_repeats_itself_is_stopped_and_one_that_polls_is_not() {
    let mut world = planted();
    let model = world.model(Script::fixing([sample::mend()]).always("submit_fix", shell("ls")));
    saved_the_fix(world.fix(&[]).ends("needs_human", "stuck"));
    holds(&model.requests().pop().unwrap().news(), &["Warning"]);

    let _model = world.model(Script::fixing(sample::fix_and(vec![shell("sleep 0.1; echo building"); 6])));
    assert!(world.fix(&[]).verified().events("model_nudged").is_empty());
}
