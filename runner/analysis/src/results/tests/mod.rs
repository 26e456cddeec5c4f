//! Read against what the real runners printed. `samples/record` makes the samples.

mod lint;
mod oddities;

use super::*;

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{}/src/results/samples/{name}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn read(output: &str, exit_code: i32) -> TestResults {
    parse(&Untrusted::new(output), &[], exit_code)
}

fn counts(results: &TestResults) -> Option<(u32, u32, u32)> {
    let counts = results.counts();
    Some((counts.passed?, counts.failed?, counts.skipped?))
}

fn names(list: &[Untrusted]) -> Vec<&str> {
    list.iter().map(Untrusted::as_data).collect()
}

/// A TAP run, where `+a` passes, `-a` fails and `~a` is skipped.
fn run(tests: &str) -> TestResults {
    let line = |test: &str| match test.split_at(1) {
        ("+", name) => format!("ok - {name}\n"),
        ("-", name) => format!("not ok - {name}\n"),
        (_, name) => format!("ok - {name} # SKIP\n"),
    };
    let lines: Vec<_> = tests.split_whitespace().map(line).collect();
    read(&format!("1..{}\n{}", lines.len(), lines.concat()), i32::from(tests.contains('-')))
}

/// Each sample, its passes, the name of its failure, and whether it names every test.
const SUITES: [(&str, u32, &str, bool); 25] = [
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
    ("go", 2, "example.com/calc TestSubtracts", true),
    ("go-json", 2, "example.com/calc TestSubtracts", true),
    ("surefire", 2, "subtracts(MathTest)", false),
    ("surefire-junit", 2, "MathTest::subtracts", true),
    ("ctest", 2, "subtracts", true),
    ("bats", 2, "subtracts", true),
];

#[test]
fn every_runner_gives_its_counts_and_names_its_failure() {
    for (name, passed, failure, all_named) in SUITES {
        let results = read(&sample(name), 1);
        assert_eq!(counts(&results), Some((passed, 1, 1)), "{name}");
        assert_eq!(names(&results.failures())[0], failure, "{name}");
        assert_eq!((results.trouble, results.unnamed.total() == 0), (None, all_named), "{name}");
        assert!(compare(&results, &results).clean(), "{name}");
    }
}

#[test]
fn every_runner_shows_a_new_failure_and_a_lost_test() {
    for (name, _, _, all_named) in SUITES {
        let base = read(&sample(name), 1);
        let other = |from: &str, to: &str| compare(&base, &read(&sample(name).replace(from, to), 1));
        assert!(names(&other("ubtracts", "ums").new_failures)[0].contains("ums"), "{name}");
        if all_named {
            assert_eq!(other("ultiplies", "ums").vanished.len(), 1, "{name}");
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
    assert_eq!((counts(&results), results.trouble), (Some((23, 11, 11)), None));
}

#[test]
fn tap_that_scripts_write_by_hand_is_read() {
    let results = read("1..2\nok  - a\nok  - b\nok 1 - no plan\n1..2\nok 1 - c\nok 2 - d\n", 0);
    assert_eq!((counts(&results), results.green()), (Some((5, 0, 0)), true));
}

#[test]
fn a_report_stands_in_for_the_text_of_the_same_run() {
    let report = [Untrusted::new(sample("pytest-junit"))];
    let once = parse(&Untrusted::new(sample("pytest-quiet")), &report, 1);
    assert_eq!((counts(&once), once.unnamed.total()), (Some((2, 1, 1)), 0));
    assert_eq!(
        counts(&parse(&Untrusted::new(sample("pytest-quiet").repeat(2)), &report, 1)),
        Some((4, 2, 2))
    );
    let surefire = parse(&Untrusted::new(sample("surefire")), &[Untrusted::new(sample("surefire-junit"))], 1);
    assert_eq!(counts(&surefire), Some((2, 1, 1)));
}

#[test]
fn names_survive_moved_lines_and_changing_messages() {
    for (name, from, to) in
        [("libtest", "(line 1)", "(line 9)"), ("tape", "at 1", "at 2"), ("tap-12", "at 1", "at 2")]
    {
        assert!(sample(name).contains(from));
        assert!(
            compare(&read(&sample(name), 1), &read(&sample(name).replace(from, to), 1)).clean(),
            "{name}"
        );
    }
    assert!(compare(&run("+t[12:00] +f0xdeadbeef01"), &run("+t[12:01] +f0xdeadbeef02")).clean());
}

#[test]
fn running_no_test_is_no_pass() {
    let none =
        ["\nRan 0 tests in 0.000s\n\nOK\n", "1..0\n", "1..1\nok 1 a # SKIP\n", "No tests were found!!!\n"];
    for output in none.iter().map(|text| (*text).to_owned()).chain([sample("pytest-none")]) {
        let results = read(&output, 0);
        assert_eq!((results.ran_tests(), results.green()), (Some(false), false), "{output}");
        assert!(!compare(&results, &results).clean());
    }
    for name in ["pytest-import-error", "unittest-import-error", "jest-import-error", "libtest-compile-error"]
    {
        let results = read(&sample(name), 1);
        assert_eq!(results.ran_tests(), Some(false), "{name}");
        assert!(compare(&results, &results).indistinguishable, "{name}");
        assert!(compare(&results, &run("+a")).clean(), "{name}");
    }
}

#[test]
fn an_unknown_runner_is_judged_by_its_exit_code() {
    let (good, bad) = (read("all fine\n", 0), read("PASSED\n", 1));
    assert_eq!((counts(&good), good.ran_tests(), good.green(), bad.green()), (None, None, true, false));
    assert!(compare(&bad, &good).clean());
    assert_eq!(compare(&good, &bad).new_failures.len(), 1);
    assert!(compare(&bad, &bad).indistinguishable);
    assert!(compare(&bad, &run("-a")).indistinguishable);
    assert_eq!(names(&compare(&run("+a"), &read("", 0)).vanished), ["a"]);
    assert_eq!(counts(&read(&sample("go-quiet"), 1)), None);
    assert!(read("?   \ta\t[no test files]\nok  \tb\t0.1s\n", 0).green());
    assert!(read("make[1]: Nothing to be done for 'check-am'.\n", 0).green());
}

#[test]
fn a_failure_that_no_test_explains_is_a_failure() {
    for (output, exit_code, why) in [
        ("1..1\nok 1 a\n".to_owned(), 1, "no test did"),
        ("1..2\nok 1 a\n".to_owned(), 0, "stopped before"),
        (sample("pytest-coverage"), 1, "coverage"),
        (sample("libtest-crash"), 101, "stopped before"),
        (sample("libtest-compile-error"), 101, "compile"),
        (sample("go-compile-error"), 1, "compile"),
        (sample("bats"), 137, "killed"),
    ] {
        let head = read(&output, exit_code);
        assert!(!head.green() && head.trouble.unwrap().contains(why), "{why}");
        let comparison = compare(&run("+a -subtracts"), &head);
        assert!(names(&comparison.new_failures).last().unwrap().contains(why));
        assert!(compare(&head, &head).indistinguishable);
    }
    assert!(!read(&sample("bats"), 0).green());
}

#[test]
fn only_what_got_worse_counts() {
    for (base, head, expected) in [
        ("+a -b", "+a -b +c", ["", "b", "", ""]),
        ("+a -b", "-a +b", ["a", "", "", ""]),
        ("+a", "+a -new ~later", ["new", "", "", ""]),
        ("+a -b", "+a", ["", "", "b", ""]),
        ("+a +b -c", "+a ~b ~c", ["", "", "", "b c"]),
        ("+a ~b", "+a -b", ["b", "", "", ""]),
        ("+a -a", "-a -a", ["a", "a", "", ""]),
        ("+a +a", "+a", ["", "", "a", ""]),
    ] {
        let found = compare(&run(base), &run(head));
        let lists = [found.new_failures, found.preexisting, found.vanished, found.newly_skipped];
        assert_eq!(lists.map(|list| names(&list).join(" ")), expected, "{base} to {head}");
    }
}

#[test]
fn counts_show_losses_where_tests_have_no_names() {
    let quiet = |ran: u32, verdict: &str| read(&format!("Ran {ran} tests in 0.1s\n\n{verdict}\n"), 0);
    assert!(compare(&quiet(3, "OK"), &quiet(4, "OK")).clean());
    assert_eq!(compare(&quiet(3, "OK"), &quiet(2, "OK")).vanished.len(), 1);
    assert_eq!(compare(&quiet(3, "OK"), &quiet(4, "OK (skipped=1)")).newly_skipped.len(), 1);
    assert!(compare(&quiet(3, "FAILED (failures=1)"), &quiet(3, "FAILED (errors=1)")).indistinguishable);
    assert!(compare(&read(&sample("unittest-quiet"), 1), &quiet(4, "OK (skipped=1)")).clean());
    let one_more = sample("unittest").replace("(n=2)", "(n=3)");
    assert_eq!(compare(&read(&sample("unittest"), 1), &read(&one_more, 1)).new_failures.len(), 1);
}

#[test]
fn clipped_output_hides_no_failure_and_invents_no_loss() {
    let whole = |last: &str| (1..=500).map(|n| format!("ok {n} test {n}\n")).collect::<String>() + last;
    let clipped = |last, exit_code| parse(&Untrusted::new(whole(last)).clipped(400), &[], exit_code);
    let green = clipped("1..500\n", 0);
    assert!(green.green() && counts(&green).is_none() && compare(&read(&whole(""), 0), &green).clean());
    let red = clipped("not ok 501 last\n", 1);
    assert_eq!(names(&compare(&green, &red).new_failures), ["last"]);
    assert!(compare(&red, &red).indistinguishable);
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
        assert!(!head.green() && !compare(&run("+a"), &head).clean());
    }
    assert_eq!(counts(&parse(&Untrusted::default(), &[Untrusted::new("<a>".repeat(100_000))], 0)), None);
}

#[test]
fn mending_a_crash_under_tap_loses_no_test() {
    let run = |points: &str, file: &str, exit_code| {
        let text =
            format!("TAP version 13\n# Subtest: t.js\n{points}    1..2\n{file} 1 - t.js # time=9ms\n1..1\n");
        parse(&Untrusted::new(text), &[], exit_code)
    };
    let crashed = "    not ok 1 - one # time=1ms\n    not ok 2 - child test left in queue: t.test two\n";
    let mended = "    ok 1 - one # time=1ms\n    ok 2 - two # time=1ms\n";
    assert_eq!(compare(&run(crashed, "not ok", 1), &run(mended, "ok", 0)), Comparison::default());
}

#[test]
fn an_old_failure_in_one_part_hides_no_new_one_in_another() {
    let joined =
        |second: &str| read(&format!("1..2\nok - a\nnot ok - b\n{}\n{second}\n", failure_mark(1, 2)), 1);
    let (base, head) = (joined("fine"), joined(&format!("broken{}", failure_mark(2, 2))));
    assert_eq!(names(&compare(&base, &head).new_failures), ["part 2 of 2 of the test command"]);
    assert!(compare(&base, &base).clean() && compare(&head, &head).clean() && compare(&head, &base).clean());
}

#[test]
fn a_runner_that_stops_at_an_old_failure_says_nothing_of_the_rest() {
    let pytest = format!("!!!!!!!! stopping after 1 failures !!!!!!!!\n{}", sample("pytest"));
    let cargo = sample("libtest-quiet").replace("error: 1 target failed", "");
    let maven = format!("{}[INFO] app ........ SKIPPED\n", sample("surefire"));
    for stopped in [read(&pytest, 1), read(&cargo, 101), read(&maven, 1)] {
        assert!(compare(&stopped, &stopped).indistinguishable);
    }
}

#[test]
fn a_target_that_make_takes_for_done_ran_no_test() {
    assert_eq!(read("make: 'test' is up to date.\n", 0).ran_tests(), Some(false));
}
