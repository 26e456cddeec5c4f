//! Forged evidence of the project's checks and of the proof, in the current format.

use runner_policy::Stage;
use runner_record::event::*;

use crate::forgery::{Edit, assert_each_fails, assert_each_fails_in, result};
use crate::sample::{self, LINT, REPRO, Sample, TESTS, alone, assert_fails, failures, text};

fn evidence(events: &mut [Event], gate: Gate) -> &mut CheckEvidence {
    result(events, gate).checks.last_mut().unwrap()
}

fn repeats(events: &mut [Event]) -> &mut Repeats {
    result(events, Gate::Proof).repeats.as_mut().unwrap()
}

/// The ends of the commands in one sandbox.
fn ends(events: &mut [Event], id: u32) -> impl Iterator<Item = &mut CommandEnd> {
    events.iter_mut().filter_map(move |event| match event {
        Event::CommandFinished(end) if end.sandbox == id => Some(end),
        _ => None,
    })
}

fn start_of(events: &[Event], id: u32) -> usize {
    events
        .iter()
        .position(|event| matches!(event, Event::SandboxStarted { sandbox, .. } if *sandbox == id))
        .unwrap()
}

fn set_stage(events: &mut [Event], id: u32, to: Stage) {
    let Event::SandboxStarted { stage, .. } = &mut events[start_of(events, id)] else { unreachable!() };
    *stage = to;
}

/// The sandbox of the test gate's last check.
fn head_sandbox(events: &mut [Event]) -> u32 {
    evidence(events, Gate::Test).head[0].sandbox.unwrap()
}

fn proof_sandboxes(events: &mut [Event]) -> [u32; 2] {
    let proof = result(events, Gate::Proof);
    [&proof.before, &proof.after].map(|seen| seen.as_ref().unwrap().sandbox)
}

/// Has a sandbox run one more command, before its others.
fn also_ran(events: &mut Vec<Event>, sandbox: u32, command: &str, exit_code: i32) {
    let at = start_of(events, sandbox) + 1;
    let end =
        CommandEnd { sandbox, exit_code, timed_out: false, duration_ms: 1, output: None, refusals: vec![] };
    events.splice(
        at..at,
        [Event::CommandStarted { sandbox, command: text(command), title: None }, Event::CommandFinished(end)],
    );
}

/// Makes the test gate's last check end so on the head, in the log as well.
fn head_ends(events: &mut [Event], exit_code: i32, end: CheckEnd) {
    let id = head_sandbox(events);
    let logged = ends(events, id).last().unwrap();
    (logged.exit_code, logged.timed_out) = (exit_code, end == CheckEnd::TimedOut);
    let run = &mut evidence(events, Gate::Test).head[0];
    (run.exit_code, run.end) = (exit_code, end);
    result(events, Gate::Test).after = None;
}

fn unable() -> CheckEnd {
    CheckEnd::CouldNotRun { why: text("go: command not found") }
}

/// Makes the tests unable to run on either tree.
fn cannot_run(events: &mut [Event]) {
    head_ends(events, 127, unable());
    let CheckEvidence { base, head, .. } = evidence(events, Gate::Test);
    head[0].tests = None;
    *base = vec![CheckRun { sandbox: None, tree: base[0].tree.clone(), ..head[0].clone() }];
}

fn choose(events: &mut [Event], kind: CommandKind, command: &str) {
    for event in events {
        if let Event::CommandsChosen { choices } = event {
            choices.push(CommandChoice {
                kind,
                command: text(command),
                source: text("ci.yml"),
                by_setup_role: None,
            });
        }
    }
}

#[test]
fn each_run_of_a_check_is_in_the_log() {
    assert_each_fails(
        "gates",
        &[
            ("ended as the test gate says", |events| evidence(events, Gate::Test).command = text("true")),
            ("ended as the lint gate says", |events| evidence(events, Gate::Lint).command = text("true")),
            ("ended as the test gate says", |events| {
                let base = &mut evidence(events, Gate::Test).base;
                base.push(base[0].clone());
            }),
            ("ended as the test gate says", |events| {
                head_ends(events, 1, CheckEnd::Passed);
                evidence(events, Gate::Test).head[0].exit_code = 0;
            }),
            ("ended as the test gate says", |events| {
                head_ends(events, 0, CheckEnd::TimedOut);
                evidence(events, Gate::Test).head[0].end = CheckEnd::Passed;
            }),
            ("ended as the test gate says", |events| {
                evidence(events, Gate::Test).base[0].end = CheckEnd::TimedOut
            }),
            ("exit code belies", |events| head_ends(events, 1, CheckEnd::Passed)),
            ("exit code belies", |events| evidence(events, Gate::Test).base[0].end = CheckEnd::Failed),
            ("cites no sandbox", |events| evidence(events, Gate::Test).head[0].sandbox = None),
            ("never started", |events| evidence(events, Gate::Test).head[0].sandbox = Some(999)),
            ("held another tree", |events| {
                let CheckEvidence { base, head, .. } = evidence(events, Gate::Test);
                head[0].sandbox = base[0].sandbox;
            }),
            ("on another tree", |events| {
                let CheckEvidence { base, head, .. } = evidence(events, Gate::Test);
                head.clone_from(base);
            }),
            ("on another tree", |events| {
                let CheckEvidence { base, head, .. } = evidence(events, Gate::Test);
                base.clone_from(head);
            }),
            ("the setup stage", |events| {
                let id = head_sandbox(events);
                set_stage(events, id, Stage::Setup);
            }),
            ("the check stage", |events| evidence(events, Gate::Test).kind = CommandKind::Setup),
            ("model-written command", |events| {
                let id = head_sandbox(events);
                set_stage(events, id, Stage::Agent);
            }),
            ("model-written command", |events| {
                let id = head_sandbox(events);
                also_ran(events, id, REPRO, 0);
            }),
            ("model-written command", |events| {
                // Even a reproduction that reads like the project's own command.
                choose(events, CommandKind::Format, REPRO);
                let [_, id] = proof_sandboxes(events);
                also_ran(events, id, TESTS, 0);
                evidence(events, Gate::Test).head[0].sandbox = Some(id);
            }),
        ],
    );
}

#[test]
fn a_gate_passes_only_as_the_rules_allow() {
    assert_each_fails(
        "gates",
        &[
            ("does not allow", |events| head_ends(events, 1, CheckEnd::Failed)),
            ("does not allow", |events| head_ends(events, 137, CheckEnd::TimedOut)),
            ("does not allow", |events| head_ends(events, 127, unable())),
            ("does not allow", |events| evidence(events, Gate::Test).base.clear()),
            ("does not allow", |events| evidence(events, Gate::Lint).head.clear()),
            ("does not allow", |events| evidence(events, Gate::Test).head[0].cut = true),
            ("does not allow", |events| {
                let tests = evidence(events, Gate::Test).base[0].tests.as_mut().unwrap();
                tests.cases.insert(text("test_gone"), vec![TestStatus::Passed]);
            }),
            ("a lint check", |events| evidence(events, Gate::Test).kind = CommandKind::Lint),
            ("not named as not checked", |events| cannot_run(events)),
            ("without running `python3 -m unittest`", |events| result(events, Gate::Test).checks.clear()),
            ("without running `ruff check`", |events| result(events, Gate::Lint).checks.clear()),
            ("without running `make`", |events| choose(events, CommandKind::Build, "make")),
            ("format 1 holds evidence", |events| crate::forgery::start(events).format = 1),
        ],
    );
}

#[test]
fn the_proof_needs_enough_real_runs() {
    assert_each_fails(
        "gates",
        &[
            ("without a count", |events| result(events, Gate::Proof).repeats = None),
            ("could be chance", |events| repeats(events).head_runs = 6),
            ("could be chance", |events| repeats(events).head_failures = 1),
            ("the log does not have", |events| repeats(events).head_runs = 8),
            ("the log does not have", |events| repeats(events).base_failures = 11),
            ("the log does not have", |events| {
                let [id, _] = proof_sandboxes(events);
                ends(events, id).next().unwrap().exit_code = 0;
            }),
            ("the log does not have", |events| {
                let [id, _] = proof_sandboxes(events);
                ends(events, id).next().unwrap().timed_out = true;
            }),
            ("the log does not have", |events| {
                // The runs were made for an earlier result.
                let again = Event::GateChecked(Box::new(result(events, Gate::Proof).clone()));
                events.insert(events.len() - 1, again);
            }),
            ("leaves out a run", |events| {
                let [_, id] = proof_sandboxes(events);
                also_ran(events, id, REPRO, 1);
            }),
            ("shows a quick one", stops_early),
            ("the setup stage", |events| {
                let [id, _] = proof_sandboxes(events);
                set_stage(events, id, Stage::Setup);
            }),
        ],
    );
}

#[allow(clippy::ptr_arg)]
fn stops_early(events: &mut Vec<Event>) {
    *repeats(events) =
        Repeats { base_runs: 2, base_failures: 2, head_runs: 2, head_failures: 0, run_ms: 31_000 };
}

#[test]
fn honest_runs_of_other_shapes_verify() {
    let shapes: [Edit; 8] = [
        |events| evidence(events, Gate::Test).base[0].sandbox = None,
        |events| {
            cannot_run(events);
            let not_checked = NotChecked { check: text(TESTS), source: text("tests/"), why: text("no tool") };
            result(events, Gate::Test).not_checked.push(not_checked);
        },
        |events| {
            choose(events, CommandKind::Test, "make docs-test");
            result(events, Gate::Lint).not_triggered.push(text("make docs-test"));
        },
        |events| {
            choose(events, CommandKind::Test, "npm test");
            let part = CheckEvidence { origin: text("npm test"), ..evidence(events, Gate::Lint).clone() };
            result(events, Gate::Lint).checks.push(part);
        },
        |events| {
            let own = evidence(events, Gate::Test).clone();
            result(events, Gate::Test).checks.push(CheckEvidence {
                head: own.base.clone(),
                base_version: true,
                ..own
            });
        },
        |events| {
            let mut setup =
                CheckEvidence { kind: CommandKind::Setup, ..evidence(events, Gate::Lint).clone() };
            setup.base.iter_mut().chain(&mut setup.head).for_each(|run| run.sandbox = None);
            result(events, Gate::Test).checks.push(setup);
        },
        |events| {
            // The reproduction is the project's own test command.
            let json = serde_json::to_string(events).unwrap().replace(REPRO, TESTS);
            *events = serde_json::from_str(&json).unwrap();
        },
        |events| {
            stops_early(events);
            let [id, _] = proof_sandboxes(events);
            ends(events, id).take(2).for_each(|end| end.duration_ms = 31_000);
        },
    ];
    let sample = Sample::fixed();
    for (number, edit) in shapes.into_iter().enumerate() {
        let (dir, mut events) = (sample.folder(), sample.events.clone());
        edit(&mut events);
        sample::seal(&dir, &events, None);
        assert_eq!(failures(&dir, &alone()), "", "shape {number}");
    }
}

#[test]
fn a_test_run_passes_only_if_some_tests_pass_and_none_fail() {
    assert_each_fails_in(
        &Sample::tested(),
        "gates",
        &[
            ("does not allow", |events| head_ends(events, 1, CheckEnd::Failed)),
            ("does not allow", |events| evidence(events, Gate::Test).head.clear()),
            ("no test command did", |events| result(events, Gate::Test).checks.clear()),
            ("no test command did", |events| {
                head_ends(events, 127, unable());
                let not_checked =
                    NotChecked { check: text(TESTS), source: text("tests/"), why: text("no tool") };
                result(events, Gate::Test).not_checked.push(not_checked);
            }),
            ("without running `go test`", |events| choose(events, CommandKind::Test, "go test")),
        ],
    );
}

#[test]
fn a_result_may_not_hide_what_was_not_checked() {
    let mut sample = Sample::fixed();
    let not_checked =
        NotChecked { check: text(LINT), source: text("ci.yml"), why: text("it needs a secret") };
    result(&mut sample.events, Gate::Lint).not_checked.push(not_checked);
    let dir = sample.seal();
    let path = dir.join(runner_record::folder::RESULT);
    let good = std::fs::read_to_string(&path).unwrap();
    for (from, to) in [("\"not_checked\"", "\"other\""), ("a secret", "nothing")] {
        std::fs::write(&path, good.replace(from, to)).unwrap();
        assert_fails(&dir, &alone(), "result", "`not_checked`");
    }
}
