//! Runs that share a repository and a cache.

use runner_fakes::model::{FakeModel, Script, Wire, write};

use crate::harness::{Ran, World};
use crate::sample;

#[test]
fn eight_fixes_at_once_each_get_their_own_patch_and_share_one_set_up() {
    let world = World::new();
    sample::plant(&world);
    world.configure("[commands]\nsetup = 'touch ~/tool'");
    let state = || [world.git(&["for-each-ref"]), world.git(&["status", "--porcelain"])];
    let before = state();
    let fix = |number: usize| -> Ran {
        let script = Script::fixing(sample::fix_and([write(&format!("note{number}"), "Mine.\n")]));
        let model = FakeModel::start(Wire::Compatible, script);
        let mut command = world.command(&["fix", "report.md", "--repo", "repo", "--json"]);
        command.envs(model.env()).output().unwrap().into()
    };
    let runs = std::thread::scope(|scope| {
        let threads: [_; 8] = std::array::from_fn(|number| scope.spawn(move || fix(number)));
        threads.map(|thread| thread.join().unwrap())
    });
    for (number, ran) in runs.iter().enumerate() {
        let own = serde_json::json!(["calc.sh", format!("note{number}"), "tests/test_add.sh"]);
        assert_eq!(ran.verified().json()["files_changed"], own);
    }
    assert_eq!(runs.iter().filter(|ran| ran.events("setup_finished")[0]["cached"] == false).count(), 1);
    assert_eq!(state(), before);
}
