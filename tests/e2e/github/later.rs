//! `runner publish`, on a run that was saved.

use runner_fakes::github::Response;

use super::*;

const SEALED: [&str; 7] = [
    "events.jsonl",
    "result.json",
    "fix.patch",
    "commits.bundle",
    "summary.md",
    "report.html",
    "attestation.json",
];

#[test]
fn a_folder_alone_is_published_from_another_machine_and_again_without_effect() {
    let mut hosted = Hosted::new();
    let run = hosted.fix(&[]);
    let (head, sealed) = (head_of(&run), SEALED.map(|name| std::fs::read(run.run_dir().join(name)).unwrap()));
    let mut elsewhere = World::new();
    elsewhere.env.extend(hosted.github.env());
    elsewhere.set("GITHUB_ACTIONS", "true");
    elsewhere.set("GITHUB_STEP_SUMMARY", elsewhere.write("summary", "").display().to_string());
    std::fs::rename(run.run_dir(), elsewhere.path("run")).unwrap();

    elsewhere.run(&["publish", "run"]).exits(2).says("--yes");
    let url = elsewhere.run(&["publish", "run", "--yes", "--json"]).verified().json()["pull_request"].clone();
    let writes = hosted.github.writes();
    assert_eq!(elsewhere.run(&["publish", "run", "--yes", "--json"]).verified().json()["pull_request"], url);
    assert_eq!((hosted.github.writes(), hosted.tip(FORK, &hosted.only_pull().branch)), (writes, head));
    for file in ["run/publication.json", "summary"] {
        assert!(elsewhere.read(file).contains(url.as_str().unwrap()), "{file}");
    }
    assert_eq!(SEALED.map(|name| std::fs::read(elsewhere.path("run").join(name)).unwrap()), sealed);
    elsewhere.run(&["verify", "run"]).exits(0);
}

#[test]
fn publishing_that_failed_halfway_is_finished_later() {
    let mut hosted = Hosted::new();
    hosted.github.world().interrupt("POST /repos/acme/calc/pulls", 1, Response::error(403, "Not now"));
    let run = hosted.fix_and_publish();
    run.ends("error", "github_forbidden").exits(3);
    hosted.publish(&run, &[]).verified();
    assert_eq!(hosted.only_pull().branch, BRANCH);
}

#[test]
fn an_altered_folder_or_one_below_the_operators_policy_is_refused() {
    let mut hosted = Hosted::new();
    let run = hosted.fix(&[]);
    for name in SEALED {
        let path = run.run_dir().join(name);
        let original = std::fs::read(&path).unwrap();
        std::fs::write(&path, &original[..original.len() - 9]).unwrap();
        let refused = hosted.publish(&run, &[]);
        assert_eq!(refused.exits(2).json()["reason_code"], "observer_refused", "{name}");
        std::fs::write(&path, original).unwrap();
    }
    hosted.world.write("strict.toml", "[patch]\nmax_files = 1\n");
    hosted.publish(&run, &["--policy", "strict.toml"]).ends("error", "observer_refused").says("your policy");
    hosted.assert_nothing_sent();
}

#[test]
fn a_local_report_is_published_by_the_clones_remote_but_not_on_unpushed_commits() {
    let mut hosted = Hosted::new();
    let _model = hosted.model([]);
    let on_upstream = hosted.world.fix(&[]);
    hosted.world.commit("Private notes", &[("NOTES", "Not for upstream\n")]);
    let _model = hosted.model([]);
    hosted.publish(&hosted.world.fix(&[]), &[]).ends("error", "base_not_upstream");
    hosted.assert_nothing_sent();

    hosted.publish(&on_upstream, &[]).verified();
    let pull = hosted.only_pull();
    assert!(pull.branch.starts_with("runner/fix-") && !pull.body.contains("Fixes #"));
}

#[test]
fn a_person_sees_the_draft_and_may_decline_or_overrule() {
    let mut hosted = Hosted::new();
    let dir = hosted.fix(&[]).run_dir();
    hosted.github.world().issues[0].fields["locked"] = true.into();
    let answer = |keys: &str| {
        keyboard::answer_to_the_end(hosted.world.command(&["publish", dir.to_str().unwrap()]), &[keys])
    };
    let (code, screen) = answer("\n");
    assert_eq!(code, 1, "{screen}");
    assert!(
        ["Fixes #7", "is locked", "draft pull request on acme/calc"]
            .iter()
            .all(|words| screen.contains(words)),
        "{screen}"
    );
    hosted.assert_nothing_sent();
    assert_eq!(answer("y\n").0, 0);
    assert_eq!(hosted.only_pull().branch, BRANCH);
}
