//! Python projects, whichever tool manages them.
//!
//! Everything is installed with pip into one virtual environment, so the operator's index settings hold, and
//! a plain `python` or `pytest` works. A lock file's pins become pip's constraints.

mod declared;
mod linters;
mod lock;
mod needs;
mod requirement;
mod runner;
mod selection;
mod sessions;

use regex::regex;

use self::declared::Declared;
use self::needs::Needs;
use self::runner::{Runner, Suite};
use self::sessions::Session;
use super::{Detector, Nested, Offer, Standing};
use crate::project::PackageClient;
use crate::project::ecosystem::{Image, Registry, dockerfile};
use crate::project::files::{Folder, file_name, parent};
use crate::project::plan::add_new;
use crate::project::sources::Sources;
use crate::project::step::Step;
use crate::project::{Chosen, Ecosystem, Plan, bash, pairs};

pub const VENV: &str = "/home/runner/.venv";
/// Loading the tests compiles what they import, which is a small part of what is installed.
const PIP: &str = "python -m pip install -q --no-compile";

pub const PYTHON: Ecosystem = Ecosystem {
    name: "python",
    programs: &["python3", "python", "pip", "pip3", "uv", "poetry", "pytest", "tox"],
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

    fn detect(&self, folder: Folder, sources: &Sources) -> Option<Offer> {
        let manifest = folder.first(self.manifests());
        let declared = Declared::read(folder);
        let session = Session::read(folder, &declared.pyproject);
        let suite = Suite::find(folder, sources, &declared, &session);
        let has_code = || folder.paths().any(|path| path.ends_with(".py") && !path.contains("doc"));
        if suite.is_none() && (manifest.is_none() || !has_code()) {
            return None;
        }
        let source = manifest.or(suite.as_ref().map(|suite| suite.first_file)).unwrap_or("");
        let needs = Needs::work_out(folder, sources, &declared, &session, suite.as_ref());
        let linters = linters::find(folder, sources, &declared, &session);
        let uses_pytest = suite.as_ref().is_some_and(|suite| suite.runner == Runner::Pytest);

        // Linters come first, so that the project's own pins have the last word.
        let self_contained = needs.is_empty() && !declared.must_be_built;
        let mut setup = vec![if self_contained { shared_venv() } else { own_venv() }];
        add_new(&mut setup, linters.iter().map(|linter| linter.install(self_contained)).collect());
        if self_contained {
            setup.push(put_on_path(folder));
            setup.extend(uses_pytest.then(|| ensure("pytest")));
        } else {
            setup.extend(needs.install(folder, &declared, uses_pytest));
        }
        let mut origins = vec![folder.path(source)];
        add_new(&mut origins, needs.sources(folder));

        let downloads = !self_contained || uses_pytest || !linters.is_empty();
        let choose = |command: &str, source: &str| folder.choose_from(command, source);
        let plan = Plan {
            prepare: Some(format!("{}; hash -r", shared_venv())),
            setup: Some(choose(&bash::chain(setup), &origins.join(", "))),
            load: suite.as_ref().and_then(|suite| Some(choose(suite.load.as_ref()?, &suite.source))),
            test: suite.as_ref().map(|suite| choose(&suite.command, &suite.source)),
            lint: Chosen::each(linters.iter().map(|one| choose(&one.check, &one.source)).collect()),
            format: Chosen::each(
                linters.iter().filter_map(|one| Some(choose(one.fix.as_ref()?, &one.source))).collect(),
            ),
            ecosystems: vec![PYTHON],
            registries: downloads.then_some(PYTHON).into_iter().collect(),
            path: vec![format!("{VENV}/bin")],
            env: pairs(&[
                ("VIRTUAL_ENV", VENV),
                ("UV_PROJECT_ENVIRONMENT", VENV),
                ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
            ]),
            offline_env: pairs(&[("PIP_NO_INDEX", "1"), ("UV_OFFLINE", "1"), ("UV_NO_SYNC", "1")]),
            manifests: folder.select(|path| is_manifest(path) || declared.compiles && is_compiled(path)),
            ..Plan::default()
        };
        let in_usual_place = |suite: &Suite| matches!(parent(suite.first_file), "" | "test" | "tests");
        let standing = match &suite {
            _ if manifest.is_some() => Standing::Declared,
            Some(suite) if suite.runner == Runner::Unittest && in_usual_place(suite) => Standing::Evident,
            _ => Standing::Guess,
        };
        Some(Offer { plan, standing })
    }
}

fn is_manifest(path: &str) -> bool {
    Python.manifests().contains(&path) || lock::FILES.contains(&path) || needs::is_requirements_file(path)
}

/// Installing builds these, so a change to one needs set-up again.
fn is_compiled(path: &str) -> bool {
    regex!(r"\.(c|cc|cpp|h|hpp|pyx|pxd|rs)$").is_match(path)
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
    format!("echo \"{dir}\" >> \"$(echo {VENV}/lib/*/site-packages)/project.pth\"")
}

fn ensure(tool: &str) -> String {
    format!("python -c 'import {tool}' 2>/dev/null || {PIP} {tool}")
}

/// Installs the well-known tools that someone's own commands start.
pub fn install_tools(steps: &[Step]) -> Option<String> {
    let tools = ["pytest", "uv", "poetry", "ruff", "flake8", "black", "isort", "pylint", "mypy", "coverage"];
    let used = tools.into_iter().filter(|tool| steps.iter().any(|step| step.after(tool).is_some()));
    let installs: Vec<_> = used.map(|tool| bash::optional(&ensure(tool))).collect();
    (!installs.is_empty()).then(|| bash::chain(installs))
}
