use super::*;

#[test]
fn plain_unittest_files_need_no_network() {
    for (path, test) in [
        ("test_a.py", "python3 -m unittest discover -v"),
        ("tests/test_a.py", "python3 -m unittest discover -v -s tests"),
        ("a_test.py", "python3 -m unittest discover -v -p '*_test*.py'"),
    ] {
        for manifest in ["README", "pyproject.toml"] {
            let plan =
                plan(&[(path, UNITTEST), ("src/p/__init__.py", ""), (manifest, "[project]\nname = 'p'")]);
            assert_eq!(command(&plan.test), test);
            assert_has(&plan.setup, &["$PWD/src"], &["pip install"]);
            assert_eq!((plan.registries, plan.lint), (vec![], None));
        }
    }
}

#[test]
fn test_requirements_are_found_wherever_they_are_listed() {
    let pyproject = |more: &str| ("pyproject.toml", format!("{PACKAGE}{more}"));
    let file = |path, text: &str| (path, text.to_owned());
    for ((path, text), expected) in [
        (
            pyproject("[project.optional-dependencies]\ntesting = ['x']\ndocs = ['unwanted']"),
            "-e '.[testing]'",
        ),
        (
            pyproject(
                "[dependency-groups]\ntests = [{include-group = 'b'}]\nb = ['x>1']\ndev = ['unwanted']",
            ),
            "'x>1'",
        ),
        (pyproject("[dependency-groups]\ndev = ['x', 'sphinx-unwanted']"), "-e . x pytest"),
        (pyproject("[tool.poetry.group.test.dependencies]\nx = '^1.2'"), "'x>=1.2,<2'"),
        (pyproject("[tool.hatch.envs.hatch-test]\nextra-dependencies = ['x']"), "-e . x"),
        (pyproject("[tool.pytest.ini_options]\naddopts = '--cov=p'"), "pytest-cov"),
        (file("requirements/test.txt", "x==1"), "-r requirements/test.txt"),
        (file("dev-requirements.txt", "x==1"), "-r dev-requirements.txt"),
        (
            file("tox.ini", "[testenv]\ndeps =\n  x: x\n  py27: unwanted\nextras = a\ncommands = pytest"),
            "-e '.[a]' x",
        ),
        (
            file("noxfile.py", "import nox\ndef tests(session):\n  session.install('-e', '.[a]', 'x')"),
            "'.[a]' x",
        ),
        (file("setup.cfg", "[options.extras_require]\ntest =\n  x"), "'.[test]'"),
        (file("setup.py", "setup(extras_require={'tests': ['x']})"), "'.[tests]'"),
        (file("Pipfile", "[dev-packages]\nx = '==1'"), "x==1"),
        (file(".github/workflows/ci.yml", "jobs: {a: {steps: [{run: pip install pytest x}]}}"), "pytest x"),
    ] {
        let plan = plan(&[("pyproject.toml", PACKAGE), (path, &text), PYTEST]);
        assert_has(&plan.setup, &[expected], &["unwanted"]);
        assert_eq!(plan.registries, [PYTHON]);
    }
}

#[test]
fn a_lock_pins_what_the_tests_reach() {
    let uv = "[[package]]\nname = 'pytest'\nversion = '8.1'\ndependencies = [{name = 'pluggy'}]\n\
        [[package]]\nname = 'pluggy'\nversion = '1.0'\nresolution-markers = ['a']\n\
        [[package]]\nname = 'pluggy'\nversion = '1.5'\nresolution-markers = ['b']\n\
        [[package]]\nname = 'sphinx'\nversion = '7'\n";
    let locked = plan(&[("pyproject.toml", PACKAGE), ("uv.lock", uv), PYTEST]);
    assert_has(&locked.setup, &["pytest==8.1 'pluggy==1.0; (a)' 'pluggy==1.5; (b)'"], &["sphinx"]);
    assert_eq!(source(&locked.setup), "pyproject.toml, uv.lock");
    assert_eq!(locked.manifests, ["pyproject.toml", "uv.lock"]);

    let poetry = "[[package]]\nname = 'Six'\nversion = '1.2'\n[package.dependencies]\nb = '*'\n\
        [[package]]\nname = 'b'\nversion = '3'";
    assert_has(
        &plan(&[("pyproject.toml", PACKAGE), ("poetry.lock", poetry), PYTEST]).setup,
        &["six==1.2 b==3"],
        &[],
    );
}

#[test]
fn the_projects_own_selection_of_tests_is_kept_without_its_reports() {
    let tox = "[testenv]\ncommands =\n  flake8 p\n  pytest --cov p -m 'not network' -x {posargs:tests}\n  coveralls";
    let plan = plan(&[("tox.ini", tox), ("p/a.py", ""), PYTEST]);
    assert_eq!(command(&plan.test), "python3 -m pytest -m 'not network' tests");
    assert_eq!((source(&plan.test), command(&plan.lint)), ("tox.ini", "flake8 p"));
}

#[test]
fn several_pytest_commands_select_all_that_any_of_them_does() {
    for (commands, arguments) in [
        (["tests/unit", "tests/api"], "tests/unit tests/api"),
        (["tests/unit", "tests"], "tests"),
        (["-m slow", "-m 'not slow'"], "tests"),
        (["-m network", "-m 'not network' tests/api"], "-m 'not network' tests/api"),
        (["-m 'unit and not integration'", "tests/api"], "tests"),
        (["tests/unit", "--doctest-modules tests/api"], "--doctest-modules tests/unit tests/api"),
        (["tests/api", "\n[pytest]\ntestpaths = tests/unit"], "tests/api tests/unit"),
        (["tests/api", "-m a\n[pytest]\ntestpaths = */unit gone"], "tests/api tests/unit"),
        (["tests/api", "\n[pytest]\ntestpaths =\n  # not all tests\n  tests/unit/"], "tests/api tests/unit"),
        (["tests/api/", "./tests/api"], "tests/api"),
        (["tests/integration", "tests/unit --ds=site"], "--ds=site tests/unit"),
    ] {
        let tox = format!("[testenv]\ncommands =\n  pytest {}\n", commands.join("\n  pytest "));
        let tests = ["tests/unit/test_a.py", "tests/api/test_a.py", "tests/integration/test_a.py"];
        let tree = [&tests.map(|path| (path, PYTEST.1))[..], &[("tox.ini", &tox)]].concat();
        assert_eq!(command(&plan(&tree).test), format!("python3 -m pytest {arguments}"));
    }
}

#[test]
fn linters_are_those_that_the_project_runs_at_its_versions() {
    let hooks = "repos:\n- rev: v0.9.6\n  hooks: [{id: ruff}, {id: ruff-format}]";
    let pyproject = format!("{PACKAGE}[tool.black]\n");
    let plan = plan(&[("pyproject.toml", &pyproject), (".pre-commit-config.yaml", hooks), PYTEST]);
    assert_has(&plan.lint, &["ruff check --no-fix", "ruff format --check ."], &["black"]);
    assert_has(&plan.format, &["ruff check --fix", "ruff format ."], &[]);
    assert_has(&plan.setup, &["ruff==0.9.6"], &[]);
}

#[test]
fn a_folder_that_a_linter_leaves_out_is_not_the_one_that_it_checks() {
    for command in ["ruff check --extend-exclude tests", "isort --skip tests", "black --force-exclude tests"]
    {
        let plan = plan(&[("tox.ini", &format!("[testenv]\ncommands = {command}")), PYTEST]);
        assert_has(&plan.lint, &[" tests ."], &[]);
    }
}

#[test]
fn an_extension_module_is_rebuilt_when_its_source_changes() {
    let plan = plan(&[("setup.py", "setup(ext_modules=[m])"), ("src/fast.c", ""), PYTEST]);
    assert_has(&plan.setup, &["-e ."], &["project.pth"]);
    assert_eq!(plan.manifests, ["setup.py", "src/fast.c"]);
}

#[test]
fn overrides_replace_only_what_they_name() {
    let detected = plan(&[("test_a.py", UNITTEST)]);
    let with = |setup: Option<&str>, test: &str| {
        let (setup, test) = (setup.map(str::to_owned), Some(test.to_owned()));
        detected.clone().overridden(&CommandOverrides { setup, test, ..Default::default() }, "config")
    };
    let plain = with(None, "python3 -m unittest");
    assert_eq!((&plain.setup, source(&plain.test), &plain.registries), (&detected.setup, "config", &vec![]));
    assert_has(&with(None, "pytest -q").setup, &["-m venv", "--no-compile pytest"], &[]);
    assert_eq!(with(None, "").test, None);
    let bare = with(Some(""), "pytest");
    assert!(bare.setup.is_none() && !bare.env.contains_key("VIRTUAL_ENV"));
    let own = with(Some("pip install x"), "pytest");
    assert_has(&own.setup, &["-m venv", "\npip install x"], &[]);
    assert_eq!(own.registries, [PYTHON]);
}
