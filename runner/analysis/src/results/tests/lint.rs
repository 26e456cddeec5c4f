use runner_record::event::Observation;

use super::*;

fn lint(output: &str, exit_code: i32) -> Observation {
    let output = Untrusted::new(output);
    Observation {
        sandbox: 0,
        tree: String::new(),
        command: Untrusted::default(),
        exit_code,
        timed_out: false,
        output,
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
        let new = compare_lint(&lint("", 0), &lint(&output, 1)).new;
        assert_eq!(
            (new.len(), new[0].file.clone(), new[0].line),
            (count, Some(Untrusted::new(file)), Some(line))
        );
        let moved = regex!(r"\b[1248]\b").replace_all(&output, "77");
        let same = compare_lint(&lint(&output, 1), &lint(&moved, 1));
        assert_eq!(
            (same.new.len(), same.preexisting.len(), same.indistinguishable),
            (0, count, false),
            "{file}"
        );
        assert_eq!(compare_lint(&lint(&output, 1), &lint(&format!("{moved}{output}"), 1)).new.len(), count);
    }
}

#[test]
fn lint_failures_that_name_nothing_are_never_taken_for_old() {
    assert_eq!(compare_lint(&lint("bad", 1), &lint("a.py:1: warning", 0)), LintComparison::default());
    assert_eq!(compare_lint(&lint("", 0), &lint("bad", 1)).new.len(), 1);
    assert!(compare_lint(&lint("bad", 1), &lint("bad", 1)).indistinguishable);
    assert!(compare_lint(&lint("a.py:1: x", 1), &lint("a.py:1: x\nblack: not found", 127)).indistinguishable);
}

#[test]
fn an_old_finding_of_one_linter_hides_no_new_failure_of_another() {
    let joined = |second: &str| {
        let output = Untrusted::new(format!("a.py:1:1: old\n{}\n{second}\n", failure_mark(1, 2)));
        let (tree, command) = Default::default();
        Observation { sandbox: 1, tree, command, exit_code: 1, timed_out: false, output }
    };
    let (base, head) = (joined(""), joined(&failure_mark(2, 2)));
    assert_eq!(compare_lint(&base, &head).new[0].message.as_data(), "part 2 of 2 of the lint command fails");
    assert_eq!(compare_lint(&head, &head).new, []);
}

#[test]
fn findings_below_a_heading_belong_to_its_file() {
    let unused = |file: &str| format!("/work/{file}\n  1:7  error  'b' is never used  no-unused-vars\n\n");
    let (base, head) = (unused("a.js") + &unused("app/[id]/page.js"), unused("app/[id]/page.js"));
    assert_eq!(compare_lint(&lint(&base, 1), &lint(&head, 1)).new, []);

    let base = "  index.js:1:7\n  ✖  1:7  a is never used.  no-unused-vars\n";
    let head = format!("{base}  ✖  2:1  foo is not defined.  no-undef\n");
    let new = compare_lint(&lint(base, 1), &lint(&head, 1)).new;
    assert_eq!((new.len(), new[0].file.clone(), new[0].line), (1, Some(Untrusted::new("index.js")), Some(2)));
}
