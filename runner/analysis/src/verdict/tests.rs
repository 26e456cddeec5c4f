use runner_record::TreeId;
use runner_record::event::{TestEvidence, TestStatus};

use super::*;

/// `tests` is a list such as `a b! c- d?`: passed, failed, skipped, not loaded.
fn run(end: CheckEnd, tests: &str) -> CheckRun {
    let mut evidence = TestEvidence::default();
    for test in tests.split_whitespace() {
        let (status, count) = match test.chars().last() {
            Some('!') => (TestStatus::Failed, Some(&mut evidence.failed)),
            Some('-') => (TestStatus::Skipped, Some(&mut evidence.skipped)),
            Some('?') => (TestStatus::NotLoaded, None),
            _ => (TestStatus::Passed, Some(&mut evidence.passed)),
        };
        count.into_iter().for_each(|count| *count += 1);
        evidence
            .cases
            .entry(Untrusted::new(test.trim_end_matches(['!', '-', '?'])))
            .or_default()
            .push(status);
    }
    let (exit_code, tests) = (i32::from(end != CheckEnd::Passed), (!tests.is_empty()).then_some(evidence));
    CheckRun {
        sandbox: None,
        tree: TreeId::default(),
        exit_code,
        end,
        tests,
        diagnostics: Vec::new(),
        cut: false,
    }
}

/// A run that got to its end.
fn whole(tests: &str) -> CheckRun {
    run(if tests.contains(['!', '?']) { CheckEnd::Failed } else { CheckEnd::Passed }, tests)
}

fn stopped(tests: &str) -> CheckRun {
    run(CheckEnd::Stopped { why: Untrusted::new("it stopped") }, tests)
}

fn unable() -> CheckRun {
    run(CheckEnd::CouldNotRun { why: Untrusted::new("go: command not found") }, "")
}

fn lint(end: CheckRun, found: &[(u32, &str)]) -> CheckRun {
    let diagnostic = |(line, message): &(u32, &str)| Diagnostic {
        file: Untrusted::new("a.py"),
        line: Some(*line),
        message: Untrusted::new(*message),
    };
    CheckRun { diagnostics: found.iter().map(diagnostic).collect(), ..end }
}

fn red_lint(found: &[(u32, &str)]) -> CheckRun {
    lint(run(CheckEnd::Failed, ""), found)
}

fn evidence(kind: CommandKind, base: &[CheckRun], head: &[CheckRun]) -> CheckEvidence {
    let (check, origin, source, command, rewritten) = Default::default();
    let (base, head) = (base.to_vec(), head.to_vec());
    CheckEvidence { kind, check, origin, source, command, base, head, rewritten, base_version: false }
}

/// Pass, Worse, Cannot run, Inconclusive or Not run.
fn letter(evidence: &CheckEvidence) -> char {
    let mut abridged = evidence.clone();
    abridge(&mut abridged);
    assert_eq!(judge(&abridged), judge(evidence));
    match judge(evidence).verdict {
        Verdict::Pass => 'P',
        Verdict::Worse(_) => 'W',
        Verdict::Unknown(Gap::CannotRun(_)) => 'C',
        Verdict::Unknown(Gap::Inconclusive(_)) => 'I',
        Verdict::Unknown(Gap::NotRun) => 'N',
    }
}

fn of_tests(base: &[CheckRun], head: &[CheckRun]) -> char {
    letter(&evidence(CommandKind::Test, base, head))
}

/// Each row is a base, and each column a head, in the order of `states`.
fn table(kind: CommandKind, states: [Vec<CheckRun>; 6]) -> Vec<String> {
    states
        .iter()
        .map(|base| states.iter().map(|head| letter(&evidence(kind, base, head))).collect())
        .collect()
}

#[test]
fn every_pair_of_base_and_head_has_its_verdict() {
    let twice = |run: CheckRun| vec![run.clone(), run];
    let timed_out = || vec![run(CheckEnd::TimedOut, "")];
    let tests =
        [twice(whole("a b")), twice(whole("a b!")), twice(stopped("a")), vec![unable()], timed_out(), vec![]];
    assert_eq!(table(CommandKind::Test, tests), ["PWWWWN", "PPWWWN", "PIIIIN", "PWCCCC", "PWCCCC", "NNNNNN"]);
    let red = vec![red_lint(&[(1, "unused")])];
    let lints = [vec![whole("")], red, vec![stopped("")], vec![unable()], timed_out(), vec![]];
    assert_eq!(table(CommandKind::Lint, lints), ["PWWWWN", "PPWWWN", "PIIIIN", "PICCCC", "PICCCC", "NNNNNN"]);
}

#[test]
fn what_is_unknown_goes_to_a_person_only_if_it_is_tests_that_ran() {
    let allows = |kind, base: CheckRun| (RULES.allows)(&evidence(kind, &[base], &[stopped("")]));
    assert!(!allows(CommandKind::Test, stopped("")) && !allows(CommandKind::Lint, whole("")));
    assert!(allows(CommandKind::Lint, stopped("")) && allows(CommandKind::Test, unable()));
}

#[test]
fn a_failure_is_old_only_if_it_repeats_and_flaky_only_if_the_base_flakes() {
    let (green, red) = (whole("a b"), whole("a b!"));
    for (base, head, verdict) in [
        (vec![&red], vec![&red], 'I'),
        (vec![&red, &red], vec![&red], 'P'),
        (vec![&red, &green], vec![&red, &red], 'W'),
        (vec![&red, &green], vec![&red, &green], 'P'),
        (vec![&green, &green], vec![&red, &green], 'W'),
        (vec![&red, &red, &stopped("a")], vec![&red], 'I'),
        (vec![&green], vec![&stopped("a"), &green], 'W'),
        (vec![&green, &stopped("a")], vec![&stopped("a"), &green], 'P'),
    ] {
        let [base, head] = [base, head].map(|runs| runs.into_iter().cloned().collect::<Vec<_>>());
        assert_eq!(of_tests(&base, &head), verdict, "{base:?} {head:?}");
    }
}

#[test]
fn tests_of_one_name_are_told_apart() {
    assert_eq!(of_tests(&[whole("a! a"), whole("a! a")], &[whole("a a!")]), 'W');
}

#[test]
fn a_test_that_breaks_before_an_old_stop_is_still_worse() {
    assert_eq!(of_tests(&[stopped("a b!"), stopped("a b!")], &[stopped("a! b!")]), 'W');
}

#[test]
fn a_test_that_ran_must_still_run_unless_the_change_rewrote_it() {
    for (head, verdict) in [("a c", 'W'), ("a b-", 'W'), ("", 'W'), ("a b c", 'P')] {
        assert_eq!(of_tests(&[whole("a b")], &[whole(head)]), verdict, "{head}");
    }
    assert_eq!(of_tests(&[whole("a[1] a[2]")], &[whole("a[3] a[4]")]), 'P');
    let renamed = evidence(CommandKind::Test, &[whole("a b")], &[whole("a c")]);
    assert_eq!(letter(&CheckEvidence { rewritten: vec![Untrusted::new("b")], ..renamed }), 'P');
}

#[test]
fn tests_with_no_names_are_compared_by_their_totals() {
    for (head, verdict) in [("a", 'W'), ("a c b-", 'W'), ("a b c", 'P')] {
        assert_eq!(of_tests(&[unnamed(whole("a b"))], &[unnamed(whole(head))]), verdict, "{head}");
    }
}

#[test]
fn a_file_that_loads_on_neither_tree_is_named_and_a_new_one_is_worse() {
    let old = judge(&evidence(CommandKind::Test, &[whole("a m?"), whole("a m?")], &[whole("a m?")]));
    assert_eq!((old.verdict, old.not_loaded), (Verdict::Pass, vec![Untrusted::new("m")]));
    let new = judge(&evidence(CommandKind::Test, &[whole("a b")], &[whole("a m?")]));
    assert_eq!(new.verdict, Verdict::Worse(vec![Regression::NotLoaded(Untrusted::new("m"))]));
}

#[test]
fn a_diagnostic_that_only_moved_is_old_and_its_twin_is_new() {
    let judged =
        |base: CheckRun, head: CheckRun| judge(&evidence(CommandKind::Lint, &[base], &[head])).verdict;
    let old = [(3, "line of 90 is too long")];
    assert_eq!(judged(red_lint(&old), red_lint(&[(9, "line of 91 is too long")])), Verdict::Pass);
    let twin = [(1, old[0].1), old[0]];
    let worse = Verdict::Worse(vec![Regression::Diagnostic(red_lint(&twin).diagnostics[0].clone())]);
    assert_eq!(judged(red_lint(&old), red_lint(&twin)), worse);
    assert_eq!(judged(lint(stopped(""), &old), lint(stopped(""), &twin)), worse);
}

fn unnamed(mut run: CheckRun) -> CheckRun {
    if let Some(tests) = &mut run.tests {
        (tests.unnamed, tests.cases) = (tests.passed + tests.failed, Default::default());
    }
    run
}

#[test]
fn taking_evidence_away_never_turns_a_refusal_into_a_pass() {
    let mut random = fastrand::Rng::with_seed(13);
    let mut refusals = 0;
    for _ in 0..20_000 {
        let kind = if random.bool() { CommandKind::Test } else { CommandKind::Lint };
        let mut any_run = || {
            let marks = ["", "", "", "", "!", "-", "?"];
            let tests: String = ["a", "a", "b", "c"]
                .iter()
                .flat_map(|name| {
                    [format!("{name}{} ", marks[random.usize(..7)])].into_iter().take(random.usize(..6))
                })
                .collect();
            let found = &[(1, "x"), (2, "y")][random.usize(..2)..][..1];
            match (random.u8(..8), kind) {
                (0, _) => unable(),
                (1, CommandKind::Test) => stopped(&tests),
                (_, CommandKind::Test) => whole(&format!("z {tests}")),
                (1, _) => lint(stopped(""), found),
                (2..5, _) => red_lint(found),
                _ => whole(""),
            }
        };
        let runs = [any_run(), any_run(), any_run(), any_run()];
        let full = evidence(kind, &runs[random.usize(..2)..2], &runs[2..random.usize(3..=4)]);
        if letter(&full) == 'P' {
            continue;
        }
        refusals += 1;
        let mut less = full.clone();
        let side = if random.bool() { &mut less.base } else { &mut less.head };
        let at = random.usize(..side.len());
        match random.u8(..3) {
            0 => side.clear(),
            1 => side.iter_mut().for_each(|run| *run = unnamed(run.clone())),
            _ => {
                side[at].cut = true;
                side[at].diagnostics.clear();
                side[at].tests.iter_mut().for_each(|tests| tests.cases.retain(|_, _| random.bool()));
            }
        }
        assert_ne!(letter(&less), 'P', "{full:#?}\n{less:#?}");
    }
    assert!(refusals > 5_000);
}
