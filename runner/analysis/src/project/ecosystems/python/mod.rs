//! Python projects, whichever tool manages them.
//!
//! Everything is installed with pip into one virtual environment, so the operator's index settings hold, and
//! a plain `python` or `pytest` works. A lock file's pins become pip's constraints. tox, nox and uv, where the
//! project's checks start them, make environments of their own beside it.

mod declared;
mod lock;
mod needs;
mod requirement;
mod runner;
pub mod sessions;
mod tools;

use self::declared::Declared;
use self::needs::Needs;
use self::runner::{Runner, Suite};
use self::sessions::Session;
pub use self::tools::{editable, install_tools};
use super::{Detector, Nested, Offer, Standing};
use crate::project::PackageClient;
use crate::project::ecosystem::{Image, Registry, dockerfile};
use crate::project::files::{Folder, file_name, parent};
use crate::project::plan::add_new;
use crate::project::{Ecosystem, Need, Plan, SetupStep, pairs};

pub const VENV: &str = "/home/runner/.venv";
/// Loading the tests compiles what they import, which is a small part of what is installed.
const PIP: &str = "python -m pip install -q --no-compile";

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
    registry: Some(Registry {
        probe: "if python3 -m pip --version; then python=python3; \
                else python3 -m venv probe && python=probe/bin/python; fi && \
                $python -m pip download --no-deps --no-cache-dir --dest . six",
        client: PackageClient::Pip,
    }),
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
        let mut setup = vec![(if self_contained { shared_venv() } else { own_venv() }, Need::Required)];
        if self_contained {
            setup.push((put_on_path(folder), Need::Required));
            setup.extend(uses_pytest.then(|| (tools::ensure("pytest"), Need::Required)));
        } else {
            setup.extend(needs.install(folder, &declared, uses_pytest));
        }
        let mut origins = vec![folder.path(source)];
        add_new(&mut origins, needs.sources(folder));
        let step = |(command, need): &(String, Need)| {
            SetupStep::new(&folder.choose_from(command, &origins.join(", ")), *need)
        };
        let plan = Plan {
            setup: setup.iter().map(step).collect(),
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
        prepare: Some(format!("{}; hash -r", shared_venv())),
        path: vec![format!("{VENV}/bin"), format!("{}/bin", tools::MANAGERS)],
        env: pairs(&[("VIRTUAL_ENV", VENV), ("PIP_DISABLE_PIP_VERSION_CHECK", "1")]),
        offline_env: pairs(&[("PIP_NO_INDEX", "1"), ("PIP_FIND_LINKS", tools::WHEELS), ("UV_OFFLINE", "1")]),
        ..Plan::default()
    }
}

fn is_manifest(path: &str) -> bool {
    Python.manifests().contains(&path) || lock::FILES.contains(&path) || needs::is_requirements_file(path)
}

/// Sees the system's packages, pip among them. It takes no time to make, and needs no `ensurepip`.
fn shared_venv() -> String {
    let pip =
        format!("printf '#!/bin/sh\\nexec python -m pip \"$@\"\\n' | tee {VENV}/bin/pip{{,3}} >/dev/null");
    format!(
        "python3 -m venv --without-pip --system-site-packages {VENV} && {pip} && chmod +x {VENV}/bin/pip{{,3}}"
    )
}

fn own_venv() -> String {
    format!(
        "test -x {VENV}/bin/pip || python3 -m venv {VENV} || python3 -m venv --without-pip --system-site-packages {VENV}"
    )
}

/// What an editable install does, with no build backend to download.
fn put_on_path(folder: Folder) -> String {
    let has_src = folder.paths().any(|path| path.starts_with("src/") && path.ends_with(".py"));
    let dir = if has_src && !folder.has("src/__init__.py") { "$PWD/src" } else { "$PWD" };
    // In front, since a tool may depend on a released copy of this very project.
    format!(
        "echo \"import sys; sys.path.insert(0, '{dir}')\" >> \"$(echo {VENV}/lib/*/site-packages)/project.pth\""
    )
}
