//! Repositories of several projects, and the tests nearest a change.

use super::*;

const GO: [(&str, &str); 4] = [
    ("api/go.mod", "module example.test/backend\n"),
    ("api/a_test.go", ""),
    ("cli/go.mod", "module example.test/tool\n"),
    ("cli/a_test.go", ""),
];

fn owned(paths: &[&str]) -> Vec<String> {
    paths.iter().map(|path| (*path).to_owned()).collect()
}

fn wanting(tree: &[(&str, &str)], wanted: &[&str]) -> Plan {
    let mut files = Files::new(tree.iter().map(|(path, _)| (*path).to_owned()).collect());
    files.contents.extend(tree.iter().map(|(path, text)| ((*path).to_owned(), (*text).to_owned())));
    detect(
        &files,
        None,
        &GivenCommands { wanted: Some(owned(wanted)), ..GivenCommands::default() },
        &SandboxFacts::default(),
    )
}

#[test]
fn only_wanted_projects_are_set_up_and_keep_their_steps_of_ci() {
    let ci = "on: pull_request\njobs:\n  api:\n    steps:\n    - {run: go test ./..., working-directory: api}\n  \
              cli:\n    steps:\n    - run: cd cli && go test -race ./...\n  yaml:\n    steps:\n    - run: yamllint .\n";
    let tree = [&GO[..], &[(CI, ci), ("steps/a.yaml", "")]].concat();
    let none = wanting(&tree, &["steps/a.yaml"]);
    assert_eq!((tests(&none), lint(&none)), (String::new(), "yamllint .".to_owned()));
    assert!(!none.ecosystems.contains(&super::GO) && !setup(&none).contains("go "));
    assert_eq!(none.left_out, ["api", "cli"]);
    let one = wanting(&tree, &["cli/main.go"]);
    assert_eq!((tests(&one), one.left_out), ("cd cli && go test -race ./...".to_owned(), owned(&["api"])));
}

#[test]
fn a_step_that_enters_one_project_stands_for_no_other_s_tests() {
    let ci = "on: pull_request\njobs:\n  cli:\n    steps:\n    - run: cd cli && go test ./...\n";
    assert_has(
        &tests(&wanting(&[&GO[..], &[(CI, ci)]].concat(), &["api", "cli"])),
        &["cd api", "cd cli"],
        &[],
    );
}

#[test]
fn a_project_that_the_root_s_tests_use_is_always_set_up() {
    let ci = "on: pull_request\njobs:\n  all:\n    steps:\n    - run: bash test.sh api/\n";
    let tree = [&GO[..], &[(CI, ci), ("test.sh", "./drive $1")]].concat();
    assert_eq!(wanting(&tree, &[]).left_out, ["cli"]);
}

#[test]
fn a_project_that_is_usually_left_out_joins_when_it_is_wanted() {
    let tree = [("go.mod", ""), ("a_test.go", ""), ("x/sdk/go.mod", ""), ("x/sdk/a_test.go", "")];
    assert_has(&tests(&wanting(&tree, &["x/sdk/a.go"])), &["cd x/sdk"], &[]);
    assert_has(&tests(&wanting(&tree, &["a.go"])), &["go test"], &["sdk"]);
}

#[test]
fn a_report_names_projects_by_folder_package_or_file() {
    let tree = [&GO[..], &[("cli/flags.go", ""), ("steps/mean.sh", ""), ("README.md", "")]].concat();
    let (parts, files) = (plan(&tree).parts, owned(&tree.iter().map(|(path, _)| *path).collect::<Vec<_>>()));
    for (text, named) in [
        ("The API is down.", "api"),
        ("importing example.test/tool panics", "cli"),
        ("see flags.go:12", "cli/flags.go"),
        ("at /home/me/src/steps/mean.sh, line 3", "steps/mean.sh"),
        ("all of steps/ is wrong", "steps"),
        ("README.md promises more steps", ""),
    ] {
        assert_eq!(parts.named_in(text, &files).join(" "), named, "{text}");
    }
}

#[test]
fn a_file_outside_every_project_has_only_the_tests_beside_it_or_above_it() {
    let parts = wanting(&GO, &[]).parts;
    let has = |path, test| parts.may_have_tests(path, &owned(&["api/a_test.go", test]));
    assert!(has("steps/a/run.sh", "steps/tests/a.sh") && has("steps/a/run.sh", "tests/a.sh"));
    assert!(has("api/a.go", "README") && !has("steps/a/run.sh", "steps/b/tests/b.sh"));
}

#[test]
fn a_known_runner_is_given_the_nearest_tests_in_place_of_its_own() {
    let files = owned(&[
        "tests/conftest.py",
        "tests/test_calc.py",
        "tests/test_edited.py",
        "tests/test_far.py",
        "tests/calc.rs",
        "test/calc.test.js",
        "test/far.test.js",
        "src/other_test.go",
        "far/far_test.go",
    ]);
    let tree: Vec<_> = files.iter().map(|path| (path.as_str(), "")).collect();
    let tree = [&tree[..], &[("package.json", r#"{"scripts": {"test": "jest test"}}"#)]].concat();
    let changed = owned(&["src/calc.x", "tests/test_edited.py"]);
    for (command, narrowed) in [
        ("pytest tests --cov src", Some("pytest tests/test_edited.py tests/test_calc.py --cov src")),
        (
            "python3 -m unittest discover -s tests",
            Some("python3 -m unittest tests/test_edited.py tests/test_calc.py"),
        ),
        ("go test -race ./...", Some("go test -race ./src")),
        ("cargo test --workspace", Some("cargo test --test calc --workspace")),
        ("npm test", Some("jest test/calc.test.js")),
        ("./own-runner", None),
    ] {
        let plan =
            detect_with(&tree, None, &CommandOverrides { test: Some(command.into()), ..Default::default() });
        let found =
            first_test(&plan).leaves().into_iter().find_map(|leaf| nearest_tests(leaf, &changed, &files));
        assert_eq!(found.as_ref().map(|check| check.shown.as_data()), narrowed);
        assert!(found.is_none_or(|check| check.script.contains("calc") || check.script.contains("./src")));
    }
}
