//! The first set-up of a Python project, against uv installing the same packages.

use crate::harness::World;
use crate::measure::{Table, medians, succeeds, time};
use crate::python_index::PythonIndex;

const MEASURE: &str = "First set-up of a Python project, against uv";

pub async fn python(world: &World, table: &Table) {
    if !succeeds(world.program("uv").arg("--version")) {
        return table.skipped(MEASURE, world, "it needs uv");
    }
    let (packages, modules) = if table.quick { (2, 2) } else { (40, 150) };
    let names: Vec<_> = (0..packages).map(|number| format!("package{number}")).collect();
    let index =
        PythonIndex::start(world, "index", &names.iter().map(String::as_str).collect::<Vec<_>>(), modules);
    index.choose(world);
    world.git(&["rm", "-rq", "."]);
    let test = "import unittest, package0\nclass T(unittest.TestCase):\n    def test_it(self): pass\n";
    world.commit("A Python project", &[("requirements.txt", &names.join("\n")), ("test_it.py", test)]);

    let (mut clones, mut environments) = (0, 0);
    let ours = async || {
        // A set-up is kept for its repository's path, so each clone has a first one.
        clones += 1;
        let clone = format!("clone{clones}");
        time(world.program("git").args(["clone", "repo", &clone]));
        time(&mut world.command(&["exec", "--repo", &clone, "--setup", "--", "true"]))
    };
    let peer = || {
        environments += 1;
        let script = format!(
            "export UV_CACHE_DIR=uv{environments} VIRTUAL_ENV=venv{environments}
             uv venv --python python3 $VIRTUAL_ENV && uv pip install -i {} -r repo/requirements.txt",
            index.url()
        );
        time(world.program("bash").args(["-c", &script]))
    };
    let rounds = table.rounds(7);
    let times = medians(rounds, ours, peer).await;
    let downloads = index.clients("package0-1.0-py3-none-any.whl");
    assert_eq!(downloads, vec!["uv"; 2 * (rounds + 1)], "each round of each side must install, with uv");
    table.ratio(MEASURE, world, times, 1.5);
}
