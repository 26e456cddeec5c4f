//! Linters' output, on both trees.

use runner_record::event::Diagnostic;

use super::*;

fn lint(output: &str, code: i32) -> CheckRun {
    let linter =
        Check { keeps_going: true, is_linter: true, ..Check::plain(CommandKind::Lint, "linter", "") };
    check_run(&linter, &Exit { code, output: Untrusted::new(output), ..Exit::default() })
}

fn new_in(base: &CheckRun, head: &CheckRun) -> Vec<Diagnostic> {
    let diagnostic = |regression| {
        if let Regression::Diagnostic(found) = regression { found } else { panic!("{regression:?}") }
    };
    match verdict(CommandKind::Lint, base, head) {
        Verdict::Pass => Vec::new(),
        Verdict::Worse(all) => all.into_iter().map(diagnostic).collect(),
        Verdict::Unknown(gap) => panic!("{gap:?}"),
    }
}

#[test]
fn lint_findings_are_matched_wherever_they_have_moved() {
    for (output, count, file, line) in [
        (sample("ruff"), 4, "lint.py", 1),
        (sample("clippy"), 1, "src/lib.rs", 4),
        (sample("rustfmt"), 2, "src/lib.rs", 1),
        (sample("eslint"), 2, "lint.js", 1),
        (sample("shellcheck"), 1, "lint.sh", 2),
        ("./a.py:4:80: E501 line too long (81 > 79)\n".to_owned(), 1, "a.py", 4),
        ("a.ts(4,1): error TS2304: Cannot find name\n".to_owned(), 1, "a.ts", 4),
    ] {
        let new = new_in(&lint("", 0), &lint(&output, 1));
        assert_eq!(new.len(), count, "{file}");
        assert!(new.iter().any(|one| (one.file.as_data(), one.line) == (file, Some(line))), "{new:?}");
        let moved = regex::regex!(r"\b[1248]\b").replace_all(&output, "77");
        assert_eq!(new_in(&lint(&output, 1), &lint(&moved, 1)), [], "{file}");
        assert_eq!(new_in(&lint(&output, 1), &lint(&format!("{moved}{output}"), 1)).len(), count);
    }
}

#[test]
fn lint_failures_that_name_nothing_are_never_taken_for_old() {
    let judged = |base, head| verdict(CommandKind::Lint, &base, &head);
    assert_eq!(judged(lint("bad", 1), lint("a.py:1: warning", 0)), Verdict::Pass);
    assert!(matches!(judged(lint("", 0), lint("bad", 1)), Verdict::Worse(_)));
    assert!(matches!(judged(lint("bad", 1), lint("bad", 1)), Verdict::Unknown(Gap::Inconclusive(_))));
    assert!(matches!(
        judged(lint("a.py:1: x", 1), lint("a.py:1: x\nblack: not found", 127)),
        Verdict::Worse(_)
    ));
}

#[test]
fn a_warning_that_cannot_have_failed_the_command_is_no_regression() {
    let (error, warning) =
        ("/work/a.js\n  1:7  error  unused  no-unused\n", "  2:1  warning  console  no-console\n");
    assert_eq!(new_in(&lint("", 0), &lint(warning, 0)), []);
    assert_eq!(new_in(&lint(error, 1), &lint(&format!("{error}{warning}"), 1)), []);
    assert_eq!(new_in(&lint("", 0), &lint(&format!("/work/a.js\n{warning}"), 1)).len(), 1);
}

#[test]
fn findings_below_a_heading_belong_to_its_file() {
    let unused = |file: &str| format!("/work/{file}\n  1:7  error  'b' is never used  no-unused-vars\n\n");
    let (base, head) = (unused("a.js") + &unused("app/[id]/page.js"), unused("app/[id]/page.js"));
    assert_eq!(new_in(&lint(&base, 1), &lint(&head, 1)), []);

    let base = "  index.js:1:7\n  ✖  1:7  a is never used.  no-unused-vars\n";
    let head = format!("{base}  ✖  2:1  foo is not defined.  no-undef\n");
    let new = new_in(&lint(base, 1), &lint(&head, 1));
    assert_eq!((new.len(), new[0].file.as_data(), new[0].line), (1, "index.js", Some(2)));
}
