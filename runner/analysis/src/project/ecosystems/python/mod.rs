//! Python projects, whichever tool manages them.
//!
//! Everything is installed into one virtual environment, so a plain `python`, `pip` or `pytest` works. uv's lock
//! file is installed by uv, and the pins of any other become constraints. tox, nox and Hatch, where the project's
//! checks start them, make environments of their own beside it.

pub mod ci;
mod declared;
mod installer;
mod lock;
mod needs;
mod requirement;
mod runner;
pub mod sessions;
mod tools;

use self::declared::Declared;
pub use self::installer::{VENV, keeping_others};
use self::needs::Needs;
use self::runner::{Runner, Suite};
use self::sessions::Session;
pub use self::tools::{install_tools, share_environment};
use super::{Detector, Nested, Offer, Standing};
use crate::project::PackageClient;
use crate::project::ecosystem::{Image, Registry, dockerfile};
use crate::project::files::{Folder, file_name, parent};
use crate::project::plan::add_new;
use crate::project::{Ecosystem, Need, Plan, SetupStep, pairs};

pub const PYTHON: Ecosystem = Ecosystem {
    name: "python",
    programs: &[
        "python3", "python", "pip", "pip3", "uv", "poetry", "pytest", "tox", "nox", "uvx", "pipx", "hatch",
        "pdm", "pipenv", "coverage",
    ],
    runners: &[
        "pytest",
        "py.test",
        "unittest",
        "nose2",
        "nosetests",
        "manage.py test",
        "django test",
        "setup.py test",
        "hatch test",
    ],
    linters: &[
        "ruff format",
        "ruff",
        "flake8",
        "black",
        "isort",
        "pylint",
        "pycodestyle",
        "pyflakes",
        "pydocstyle",
        "bandit",
        "mypy",
        "pyright",
        "basedpyright",
        "ty",
        "pyrefly",
        "codespell",
        "yamllint",
        "coverage report",
        "coverage xml",
        "coverage html",
        "coverage combine",
        "coverage erase",
        "coverage json",
    ],
    extensions: &["py", "pyi", "pyx"],
    environment,
    is_ready: "python3 -c 'import pip' || python3 -c 'import ensurepip'",
    image: Image { base: "python:3.13-slim", rank: 4, dockerfile: dockerfile!("python") },
    registry: Some(Registry { probe: installer::PROBE, client: PackageClient::Pip }),
};

pub struct Python;

impl Detector for Python {
    fn ecosystem(&self) -> Option<Ecosystem> {
        Some(PYTHON)
    }

    fn manifests(&self) -> &'static [&'static str] {
        &["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile", "tox.ini", "pytest.ini"]
    }

    fn reads(&self, path: &str) -> bool {
        self.manifests().contains(&file_name(path))
            || lock::FILES.contains(&file_name(path))
            || matches!(file_name(path), "noxfile.py" | "tox.toml" | "conftest.py" | "hatch.toml")
            || needs::is_requirements_file(path)
    }

    fn samples(&self, path: &str) -> bool {
        runner::is_test_file(path) || file_name(path) == "__init__.py" && path.matches('/').count() <= 2
    }

    fn nested(&self, outer: Folder, inner: Folder, pathless: Option<&str>) -> Nested {
        let is_package = inner.first(&["pyproject.toml", "setup.py"]).is_some();
        let is_reached =
            pathless.is_some_and(|it| it.contains("pytest")) && runner::pytest_reaches(outer, inner);
        if is_package && !is_reached { Nested::LeftOut } else { Nested::Covered }
    }

    fn detect(&self, folder: Folder) -> Option<Offer> {
        let manifest = folder.first(self.manifests());
        let declared = Declared::read(folder);
        let session = Session::read(folder);
        let suite = Suite::find(folder, &declared, &session);
        let has_code = || folder.paths().any(|path| path.ends_with(".py") && !path.contains("doc"));
        if suite.is_none() && (manifest.is_none() || !has_code()) {
            return None;
        }
        let source = manifest.or(suite.as_ref().map(|suite| suite.first_file)).unwrap_or("");
        let needs = Needs::work_out(folder, &declared, &session, suite.as_ref());
        let uses_pytest = suite.as_ref().is_some_and(|suite| suite.runner == Runner::Pytest);

        let self_contained = needs.is_empty() && !declared.must_be_built;
        let installs = if self_contained {
            let pytest = uses_pytest.then(|| tools::ensure("pytest"));
            [format!("# {}\n{}", installer::ON_PATH, installer::put_on_path(folder))]
                .into_iter()
                .chain(pytest)
                .map(|it| (it, Need::Required))
                .collect()
        } else {
            needs.install(folder, &declared, uses_pytest)
        };
        let mut origins = vec![folder.path(source)];
        add_new(&mut origins, needs.sources(folder));
        let step =
            |command: &str, need| SetupStep::titled(&folder.choose_from(command, &origins.join(", ")), need);
        let mut setup = vec![step(&installer::make_venv(self_contained), Need::Required)];
        if !self_contained && lock::is_by_uv(folder) {
            setup.extend(installer::share_with_manager(folder));
        }
        for (command, need) in installs {
            let mut install = step(&command, need);
            install.check.ecosystems = vec![PYTHON];
            setup.push(install);
        }
        let plan = Plan {
            setup,
            load: suite
                .iter()
                .filter_map(|suite| Some(folder.choose(suite.load.as_ref()?, suite.source)))
                .collect(),
            ecosystems: vec![PYTHON],
            registries: (!self_contained || uses_pytest).then_some(PYTHON).into_iter().collect(),
            manifests: folder.select(is_manifest),
            ..environment()
        };
        let habit = suite
            .as_ref()
            .map(|suite| suite.commands.iter().map(|command| folder.choose(command, suite.source)).collect());
        let tests = session.test_call(folder).map(|call| vec![call]).into_iter().chain(habit).collect();
        let in_usual_place = |suite: &Suite| matches!(parent(suite.first_file), "" | "test" | "tests");
        let standing = match &suite {
            _ if manifest.is_some() => Standing::Declared,
            Some(suite) if suite.runner == Runner::Unittest && in_usual_place(suite) => Standing::Evident,
            _ => Standing::Guess,
        };
        let (scripts, lint) = (sessions::others(folder), tools::with_settings(folder));
        Some(Offer { plan, standing, tests, scripts, lint, ..Offer::default() })
    }
}

fn environment() -> Plan {
    Plan {
        prepare: Some(installer::make_venv(true)),
        path: [installer::path(), vec![format!("{}/bin", tools::MANAGERS)]].concat(),
        env: pairs(&[
            ("VIRTUAL_ENV", VENV),
            ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
            // They come from a forge, which set-up cannot reach.
            ("UV_PYTHON_DOWNLOADS", "never"),
        ]),
        offline_env: pairs(&[("PIP_NO_INDEX", "1"), ("PIP_FIND_LINKS", tools::WHEELS), ("UV_OFFLINE", "1")]),
        ..Plan::default()
    }
}

fn is_manifest(path: &str) -> bool {
    Python.manifests().contains(&path) || lock::FILES.contains(&path) || needs::is_requirements_file(path)
}
