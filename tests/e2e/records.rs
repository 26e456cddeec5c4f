//! `runner runs`, `logs` and `report`.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use runner_fakes::model::{Script, shell};

use crate::harness::World;
use crate::sample;

fn statuses(world: &World) -> Vec<String> {
    let listed = world.run(&["runs", "--json"]).exits(0).json();
    listed["runs"].as_array().unwrap().iter().map(|run| run["status"].as_str().unwrap().into()).collect()
}

#[test]
fn runs_and_logs_show_what_happened_and_obey_no_foreign_text() {
    let mut world = World::new();
    world.run(&["runs"]).exits(0).says("no run yet");
    sample::plant(&world);
    world.write("report.md", "a ##[error]title \u{1b}[2J\n\nbody\n");
    let _model = world.model(Script::fixing(sample::fix_and([shell("printf '::%s::x\\n' error")])));
    let id = world.fix(&[]).verified().json()["run_id"].as_str().unwrap().to_owned();

    let listed = world.run(&["runs"]).stdout;
    assert!(listed.lines().any(|line| line.starts_with(&id) && line.contains("verified")), "{listed}");
    let (brief, full) = (world.run(&["logs", &id]).stdout, world.run(&["logs", "--full"]).stdout);
    assert!(brief.contains(&format!("$ {}", sample::REPRO)) && brief.contains("verified: "), "{brief}");
    assert!(full.contains(":error::x") && !brief.contains(":error::x"), "{full}");
    for shown in [listed, brief, full] {
        assert!(!shown.contains("##[") && !shown.contains('\u{1b}'), "{shown}");
        assert!(!shown.lines().any(|line| line.trim_start().starts_with("::")), "{shown}");
    }
}

#[test]
fn a_run_can_be_followed_until_it_is_killed_and_then_still_opens() {
    let mut world = World::new();
    sample::plant(&world);
    let _model = world.model(Script::fixing([shell("sleep 300")]));
    let mut fix =
        world.command(&["fix", "report.md", "--repo", "repo"]).stderr(Stdio::piped()).spawn().unwrap();
    let sleeps = |line: std::io::Result<String>| line.unwrap().contains("$ sleep 300");
    assert!(BufReader::new(fix.stderr.as_mut().unwrap()).lines().any(sleeps));
    assert_eq!(statuses(&world), ["running"]);

    let mut logs = world.command(&["logs", "-f"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut followed = BufReader::new(logs.stdout.take().unwrap());
    assert!(followed.by_ref().lines().any(sleeps));
    fix.kill().unwrap();
    fix.wait().unwrap();
    assert!(std::io::read_to_string(followed).unwrap().contains("crashed or was killed"));
    assert!(logs.wait().unwrap().success());

    assert_eq!(statuses(&world), ["crashed"]);
    let page = std::path::PathBuf::from(world.run(&["report"]).exits(0).stdout.trim());
    for name in ["report.html", "summary.md", "result.json"] {
        assert!(world.read(page.with_file_name(name)).contains("without closing its log"), "{name}");
    }
    assert_eq!(world.run(&["verify", "last", "--json"]).exits(1).json()["failed"][0], "chain");
}

#[test]
fn report_compares_in_a_new_file_and_leaves_the_sealed_ones_alone() {
    let mut world = World::new();
    sample::plant(&world);
    let _model = world.model(sample::clean_fix());
    world.fix(&["--out", "run"]).verified();
    world.commit("Something else", &[("NEWS", "unrelated_line\n")]);
    world.commit("Their fix", &[("calc.sh", "their_line\n")]);
    let their_fix = world.git(&["rev-parse", "--short", "HEAD"]);

    assert_eq!(world.run(&["report", "run"]).exits(0).stdout, "run/report.html\n");
    for (reference, has_both) in [(their_fix.as_str(), false), ("main", true), ("main~..main", false)] {
        let page = world.read(world.run(&["report", "run", "--compare", reference]).exits(0).stdout.trim());
        assert_eq!(
            (page.contains("their_line"), page.contains("unrelated_line")),
            (true, has_both),
            "{reference}"
        );
    }
    world.run(&["report", "run", "--compare", "no-such-branch"]).exits(2);
    world.run(&["report", "run", "--compare", "main", "--out", "run"]).exits(2).says("sealed");
    world.run(&["verify", "run"]).exits(0);

    world.write("run/report.html", "<script>a stranger's page</script>");
    assert_eq!(world.run(&["report", "run"]).stdout, "run/report-new.html\n");
}
