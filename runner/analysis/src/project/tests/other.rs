use super::*;

const CRATE: &str = "[package]\nname = 'a'\n[dependencies]\n";

#[test]
fn each_kind_of_project_gets_its_test_command() {
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[("Cargo.toml", CRATE)], "cargo test"),
        (&[("Cargo.toml", "[workspace]"), ("a/Cargo.toml", CRATE)], "cargo test --workspace"),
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
        (&[("Makefile", "CC := cc\ncheck: lint a\n\t./$(A)\nlint:\n\tcppcheck .\n")], "make check"),
        (&[("Makefile", "test:\n\t@shellcheck a.sh\n\t./t.sh\n")], "make test"),
        (&[("Makefile", "check:\n\tshellcheck a.sh\n")], ""),
        (&[("justfile", "test: build\n  ./a --check\nbuild:\n  cc a.c -o a\n")], "just test"),
        (&[("test/a.bats", ""), ("test/test_helper/bats-assert/test/b.bats", "")], "bats --tap test"),
        (&[("a.sh", ""), ("tests/run.sh", "#!/bin/sh -e")], "bash -e tests/run.sh"),
        (&[("t/tests.pl", ""), (".travis.yml", "script:\n- perl t/tests.pl")], "perl t/tests.pl"),
        (&[("README.md", ""), ("a.sh", "")], ""),
    ];
    for (tree, test) in cases {
        assert_eq!(tests(&plan(tree)), *test, "{tree:?}");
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
    assert_eq!(tests(&script), "bash tests/b_test.sh\nbash tests/test_a.sh");
    assert_eq!((script.setup, script.registries), (vec![], vec![]));
}

#[test]
fn a_linter_counts_only_if_the_project_uses_it() {
    assert_eq!(lint(&plan(&[("Cargo.toml", CRATE)])), "");
    assert_eq!(lint(&plan(&[("Cargo.toml", CRATE), ("rustfmt.toml", "")])), "cargo fmt --all -- --check");
    assert_eq!(lint(&plan(&[("test.sh", "")])), "");
    let makefile = "style:\n\tshellcheck bin/*\nformat:\n\tshfmt -w bin\n";
    let own = plan(&[("test.sh", ""), ("Makefile", makefile), (".shellcheckrc", "")]);
    assert_eq!(
        (lint(&own), commands(&own, CommandKind::Format)),
        ("make style".into(), "make format".into())
    );
}

#[test]
fn cmake_switches_its_tests_on() {
    let lists = "option(A_BUILD_TESTS x OFF)\noption(A_ENABLE_FUZZ_TESTS x OFF)\nenable_testing()";
    assert_has(&setup(&plan(&[("CMakeLists.txt", lists)])), &["-DA_BUILD_TESTS=ON"], &["FUZZ"]);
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
    assert_eq!(tests(&all), "cd core && cargo test\ncd 'my api' && python3 -m pytest tests");
    for focus in ["core", "core/src/"] {
        assert_eq!(tests(&detect_in(&tree, Some(focus))), "cd core && cargo test");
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
        let found = (tests(&plan).contains("cd sdk"), plan.left_out.join(" "));
        assert_eq!(found, (is_joined, left_out.to_owned()), "{tree:?}");
    }
    let many: Vec<_> = (10..23).map(|n| format!("p{n}/Cargo.toml")).collect();
    assert_eq!(plan(&many.iter().map(|path| (&**path, CRATE)).collect::<Vec<_>>()).left_out, ["p22"]);
}

#[test]
fn set_up_commands_are_chained_and_quoted_safely() {
    let run = |script: String| {
        let output =
            std::process::Command::new("bash").args(["-c", &script]).current_dir("/").output().unwrap();
        (String::from_utf8(output.stdout).unwrap(), output.status.code())
    };
    assert_eq!(run(format!("false && {}", bash::grouped("echo a || echo b"))), (String::new(), Some(1)));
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
    assert_eq!(detect_in(&tree, Some("tests")).jobs, plan(&tree).jobs);
    let make = |makefile| tests(&plan(&[("Makefile", makefile), ("test/a.c", "")]));
    assert_eq!(make("test:\n\t./run"), "make --eval '.PHONY: test' test");
    assert_eq!(make(".PHONY: test\ntest:\n\t./run"), "make test");
}
