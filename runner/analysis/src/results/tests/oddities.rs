//! Odd but ordinary output, which must neither hide a regression nor invent one.

use super::*;

/// In the order of their names.
fn cases(run: &CheckRun) -> Vec<(&str, Status)> {
    let all = &run.tests.as_ref().unwrap().cases;
    all.iter().flat_map(|(name, statuses)| statuses.iter().map(|status| (name.as_data(), *status))).collect()
}

fn node_spec(lines: &str, failed: u32) -> CheckRun {
    read(&format!("{lines}\nℹ tests 2\nℹ pass {}\nℹ fail {failed}\n", 2 - failed), failed as i32)
}

#[test]
fn ctest_names_may_hold_capitals_and_a_program_that_was_not_built_has_not_run() {
    let ctest = |results: &[&str], exit_code| {
        let lines = results.iter().map(|result| format!("1/4 Test #1: {result}   0.00 sec\n"));
        read(&(lines.collect::<String>() + "50% tests passed\n"), exit_code)
    };
    let results = [
        "parses JSON input ...   Passed",
        "a ...Subprocess aborted***Exception:",
        "b ...***Not Run (Disabled)",
        "c ...***Failed  Required regular expression not found. Regex=[x\n]",
    ];
    let statuses = [Status::Failed, Status::Skipped, Status::Failed, Status::Passed];
    let expected: Vec<_> = ["a", "b", "c", "parses JSON input"].into_iter().zip(statuses).collect();
    assert_eq!(cases(&ctest(&results, 8)), expected);

    let unbuilt = ctest(&["a ...***Not Run"], 8);
    assert!(!passes_a_test(&unbuilt) && compare(&unbuilt, &unbuilt) == "?");
}

#[test]
fn a_result_is_found_beside_a_hash_and_behind_a_tests_own_output() {
    let results = node_spec("✔ ignores # comments (1.5ms)\n50%✖ progress (2ms)", 1);
    assert_eq!(cases(&results), [("ignores # comments", Status::Passed), ("progress", Status::Failed)]);

    let mocha = read("ok 1 a\n50%ok 2 progress\nok 3 c\n# tests 3\n# pass 3\n# fail 0\n1..3\n", 0);
    assert!(is_green(&mocha) && cases(&mocha).contains(&("progress", Status::Passed)));
    assert_eq!(cases(&read("1..2\nok 1 a\ntook 2 ms\nok 2 b\n", 0)).len(), 2);
}

#[test]
fn totals_that_got_worse_are_never_clean() {
    let unread = compare(&node_spec("✔ a (1ms)", 0), &node_spec("✔ a (1ms)", 1));
    assert_eq!(unread, "it fails, and names no failure");

    let tape = |second: &str, failed| {
        let points = format!("# parse\nnot ok 1 a\n{second} 2 b\n1..2\n");
        read(&format!("TAP version 13\n{points}# tests 2\n# pass  {}\n# fail  {failed}\n", 2 - failed), 1)
    };
    assert_eq!(
        compare(&tape("ok", 1), &tape("not ok", 2)),
        "the runner's count of failures rose from 1 to 2"
    );
    assert_eq!(compare(&read(&sample("bats"), 0), &read(&sample("bats"), 1)), "it now exits with 1");
}

#[test]
fn an_old_failure_hides_no_subtest_target_or_doctest_file() {
    let junit = |failures: usize| {
        let case = format!("<testcase name='table'>{}</testcase>", "<failure/>".repeat(failures));
        with_reports("", &[&format!("<testsuite>{case}</testsuite>")], 1)
    };
    assert_eq!(compare(&junit(1), &junit(2)), "table");

    let cargo = |more: &str| read(&format!("{}\n{more}\n", sample("libtest").trim_end()), 101);
    assert!(compare(&cargo(""), &cargo("    `--test ui`")).contains("stopped before"));

    let unittest = |headings: &[&str]| {
        let failures: String =
            headings.iter().map(|it| format!("{}\nFAIL: {it}\n", "=".repeat(70))).collect();
        read(&format!("{failures}Ran 3 tests in 0.1s\n\nFAILED (failures={})\n", headings.len()), 1)
    };
    let new = compare(&unittest(&["old (a.T)"]), &unittest(&["old (a.T)", "/work/README.rst"]));
    assert_eq!(new, "/work/README.rst");
}

fn jest(lines: &str, counts: &str) -> CheckRun {
    read(&format!("PASS ./a.test.js\n{lines}\n\nTest Suites: 1 total\nTests: {counts} total\n"), 0)
}

#[test]
fn a_file_that_jest_skips_hides_no_lost_test() {
    let with = |second: &str| jest(&format!("  ✓ a\n  ✓ {second}"), "1 skipped, 2 passed, 3");
    assert_eq!(compare(&with("b"), &with("new")), "-a.test.js > b");
}

#[test]
fn what_differs_from_run_to_run_loses_no_test() {
    let go = |n| read(&format!("=== RUN T\n--- PASS: T//tmp/T{n}/001/a (0.00s)\nok  \tg\t0.1s\n"), 0);
    let port = |n| read(&format!("1..1\nok 1 - listens on port {n}\n"), 0);
    let long_title = |n| jest(&format!("  valid\n    ✓ f() {{\n  }} ({n} ms)\n    ✓ b"), "2 passed, 2");
    let ava = |file: &str| read(&format!("1..1\nok 1 - {file}adds\n"), 0);
    for (base, head) in [
        (go(107), go(796)),
        (port(36912), port(40211)),
        (long_title(12), long_title(33)),
        (ava(""), ava("test › ")),
    ] {
        assert_eq!(compare(&base, &head), "");
    }
    assert_eq!(compare(&run("+issue_12345"), &run("+issue_12346")), "-issue_12345");
    assert!(is_green(&jest("  ✓ a\n\n  ●  Cannot log after tests are done. Did you forget?", "1 passed, 1")));
}

#[test]
fn a_runner_that_a_test_starts_is_part_of_that_test() {
    let result = |passed| format!("test result: ok. {passed} passed; 0 failed; 0 ignored\n");
    for inner in [format!("running 1 test\n{}", result(1)), "running 1 test\n".to_owned()] {
        let outer = read(&format!("running 2 tests\ntest a ... ok\n{inner}test b ... ok\n{}", result(2)), 0);
        assert_eq!((counts(&outer), is_green(&outer)), (Some((2, 0, 0)), true));
    }
    let starts = "=== test session starts ===\n";
    let captured = format!("--- Captured stdout call ---\n{starts}=== 5 passed in 0.01s ===\n");
    let outer = format!("{starts}=== FAILURES ===\n{captured}=== 1 failed, 1 passed in 0.1s ===\n");
    assert_eq!(counts(&read(&outer.repeat(2), 1)), Some((2, 2, 0)));
}

#[test]
fn a_crash_inside_a_test_is_a_failure_of_that_test() {
    let rust = "running 1 test\n\nthread 'deep' has overflowed its stack\n";
    let go = "=== RUN   TestDeep\nfatal error: stack overflow\nFAIL\tg\t0.1s\n";
    let read = |output: &str, exit_code| parse(&Untrusted::new(output), &[], exit_code);
    assert!(!read(rust, 101).failed_before_any_test() && !read(go, 1).failed_before_any_test());
    assert!(read("TAP version 13\nError: Cannot find module './new'\n", 1).failed_before_any_test());
}

#[test]
fn a_minitest_spec_keeps_its_whole_name() {
    let output = "A::#b#test_0001_x = y = 0.00 s = E\nA::#b#test_0002_z = 0.00 s = .\n\nFinished in 0.1s\n\n  \
                  1) Error:\nA::#b#test_0001_x = y:\nRuntimeError: x\n\n\
                  2 runs, 1 assertions, 0 failures, 1 errors, 0 skips\n";
    let results = parse(&Untrusted::new(output), &[], 1);
    let expected = [("A::#b#test_0001_x = y", Status::Failed), ("A::#b#test_0002_z", Status::Passed)];
    assert_eq!(results.cases().collect::<Vec<_>>(), expected);
}

#[test]
fn a_target_that_rustc_lacks_is_a_missing_tool() {
    let output = "error[E0463]: can't find crate for `core`\n  |\n  = note: the `thumb` target may not be installed\n\n\
                  error: could not compile `a` (lib) due to 1 previous error\n";
    let why = Untrusted::new("the `thumb` target may not be installed");
    assert_eq!(read(output, 101).end, CheckEnd::CouldNotRun { why });
}

#[test]
fn a_ruby_error_is_named_and_its_trace_is_not() {
    let failed = |error: &str| Untrusted::new(format!("{error}\n{}", "\tfrom a.rb:1:in 'b'\n".repeat(20)));
    let gem = "Could not find gem 'a' in locally installed gems";
    assert_eq!(cause(&failed(&format!("resolver.rb:3:in 'c': {gem}. (Bundler::GemNotFound)"))), gem);
    assert_eq!(cause(&failed("it broke")), "it broke");
}
