//! The auto-fix loop, through the real binary.

use runner_fakes::model::*;
use serde_json::json;

use crate::harness::{Ran, World};
use crate::sample::{self, fix_and};

/// A first implementation that also does `flaw`, and then these fix rounds.
fn fix_with(flaw: Reply, rounds: impl IntoIterator<Item = Reply>) -> (Ran, FakeModel, World) {
    let mut world = World::new();
    sample::plant(&world);
    let model = world.model(Script::fixing(fix_and([flaw])).on("submit_fix", rounds));
    (world.fix(&[]), model, world)
}

fn break_double() -> Reply {
    edit("calc.sh", "* 2", "* 3")
}

#[test]
fn the_formatter_is_tried_before_the_model_and_its_tree_passes_every_gate_again() {
    let (ran, model, _world) = fix_with(shell("echo '# note  ' >> calc.sh"), []);
    let formatted = ran.verified().events("committed").pop().unwrap();
    assert!(formatted["subject"].as_str().unwrap().contains("formatter"));
    let gates: Vec<_> =
        ran.events("gate_checked").into_iter().filter(|it| it["tree"] == formatted["tree"]).collect();
    assert_eq!(
        gates.iter().map(|it| &it["gate"]).collect::<Vec<_>>(),
        ["guardrails", "proof", "test", "lint", "review"]
    );
    assert_eq!(model.requests_for("submit_review").len(), 1);
}

#[test]
fn a_lint_round_that_breaks_a_test_is_rolled_back_and_the_next_round_is_told() {
    let mend_lint = || edit("calc.sh", "# TODO\n", "");
    let rounds = [mend_lint(), break_double(), submit_round(), mend_lint(), submit_round()];
    let (ran, model, _world) = fix_with(shell("echo '# TODO' >> calc.sh"), rounds);
    assert_eq!(ran.verified().json()["fix_rounds"]["lint"], 2);
    assert_eq!(ran.events("rolled_back").len(), 1);
    assert!(!ran.file("fix.patch").contains("* 3"));
    let last_round = model.requests_for("submit_fix").pop().unwrap();
    assert!(last_round.prompt().contains("* 3") && last_round.prompt().contains("rolled back"));
}

#[test]
fn the_budget_bounds_the_rounds() {
    let tries = [("* 3", "* 4"), ("* 4", "* 5"), ("* 5", "* 6")];
    let rounds = tries.into_iter().flat_map(|(old, new)| [edit("calc.sh", old, new), submit_round()]);
    let (ran, _model, _world) = fix_with(break_double(), rounds);
    assert_eq!(ran.ends("needs_human", "test_failed").says("auto_fix.test").json()["fix_rounds"]["test"], 3);
}

#[test]
fn a_round_that_returns_to_an_earlier_tree_stops_the_loop() {
    let rounds =
        [edit("calc.sh", "* 3", "* 4"), submit_round(), edit("calc.sh", "* 4", "* 3"), submit_round()];
    let (ran, _model, _world) = fix_with(break_double(), rounds);
    assert_eq!(ran.ends("needs_human", "test_failed").says("earlier tree").json()["fix_rounds"]["test"], 2);
}

#[test]
fn the_fixer_may_hand_the_problem_to_a_person() {
    let decline =
        call("submit_fix", json!({"title": "t", "summary": "s", "not_mechanical": "two rules conflict"}));
    let (ran, _model, _world) = fix_with(break_double(), [write("scrap", "x"), decline]);
    ran.ends("needs_human", "test_failed").says("two rules conflict");
    assert!(!ran.file("fix.patch").contains("scrap"));
}

#[test]
fn a_round_that_hides_a_test_without_touching_it_is_caught_by_the_results() {
    let mut world = World::new();
    sample::plant(&world);
    // Which tests run is decided in the source, where no look at the diff can see it.
    let runner = sample::FILES[3]
        .1
        .replace("for file in tests/test_*.sh", "source calc.sh\nfor file in tests/test_${ONLY:-*}.sh");
    world.commit("Choose tests", &[("run_tests.sh", &runner)]);
    let round = [shell("echo 'ONLY=\"[ah]*\"' >> calc.sh"), submit_round()];
    let _model = world.model(Script::fixing(fix_and([break_double()])).on("submit_fix", round));
    let ran = world.fix(&[]);
    ran.ends("needs_human", "test_failed").says("vanished").says("judgment");
}

/// A run with an old test that fails its first run on the head, and its third on the base if `base_flakes`.
fn with_a_moody_test(base_flakes: bool) -> (Ran, World) {
    let mut world = World::new();
    sample::plant(&world);
    world.configure("auto_fix.test = 0");
    // Sandboxes share nothing, so the test learns from a server of ours how often it has run.
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let host = server.local_addr().unwrap();
    std::thread::spawn(move || {
        let mut runs = [0, 0];
        for mut stream in server.incoming().flatten() {
            let mut request = [0; 4096];
            let _ = std::io::Read::read(&mut stream, &mut request);
            let is_head = request.starts_with(b"GET /5");
            runs[usize::from(is_head)] += 1;
            let fails = if is_head { runs[1] == 1 } else { base_flakes && runs[0] == 3 };
            let status = if fails { "500 No" } else { "200 OK" };
            let reply = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n");
            std::io::Write::write_all(&mut stream, reply.as_bytes()).unwrap();
        }
    });
    let rule = format!(
        "[[network.allow]]\nhost = '{host}'\nstages = ['check']\nmethods = ['GET']\nreason = 'a test'\n"
    );
    world.write("policy.toml", rule);
    let moody = format!(
        "source calc.sh\nexec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}\n\
         printf \"GET http://{host}/$(add 2 3) HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n\" >&3\nread -r _ status _ <&3\ntest $status = 200\n"
    );
    world.commit("Add a flaky test", &[("tests/test_moody.sh", &moody)]);
    let _model = world.model(sample::clean_fix());
    (world.fix(&["--policy", "policy.toml"]), world)
}

#[test]
fn a_test_is_flaky_only_if_the_base_flakes_too() {
    let (ran, _world) = with_a_moody_test(true);
    ran.verified().says("flaky with the change and without it: tests/test_moody.sh");
    let (ran, _world) = with_a_moody_test(false);
    ran.ends("needs_human", "test_failed").says("in some runs, and in none on the base: tests/test_moody.sh");
}

#[test]
fn a_restated_proof_does_not_hide_a_blocker_from_the_next_review() {
    let mut world = World::new();
    sample::plant(&world);
    let objection = submit_review([finding("blocker", "calc.sh", "negative numbers break", true)]);
    let restated = submit_fix("bash -e tests/test_add.sh", &["tests/test_add.sh"]);
    let model =
        world.model(sample::clean_fix().on("submit_review", [objection]).on("submit_fix", [restated]));
    world.fix(&[]).verified();
    assert!(model.requests_for("submit_review")[1].prompt().contains("negative numbers break"));
}

#[test]
fn auto_fix_review_bounds_the_rounds_that_review_asks_for() {
    for budget in [0, 2] {
        let mut world = World::new();
        sample::plant(&world);
        world.configure(&format!("auto_fix.review = {budget}"));
        let objection = submit_review([finding("blocker", "calc.sh", "say more", true)]);
        let rounds = (0..3).flat_map(|_| [shell("echo '# More.' >> calc.sh"), submit_round()]);
        let _model =
            world.model(sample::clean_fix().always("submit_review", objection).on("submit_fix", rounds));
        assert_eq!(
            world.fix(&[]).ends("needs_human", "review_failed").json()["fix_rounds"]["review"],
            budget
        );
    }
}

/// A first implementation whose test, `line`, shares a file with the fix.
fn with_inline_test(line: &str) -> [Reply; 3] {
    let claim = json!({"title": "Add", "summary": "s", "repro_command": "source calc.sh; check", "test_files": [], "test_patch": "/tmp/test.diff"});
    [
        shell(&format!("echo '{line}' >> calc.sh; git diff > /tmp/test.diff")),
        sample::mend(),
        call("submit_fix", claim),
    ]
}

#[test]
fn a_test_patch_is_formatted_along_with_the_change() {
    let mut world = World::new();
    sample::plant(&world);
    let commands = "[commands]\nlint = \"! grep -Hn '  ' calc.sh\"\nformat = \"sed -i 's/  */ /g' calc.sh\"";
    world.configure(commands);
    let _model = world.model(Script::fixing(with_inline_test("check() { test   $(add 2 3) = 5; }")));
    let ran = world.fix(&[]);
    assert!(ran.verified().events("rolled_back").is_empty() && ran.file("fix.patch").contains("test $(add"));
}

#[test]
fn a_round_may_move_a_test_patch_to_a_file_of_its_own() {
    let mut world = World::new();
    sample::plant(&world);
    let objection = submit_review([finding("blocker", "calc.sh", "tests belong in tests/", true)]);
    let round = [shell("sed -i /^check/d calc.sh"), sample::add_test(), sample::hand_in()];
    let script = Script::fixing(with_inline_test("check() { test $(add 2 3) = 5; }"));
    let _model = world.model(script.on("submit_review", [objection]).on("submit_fix", round));
    assert!(!world.fix(&[]).verified().file("fix.patch").contains("check()"));
}
