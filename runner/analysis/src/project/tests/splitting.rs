//! The parts of a script, run by a real shell and a real make.

use super::*;

/// The exit code and the output of each part of the test command, or `None` if it has none.
fn run_parts(tree: &[(&str, &str)], test: &str) -> Option<Vec<(i32, String)>> {
    let dir = tempfile::tempdir().unwrap();
    for (path, text) in tree {
        std::fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
        std::fs::write(dir.path().join(path), text).unwrap();
    }
    let plan = detect_with(tree, None, &CommandOverrides { test: Some(test.into()), ..Default::default() });
    let run = |leaf: &&Check| {
        let output =
            std::process::Command::new("bash").args(["-c", &leaf.script]).current_dir(&dir).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap().trim().to_owned())
    };
    let whole = first_test(&plan);
    (!whole.parts.is_empty()).then(|| whole.leaves().iter().map(run).collect())
}

#[test]
fn each_part_keeps_the_variables_folder_and_arguments_of_its_script() {
    let script = "#!/bin/bash\nset -e\ncd \"$(dirname \"${BASH_SOURCE[0]}\")\"\nexport A='é; b'\necho starting\n\
        ls $1 >&2 || status=1\nprintenv A B && cat data\ncat <<E\nx && y\nE\nexit $status\n";
    let parts = run_parts(&[("t/all.sh", script), ("t/data", "here")], "B=2 bash t/all.sh gone").unwrap();
    assert_eq!(
        parts,
        [(2, ""), (0, "é; b\n2"), (0, "here"), (0, "x && y")].map(|(code, text)| (code, text.to_owned()))
    );
}

#[test]
fn each_line_of_a_recipe_keeps_make_s_variables() {
    let makefile = "export A := $(shell echo 1)\nCAT = cat\ntest: data\n\t@false\n\t@printenv A B\n\t@$(CAT) $$PWD/data\n\t@bash more.sh\n\
        data:\n\t@echo made > data\n";
    let more = "x=$(pwd)\nfalse\ncat $x/data\n";
    let parts = run_parts(&[("Makefile", makefile), ("more.sh", more)], "make -s test B=2").unwrap();
    let expected = [(0, ""), (2, ""), (0, "1\n2"), (0, "made"), (2, ""), (0, "made")];
    assert_eq!(parts, expected.map(|(code, text)| (code, text.to_owned())));
}

#[test]
fn a_script_whose_parts_depend_on_each_other_is_not_split() {
    for script in [
        "for f in $(ls t); do pytest $f || status=1; done\npytest b\nexit $status",
        "out=$(pytest a)\npytest b",
        "dir=$(mktemp -d)\npytest $dir\npytest b",
        "./server &\npytest a\npytest b",
        "run() { pytest $1; }\nrun a\nrun b",
        "pytest 'a",
    ] {
        assert_eq!(run_parts(&[("test.sh", script)], "bash test.sh"), None, "{script}");
    }
    assert_eq!(run_parts(&[("Makefile", "test: a\n\tpytest $<\n\tpytest b\n")], "make test"), None);
}

#[test]
fn each_turn_of_a_plain_loop_is_a_part() {
    let script = "status=0\nfor file in t/*.txt gone; do\n  cat \"$file\" || status=1\ndone\nexit $status\n";
    let parts =
        run_parts(&[("test.sh", script), ("t/a.txt", "a"), ("t/b.txt", "b")], "bash test.sh").unwrap();
    assert_eq!(parts, [(0, "a"), (0, "b"), (1, "")].map(|(code, text)| (code, text.to_owned())));
}
