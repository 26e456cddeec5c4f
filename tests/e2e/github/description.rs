//! What a maintainer reads: the pull request's body, and the commits' messages.

use runner_fakes::model::{call, finding, submit_review, write};
use serde_json::json;

use super::*;

const WHOLE: &str = "`add` subtracted its second argument. It now adds it, and says so in a comment.";

#[test]
fn the_body_gives_the_final_fix_then_its_proof_then_its_limits() {
    let mut hosted = Hosted::new();
    let test = "source calc.sh\nseq -f 'noise %g' 40\n\
        [ \"$(add 2 3)\" = 5 ] || { echo 'expected 5 but got -1'; seq -f 'trace %g' 40; exit 1; }\n";
    let mended =
        "The function had no comment, so a reader could not tell that the sign was meant. ".repeat(3);
    let round = json!({ "title": "Explain the sign", "summary": mended, "whole_summary": WHOLE });
    let replies = [
        sample::mend(),
        write("tests/test_add.sh", test),
        sample::hand_in(),
        edit("calc.sh", "add()", "# Adds.\nadd()"),
        call("submit_fix", round),
    ];
    let reviews = [
        submit_review([finding("blocker", "calc.sh", "Explain the sign.", true)]),
        submit_review([finding("warning", "calc.sh", "Large sums overflow.", false)]),
    ];
    let triage = call("submit_triage", json!({ "verdict": "bug", "reason": "I suspect the sign." }));
    let script =
        Script::new().on("submit_triage", [triage]).on("submit_fix", replies).on("submit_review", reviews);
    let _model = hosted.world.model(script);
    hosted.world.run(&["fix", ISSUE, "--publish", "--yes", "--json"]).verified();

    let body = hosted.only_pull().body;
    assert!(body.starts_with(&format!("Fixes #7.\n\n## Cause and fix\n\n{WHOLE}\n\n## Proof\n")), "{body}");
    let unfolded = regex::regex!(r"(?s)<details>.*?</details>").replace_all(&body, "");
    let places =
        ["```text\nexpected 5 but got -1\n```", "## Not checked", "Large sums overflow.", "An AI tool"];
    assert!(places.map(|words| unfolded.find(words).expect(words)).is_sorted(), "{body}");
    assert!(
        body.contains("trace 40") && !unfolded.contains("trace") && !unfolded.contains("noise"),
        "{body}"
    );
    assert!(["I suspect", "no comment", "rounds"].iter().all(|history| !body.contains(history)), "{body}");

    let commit = hosted.github.git(FORK, &["log", "-1", "--format=%b", BRANCH]);
    assert!(
        commit.starts_with("The function had no comment") && commit.lines().all(|line| line.len() <= 72),
        "{commit}"
    );
}

#[test]
fn a_local_run_points_out_the_sign_off_and_the_trailer_that_the_project_asks_for() {
    let guide = "Commit with `git commit -s`. Name any AI tool in an `Assisted-by:` line.\n";
    let mut hosted = Hosted::with(&[("CONTRIBUTING.md", guide)]);
    let run = hosted.fix(&[]);
    run.verified().says("CONTRIBUTING.md speaks of a sign-off").says("the commit trailer `Assisted-by`");
}
