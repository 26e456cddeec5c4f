//! Read against what the real runners printed. `samples/record` makes the samples.

mod diagnostics;
mod oddities;
mod transcripts;

use runner_record::Untrusted;
use runner_record::event::{CheckEnd, CheckEvidence, CheckRun, CommandKind};

use super::*;
use crate::project::Check;
use crate::verdict::{Gap, Regression, Verdict, judge, passes_a_test, why_unfinished};

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{}/src/results/samples/{name}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// One direct call of a runner.
fn runner() -> Check {
    Check { keeps_going: true, ..Check::plain(CommandKind::Test, "runner", "") }
}

fn with_reports(output: &str, reports: &[&str], code: i32) -> CheckRun {
    let reports = reports.iter().copied().map(Untrusted::new).collect();
    check_run(&runner(), &Exit { code, output: Untrusted::new(output), reports, ..Exit::default() })
}

fn read(output: &str, exit_code: i32) -> CheckRun {
    with_reports(output, &[], exit_code)
}

fn counts(run: &CheckRun) -> Option<(u32, u32, u32)> {
    run.tests.as_ref().map(|tests| (tests.passed, tests.failed, tests.skipped))
}

fn is_green(run: &CheckRun) -> bool {
    run.end == CheckEnd::Passed && passes_a_test(run)
}

fn verdict(kind: CommandKind, base: &CheckRun, head: &CheckRun) -> Verdict {
    let (check, origin, source, command, rewritten) = Default::default();
    let (base, head) = (vec![base.clone(); 2], vec![head.clone()]);
    judge(&CheckEvidence { kind, check, origin, source, command, base, head, rewritten, base_version: false })
        .verdict
}

/// Empty for a pass, `?` for what cannot be told, and otherwise what is worse: `-name` for a lost test.
fn compare(base: &CheckRun, head: &CheckRun) -> String {
    let in_words = |regression| match regression {
        Regression::Test(name) | Regression::NotLoaded(name) | Regression::Command(name) => {
            name.as_data().to_owned()
        }
        Regression::Lost(name) => format!("-{}", name.as_data()),
        Regression::Diagnostic(found) => panic!("{found:?} among tests"),
    };
    match verdict(CommandKind::Test, base, head) {
        Verdict::Pass => String::new(),
        Verdict::Worse(all) => all.into_iter().map(in_words).collect::<Vec<_>>().join(" "),
        Verdict::Unknown(Gap::Inconclusive(_)) => "?".to_owned(),
        Verdict::Unknown(gap) => format!("{gap:?}"),
    }
}

/// A TAP run, where `+a` passes, `-a` fails and `~a` is skipped.
fn run(tests: &str) -> CheckRun {
    let line = |test: &str| match test.split_at(1) {
        ("+", name) => format!("ok - {name}\n"),
        ("-", name) => format!("not ok - {name}\n"),
        (_, name) => format!("ok - {name} # SKIP\n"),
    };
    let lines: Vec<_> = tests.split_whitespace().map(line).collect();
    read(&format!("1..{}\n{}", lines.len(), lines.concat()), i32::from(tests.contains('-')))
}

/// Each sample, its passes, the name of its failure, and whether it names every test.
const SUITES: [(&str, u32, &str, bool); 29] = [
    ("pytest", 2, "test_math.py::test_subtracts", true),
    ("pytest-quiet", 2, "test_math.py::test_subtracts", false),
    ("pytest-junit", 2, "test_math::test_subtracts", true),
    ("unittest", 2, "test_math.Math.test_subtracts", true),
    ("unittest-quiet", 2, "test_math.Math.test_subtracts", false),
    ("libtest", 2, "calc: subtracts", true),
    ("libtest-quiet", 2, "subtracts", false),
    ("nextest", 1, "calc subtracts", false),
    ("node-tap", 2, "math > subtracts", true),
    ("node-spec", 2, "math > subtracts", true),
    ("tap-12", 2, "math.test.js > subtracts", true),
    ("tap-18", 3, "math.test.js > subtracts", true),
    ("tape", 3, "subtracts", true),
    ("mocha", 2, "math > subtracts", true),
    ("mocha-tap", 2, "math subtracts", true),
    ("jest", 2, "math.test.js > math > subtracts", true),
    ("jest-quiet", 2, "math.test.js > math > subtracts", false),
    ("vitest", 2, "math.test.js > math > subtracts", true),
    ("vitest-quiet", 2, "math.test.js > math > subtracts", false),
    ("ava", 2, "subtracts", true),
    ("bun", 2, "math.test.js > math > subtracts", true),
    ("go", 2, "example.com/calc TestSubtracts", true),
    ("go-json", 2, "example.com/calc TestSubtracts", true),
    ("surefire", 2, "subtracts(MathTest)", false),
    ("surefire-junit", 2, "MathTest::subtracts", true),
    ("ctest", 2, "subtracts", true),
    ("minitest", 2, "MathTest#test_subtracts", true),
    ("minitest-quiet", 2, "MathTest#test_subtracts", false),
    ("bats", 2, "subtracts", true),
];

#[test]
fn every_runner_gives_its_counts_and_names_its_failure() {
    for (name, passed, failure, all_named) in SUITES {
        let results = read(&sample(name), 1);
        assert_eq!(counts(&results), Some((passed, 1, 1)), "{name}");
        let tests = results.tests.as_ref().unwrap();
        assert_eq!(tests.cases[&Untrusted::new(failure)], [Status::Failed], "{name}");
        let unnamed = parse(&Untrusted::new(sample(name)), &[], 1).unnamed;
        assert_eq!((&results.end, unnamed.total() == 0), (&CheckEnd::Failed, all_named), "{name}");
        assert_eq!(compare(&results, &results), "", "{name}");
    }
}

#[test]
fn every_runner_shows_a_new_failure_and_a_lost_test() {
    for (name, _, _, all_named) in SUITES {
        let base = read(&sample(name), 1);
        let other = |from: &str, to: &str| compare(&base, &read(&sample(name).replace(from, to), 1));
        assert!(other("ubtracts", "ums").contains("ums"), "{name}");
        if all_named {
            let lost = other("ultiplies", "ums");
            assert!(lost.starts_with('-') && lost.matches("ultiplies").count() == 1, "{name}: {lost}");
        }
    }
}

#[test]
fn runners_in_one_command_add_up() {
    let parts = [
        "unittest",
        "pytest",
        "libtest",
        "tape",
        "bats",
        "mocha",
        "mocha",
        "jest",
        "node-spec",
        "node-spec",
        "go",
    ];
    let results = read(&parts.map(sample).concat(), 1);
    assert_eq!((counts(&results), results.end), (Some((23, 11, 11)), CheckEnd::Failed));
}

#[test]
fn tap_that_scripts_write_by_hand_is_read() {
    let results = read("1..2\nok  - a\nok  - b\nok 1 - no plan\n1..2\nok 1 - c\nok 2 - d\n", 0);
    assert_eq!((counts(&results), is_green(&results)), (Some((5, 0, 0)), true));
}

#[test]
fn a_report_stands_in_for_the_text_of_the_same_run() {
    let report = sample("pytest-junit");
    let once = with_reports(&sample("pytest-quiet"), &[&report], 1);
    assert_eq!((counts(&once), once.tests.unwrap().unnamed), (Some((2, 1, 1)), 0));
    assert_eq!(counts(&with_reports(&sample("pytest-quiet").repeat(2), &[&report], 1)), Some((4, 2, 2)));
    assert_eq!(counts(&with_reports(&sample("surefire"), &[&sample("surefire-junit")], 1)), Some((2, 1, 1)));
}

#[test]
fn names_survive_moved_lines_and_changing_messages() {
    for (name, from, to) in
        [("libtest", "(line 1)", "(line 9)"), ("tape", "at 1", "at 2"), ("tap-12", "at 1", "at 2")]
    {
        assert!(sample(name).contains(from));
        assert_eq!(compare(&read(&sample(name), 1), &read(&sample(name).replace(from, to), 1)), "", "{name}");
    }
    assert_eq!(compare(&run("+t[12:00] +f0xdeadbeef01"), &run("+t[12:01] +f0xdeadbeef02")), "");
}

#[test]
fn running_no_test_is_no_pass() {
    let none =
        ["\nRan 0 tests in 0.000s\n\nOK\n", "1..0\n", "1..1\nok 1 a # SKIP\n", "No tests were found!!!\n"];
    for output in none.iter().map(|text| (*text).to_owned()).chain([sample("pytest-none")]) {
        assert!(!passes_a_test(&read(&output, 0)), "{output}");
    }
    assert!(!passes_a_test(&read("make: 'test' is up to date.\n", 0)));
}

#[test]
fn tests_that_do_not_load_are_no_failed_tests_and_their_cause_is_named() {
    for (name, cause) in [
        ("pytest-import-error", "No module named"),
        ("unittest-import-error", "No module named"),
        ("jest-import-error", "Cannot find module"),
        ("libtest-compile-error", "error[E"),
    ] {
        let exit = Exit { code: 1, output: Untrusted::new(sample(name)), ..Exit::default() };
        let results = check_run(&Check { is_runner: true, ..runner() }, &exit);
        assert_eq!(counts(&results), Some((0, 0, 0)), "{name}");
        assert!(
            matches!(&results.end, CheckEnd::CouldNotRun { why } if why.as_data().contains(cause)),
            "{results:?}"
        );
        assert_eq!(compare(&results, &run("+a")), "", "{name}");
    }
}

#[test]
fn a_missing_tool_is_named_whoever_reports_it() {
    for (output, code, cause) in [
        ("bash: line 1: go: command not found\n", 127, "go: command not found"),
        ("/bin/sh: 1: go: not found\nmake: *** [Makefile:2: test] Error 127\n", 2, "go: not found"),
        ("sh: 1: bnt: not found\n ELIFECYCLE  Command failed.\n", 1, "bnt: not found"),
        ("/usr/bin/python3: No module named pytest\n", 1, "/usr/bin/python3: No module named pytest"),
    ] {
        assert_eq!(read(output, code).end, CheckEnd::CouldNotRun { why: Untrusted::new(cause) });
    }
}

#[test]
fn an_unknown_runner_is_judged_by_its_exit_code() {
    let (good, bad) = (read("all fine\n", 0), read("PASSED\n", 1));
    assert_eq!((counts(&good), is_green(&good), is_green(&bad)), (None, true, false));
    assert_eq!([compare(&bad, &good), compare(&good, &bad)], ["", "exit code 1: PASSED"]);
    assert_eq!([compare(&bad, &bad), compare(&bad, &run("-a"))], ["?", "?"]);
    assert_eq!(compare(&run("+a"), &read("", 0)), "-a");
    assert_eq!(counts(&read(&sample("go-quiet"), 1)), None);
    assert!(is_green(&read("?   \ta\t[no test files]\nok  \tb\t0.1s\n", 0)));
    assert!(is_green(&read("make[1]: Nothing to be done for 'check-am'.\n", 0)));
}

#[test]
fn a_failure_that_no_test_explains_is_a_failure() {
    for (output, exit_code, why) in [
        ("1..1\nok 1 a\n".to_owned(), 1, "no test did"),
        ("1..2\nok 1 a\n".to_owned(), 0, "stopped before"),
        (sample("libtest-crash"), 101, "stopped before"),
        (sample("libtest-compile-error"), 101, "compile"),
        (sample("go-compile-error"), 1, "compile"),
        (sample("bats"), 137, "killed"),
    ] {
        let head = read(&output, exit_code);
        assert!(why_unfinished(&head).unwrap().as_data().contains(why), "{why}");
        assert!(
            matches!(verdict(CommandKind::Test, &run("+a -subtracts"), &head), Verdict::Worse(_)),
            "{why}"
        );
        assert_eq!(compare(&head, &head), "?");
    }
    assert!(!is_green(&read(&sample("bats"), 0)));
    assert!(compare(&run(""), &read(&sample("pytest-coverage"), 1)).contains("the coverage threshold"));
}

#[test]
fn only_a_call_that_is_known_to_keep_going_gives_complete_evidence() {
    let exit = Exit { code: 1, output: Untrusted::new(sample("pytest")), ..Exit::default() };
    let in_a_script = check_run(&Check::plain(CommandKind::Test, "./test.sh", ""), &exit);
    assert_eq!(compare(&in_a_script, &in_a_script), "?");
}

#[test]
fn only_what_got_worse_counts() {
    for (base, head, expected) in [
        ("+a -b", "+a -b +c", ""),
        ("+a -b", "-a +b", "a"),
        ("+a", "+a -new ~later", "new"),
        ("+a -b", "+a", "-b"),
        ("+a +b -c", "+a ~b ~c", "-b -c"),
        ("+a ~b", "+a -b", "b"),
        ("+a -a", "-a -a", "a"),
        ("+a +a", "+a", "-a"),
    ] {
        assert_eq!(compare(&run(base), &run(head)), expected, "{base} to {head}");
    }
}

#[test]
fn counts_show_losses_where_tests_have_no_names() {
    let quiet = |ran: u32, verdict: &str| read(&format!("Ran {ran} tests in 0.1s\n\n{verdict}\n"), 0);
    assert_eq!(compare(&quiet(3, "OK"), &quiet(4, "OK")), "");
    for head in [quiet(2, "OK"), quiet(4, "OK (skipped=1)")] {
        assert_eq!(compare(&quiet(3, "OK"), &head), "-1 that the output does not name");
    }
    assert_eq!(compare(&quiet(3, "FAILED (failures=1)"), &quiet(3, "FAILED (errors=1)")), "?");
    assert_eq!(compare(&read(&sample("unittest-quiet"), 1), &quiet(4, "OK (skipped=1)")), "");
    let one_more = sample("unittest").replace("(n=2)", "(n=3)");
    assert!(compare(&read(&sample("unittest"), 1), &read(&one_more, 1)).ends_with("(n=3)"));
}

#[test]
fn no_mangled_output_turns_a_failing_exit_into_a_pass() {
    let mut random = fastrand::Rng::with_seed(7);
    let all = SUITES.map(|(name, ..)| sample(name)).concat();
    let lines: Vec<_> = all.lines().collect();
    for _ in 0..100 {
        let start = random.usize(..lines.len());
        let kept = lines[start..].iter().take(80).filter(|_| random.u8(..8) > 0);
        let head = read(&kept.copied().collect::<Vec<_>>().join("\n").replace('2', "99999999999"), 1);
        assert!(matches!(verdict(CommandKind::Test, &run("+a"), &head), Verdict::Worse(_)));
    }
    assert_eq!(counts(&with_reports("", &[&"<a>".repeat(100_000)], 0)), None);
}

#[test]
fn mending_a_crash_under_tap_loses_no_test() {
    let run = |points: &str, file: &str, exit_code| {
        let text =
            format!("TAP version 13\n# Subtest: t.js\n{points}    1..2\n{file} 1 - t.js # time=9ms\n1..1\n");
        read(&text, exit_code)
    };
    let crashed = "    not ok 1 - one # time=1ms\n    not ok 2 - child test left in queue: t.test two\n";
    let mended = "    ok 1 - one # time=1ms\n    ok 2 - two # time=1ms\n";
    assert_eq!(compare(&run(crashed, "not ok", 1), &run(mended, "ok", 0)), "");
}

#[test]
fn a_runner_that_stops_at_an_old_failure_says_nothing_of_the_rest() {
    let pytest = format!("!!!!!!!! stopping after 1 failures !!!!!!!!\n{}", sample("pytest"));
    let cargo = sample("libtest-quiet").replace("error: 1 target failed", "");
    let maven = format!("{}[INFO] app ........ SKIPPED\n", sample("surefire"));
    for stopped in [read(&pytest, 1), read(&cargo, 101), read(&maven, 1)] {
        assert_eq!(compare(&stopped, &stopped), "?");
    }
}
