use super::*;

const CRATE: &str = "[package]\nname = 'a'\n[dependencies]\n";
const CI: &str = ".github/workflows/ci.yml";

#[test]
fn each_kind_of_project_gets_its_test_command() {
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[("Cargo.toml", CRATE)], "cargo test --no-fail-fast"),
        (&[("Cargo.toml", "[workspace]"), ("a/Cargo.toml", CRATE)], "cargo test --workspace --no-fail-fast"),
        (&[("go.mod", ""), ("a_test.go", "")], "go test -v -count=1 ./..."),
        (
            &[("go.work", "use (\n ./a\n ./b\n)"), ("a/go.mod", ""), ("a/a_test.go", "")],
            "go test -v -count=1 ./a/... ./b/...",
        ),
        (&[("pom.xml", ""), ("src/test/java/ATest.java", "")], "mvn -B --offline --fail-at-end test"),
        (
            &[("build.gradle.kts", ""), ("src/test/java/ATest.java", "")],
            "gradle --offline --no-build-cache --continue cleanTest test",
        ),
        (&[("CMakeLists.txt", "include(CTest)")], "ctest --test-dir /home/runner/build --output-on-failure"),
        (&[("configure.ac", ""), ("Makefile.am", "")], "make -k check"),
        (
            &[("Makefile", "CC := cc\ncheck: lint a\n\t./$(A)\nlint:\n\tcppcheck .\n")],
            "make -k -o lint check",
        ),
        (&[("Makefile", "test:\n\t@shellcheck a.sh\n\t./t.sh\n")], "./t.sh"),
        (&[("Makefile", "check:\n\tshellcheck a.sh\n")], ""),
        (
            &[("justfile", "test: build\n  ./a --check\nbuild:\n  cc a.c -o a\n")],
            "cc a.c -o a && ./a --check",
        ),
        (&[("test/a.bats", ""), ("test/test_helper/bats-assert/test/b.bats", "")], "bats --tap test"),
        (&[("a.sh", ""), ("tests/run.sh", "#!/bin/sh -e")], "bash -e tests/run.sh"),
        (
            &[("t/tests.pl", ""), (".travis.yml", "script:\n- curl example.com\n- perl t/tests.pl")],
            "perl t/tests.pl",
        ),
        (&[("README.md", ""), ("a.sh", "")], ""),
    ];
    for (tree, test) in cases {
        assert_eq!(command(&plan(tree).test), *test, "{tree:?}");
    }
}

#[test]
fn registries_are_named_only_for_projects_with_dependencies() {
    assert_eq!(plan(&[("Cargo.toml", &format!("{CRATE}\n[features]"))]).registries, []);
    assert_eq!(plan(&[("Cargo.toml", &format!("{CRATE}b = '1'"))]).registries, [RUST]);
    assert_eq!(plan(&[("Cargo.toml", "[dev-dependencies.b]")]).registries, [RUST]);
    assert_eq!(plan(&[("go.mod", "module a")]).registries, []);
    assert_eq!(plan(&[("go.mod", "require b v1")]).registries, [GO]);
    assert_eq!(plan(&[("build.gradle", "plugins { id 'java' }")]).registries, []);
    assert_eq!(plan(&[("build.gradle", "repositories { mavenCentral() }")]).registries, [GRADLE]);
    let script = plan(&[("tests/test_a.sh", ""), ("tests/b_test.sh", "")]);
    assert_has(&script.test, &["in tests/*_test.sh tests/test_*.sh;"], &[]);
    assert_eq!((script.setup, script.registries), (None, vec![]));
}

#[test]
fn a_linter_counts_only_if_the_project_uses_it() {
    let ci = |run: &str| format!("jobs:\n  a:\n    steps:\n    - run: {run}\n");
    assert_eq!(
        plan(&[("Cargo.toml", CRATE), (CI, &ci("rustup component add rustfmt # cargo clippy"))]).lint,
        None
    );
    let rust =
        plan(&[("Cargo.toml", CRATE), (CI, &ci("cargo clippy --all-features --tests -- -D warnings"))]);
    assert_has(&rust.lint, &["--tests -- -D warnings"], &["--all-features", "fmt"]);
    assert_eq!(source(&rust.lint), CI);
    assert_eq!(plan(&[("test.sh", "")]).lint, None);
    assert_eq!(
        command(&plan(&[("test.sh", ""), (CI, &ci("shellcheck bin/*"))]).lint),
        "shellcheck -f gcc bin/*"
    );
    assert_has(
        &plan(&[("go.mod", ""), ("a_test.go", ""), (CI, &ci("go vet ./..."))]).lint,
        &["go vet"],
        &["gofmt"],
    );
}

#[test]
fn cmake_switches_its_tests_on() {
    let lists = "option(A_BUILD_TESTS x OFF)\noption(A_ENABLE_FUZZ_TESTS x OFF)\nenable_testing()";
    assert_has(&plan(&[("CMakeLists.txt", lists)]).setup, &["-DA_BUILD_TESTS=ON"], &["FUZZ"]);
}

#[test]
fn several_projects_are_joined_and_a_focus_picks_one() {
    let tree = [
        ("my api/pyproject.toml", PACKAGE),
        ("my api/tests/test_a.py", PYTEST.1),
        ("core/Cargo.toml", CRATE),
        ("core/src/lib.rs", ""),
        ("examples/demo/Cargo.toml", CRATE),
        ("package.json", r#"{"devDependencies": {"husky": "1"}}"#),
    ];
    let all = plan(&tree);
    assert_eq!(all.ecosystems, [RUST, PYTHON]);
    assert_has(
        &all.test,
        &["(cd core && cargo test", "(cd 'my api' && python3 -m pytest tests)"],
        &["examples"],
    );
    assert_eq!(source(&all.test), "core/Cargo.toml, my api/tests/test_a.py");
    for focus in ["core", "core/src/"] {
        assert_eq!(command(&detect_in(&tree, Some(focus)).test), "cd core && cargo test --no-fail-fast");
    }
}

#[test]
fn a_project_inside_another_is_covered_joined_or_named_as_left_out() {
    let (go, go_test) = (("go.mod", ""), ("a_test.go", ""));
    let (sdk, sdk_test) = (("sdk/go.mod", ""), ("sdk/a_test.go", ""));
    let script = |test: &str| format!(r#"{{"scripts": {{"test": "{test}"}}}}"#);
    let (mocha, of_sdk) = (script("mocha test"), script("mocha test sdk/test"));
    let workspace = "[workspace]\nmembers = ['sdk']\nexclude = ['wasm']";
    let python = [("pyproject.toml", PACKAGE), PYTEST, ("sdk/setup.py", ""), ("sdk/test_a.py", PYTEST.1)];
    let named = [&python[..], &[("pytest.ini", "[pytest]\ntestpaths = tests sdk")]].concat();
    let ignored = [&python[..], &[("tox.ini", "[testenv]\ncommands = pytest --ignore=sdk")]].concat();
    for (tree, is_joined, left_out) in [
        (&[go, go_test, sdk, sdk_test][..], true, ""),
        (&[go, go_test, sdk, sdk_test, ("go.work", "use .\nuse ./sdk")], false, ""),
        (&[go, go_test, ("x/sdk/go.mod", ""), ("x/sdk/a_test.go", "")], false, "x/sdk"),
        (&[("package.json", &mocha), ("sdk/package.json", &mocha)], true, ""),
        (&[("package.json", &of_sdk), ("sdk/package.json", &mocha)], false, ""),
        (&[("Cargo.toml", workspace), ("sdk/Cargo.toml", CRATE), ("wasm/Cargo.toml", CRATE)], false, "wasm"),
        (&[("Cargo.toml", CRATE), ("sdk/Cargo.toml", CRATE), ("fuzz/Cargo.toml", CRATE)], false, "sdk"),
        (&python, false, "sdk"),
        (&named, false, ""),
        (&ignored, false, "sdk"),
        (&[("pytest.ini", "[pytest]"), python[2], python[3]], false, ""),
        (&[("package.json", &script("jest")), ("sdk/package.json", &mocha)], false, ""),
        (
            &[
                ("package.json", &script("mocha p/a/test")),
                ("p/a/package.json", &mocha),
                ("p/b/package.json", &mocha),
            ],
            false,
            "p/b",
        ),
        (&[("Cargo.toml", "[dependencies]\nm = { path = 'sdk' }"), ("sdk/Cargo.toml", CRATE)], false, ""),
    ] {
        let plan = plan(tree);
        let found = (command(&plan.test).contains("cd sdk"), plan.left_out.join(" "));
        assert_eq!(found, (is_joined, left_out.to_owned()), "{tree:?}");
    }
    let many: Vec<_> = (10..23).map(|n| format!("p{n}/Cargo.toml")).collect();
    assert_eq!(plan(&many.iter().map(|path| (&**path, CRATE)).collect::<Vec<_>>()).left_out, ["p22"]);
}

#[test]
fn joined_commands_all_run_and_any_failure_counts() {
    let run = |script: String| {
        let output =
            std::process::Command::new("bash").args(["-c", &script]).current_dir("/").output().unwrap();
        (String::from_utf8(output.stdout).unwrap(), output.status.code())
    };
    assert_eq!(
        run(bash::each(["cd dev && (exit 3)", "(echo a); pwd # note"])),
        ("[part 1 of 2 failed]\na\n/\n".into(), Some(3))
    );
    assert_eq!(run(bash::chain(["false", "echo a || echo b"])), (String::new(), Some(1)));
    assert_eq!(run(format!("echo {}", bash::quote("a'$(b)\""))), ("a'$(b)\"\n".into(), Some(0)));
}

#[test]
fn malformed_manifests_give_valid_commands() {
    let names = "pyproject.toml setup.py setup.cfg tox.ini noxfile.py uv.lock Pipfile.lock package.json Cargo.toml \
        go.work CMakeLists.txt .pre-commit-config.yaml .github/workflows/ci.yml tests/test_a.py";
    let pieces = [
        "[testenv]\n",
        "deps = ",
        "[project]\n",
        "é",
        "\"",
        "'",
        "{",
        "[",
        "\n",
        "\t",
        ":",
        "=",
        "pytest",
        "\\",
        "\0",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let mut text =
            || (0..random.usize(..30)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
        let texts: Vec<_> = names.split_whitespace().map(|name| (name, text())).collect();
        let tree: Vec<_> = texts.iter().map(|(name, text)| (*name, text.as_str())).collect();
        assert!(plan(&tree).ecosystems.contains(&RUST));
    }
}

#[test]
fn a_folder_of_tests_is_no_project_and_does_not_pass_for_a_finished_target() {
    let tree = [("stats.py", ""), ("tests/test_a.py", UNITTEST)];
    assert_eq!(detect_in(&tree, Some("tests")).test, plan(&tree).test);
    let make = |makefile| plan(&[("Makefile", makefile), ("test/a.c", "")]);
    assert_eq!(command(&make("test:\n\t./run").test), "make -k --eval '.PHONY: test' test");
    assert_eq!(command(&make(".PHONY: test\ntest:\n\t./run").test), "make -k test");
}
