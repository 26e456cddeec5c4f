//! Being a contributor that maintainers want.

use runner_fakes::github::World as Server;
use serde_json::json;

use super::*;

const BAN: &str = "We do not accept AI-generated pull requests.";

fn their_pull(body: &str) -> Pull {
    Pull {
        repository: UPSTREAM.into(),
        number: 5,
        author: "ann".into(),
        body: body.into(),
        head_repository: "ann/calc".into(),
        branch: BRANCH.into(),
        ..Pull::default()
    }
}

#[test]
fn each_obstacle_stops_publishing_before_any_token_and_again_before_the_push() {
    type Raise = fn(&mut Server);
    let obstacles: [(&str, Raise); 8] = [
        ("issue_closed", |server| server.issues[0].fields["state"] = json!("closed")),
        ("issue_locked", |server| server.issues[0].fields["locked"] = json!(true)),
        ("issue_assigned", |server| server.issues[0].fields["assignees"] = json!([{ "login": "ann" }])),
        ("pull_request_exists", |server| server.pulls.push(their_pull("Closes #7"))),
        ("pull_request_closed", |server| {
            server.pulls.push(Pull { head_repository: FORK.into(), closed: true, ..their_pull("") });
        }),
        ("repository_archived", |server| server.repository(UPSTREAM).fields["archived"] = json!(true)),
        ("pull_requests_off", |server| {
            server.repository(UPSTREAM).fields["has_pull_requests"] = json!(false)
        }),
        ("pull_requests_off", |server| {
            server.repository(UPSTREAM).fields["pull_request_creation_policy"] = json!("collaborators_only");
        }),
    ];
    let mut hosted = Hosted::new();
    let saved = hosted.fix(&[]);
    let (issues, repositories) = {
        let server = hosted.github.world();
        (server.issues.clone(), server.repositories.clone())
    };
    for (code, raise) in obstacles {
        raise(&mut hosted.github.world());
        assert_eq!(hosted.fix_and_publish().ends("error", code).json()["model_calls"], 0);
        hosted.publish(&saved, &[]).ends("error", code);
        let mut server = hosted.github.world();
        (server.issues, server.repositories, server.pulls) =
            (issues.clone(), repositories.clone(), Vec::new());
    }
    hosted.assert_nothing_sent();
}

#[test]
fn a_local_run_only_mentions_an_obstacle() {
    let mut hosted = Hosted::new();
    hosted.github.world().issues[0].fields["state"] = json!("closed");
    hosted.fix(&[]).verified().says("acme/calc#7 is closed");
}

#[test]
fn ones_own_assignment_a_passing_mention_and_a_conditional_policy_stop_nothing() {
    let policy = "AI tools are welcome. Unreviewed AI-generated pull requests will be closed.";
    let mut hosted = Hosted::with(&[("AI_POLICY.md", policy)]);
    hosted.github.world().issues[0].fields["assignees"] = json!([{ "login": "Operator" }]);
    hosted.github.world().pulls.push(their_pull("Found while reading #7"));
    hosted.fix_and_publish().verified();
    assert_eq!(hosted.github.pulls()[1].head_repository, FORK);
}

#[test]
fn a_ban_gives_a_local_patch_with_the_sentence_quoted() {
    let mut hosted =
        Hosted::with(&[("CONTRIBUTING.md", &format!("# Contributing\n\nWelcome! {BAN} Thanks.\n"))]);
    let run = hosted.fix_and_publish();
    assert!(run.verified().says(BAN).json()["pull_request"].is_null());
    assert_eq!(run.json()["withheld"], "ai_contributions_refused");
    assert!(run.file("fix.patch").contains("$1 + $2"));
    hosted.publish(&run, &[]).ends("needs_human", "ai_contributions_refused").says(BAN);
    hosted.assert_nothing_sent();
}

#[test]
fn a_ban_that_the_owner_adds_after_the_run_holds_too() {
    let mut hosted = Hosted::new();
    let run = hosted.fix(&[]);
    hosted.github.add_repository("acme/.github", &hosted.world.path("repo"));
    hosted.github.commit("acme/.github", "main", "AI_POLICY.md", BAN);
    hosted
        .publish(&run, &[])
        .ends("needs_human", "ai_contributions_refused")
        .says("acme/.github/AI_POLICY.md");
    hosted.assert_nothing_sent();
}

#[test]
fn the_projects_guides_shape_the_fix_the_commit_and_the_body() {
    let mut hosted = Hosted::with(&[
        ("CONTRIBUTING.md", "Use Conventional Commits, and sign the DCO.\n"),
        ("AGENTS.md", "Keep each function on one line.\n"),
        (
            ".github/PULL_REQUEST_TEMPLATE.md",
            "## Summary\n<!-- What? -->\n## Testing\n## Checklist\n- [x] I signed the CLA.\n",
        ),
    ]);
    let model = hosted.model([]);
    hosted.world.run(&["fix", ISSUE, "--publish", "--yes", "--json"]).verified();
    assert!(model.requests_for("submit_fix")[0].told().contains("Keep each function on one line."));

    let (pull, message) =
        (hosted.only_pull(), hosted.github.git(FORK, &["log", "-1", "--format=%B", BRANCH]));
    assert!(pull.title.starts_with("fix: ") && message.starts_with(&pull.title), "{message}");
    assert!(!message.contains("Signed-off-by"));
    let places = [
        "## Summary",
        "The cause is mended",
        "## Testing",
        "After the fix",
        "## Checklist",
        "- [ ] I signed the CLA.",
    ];
    assert!(places.map(|words| pull.body.find(words).expect(words)).is_sorted(), "{}", pull.body);
    assert!(!pull.body.contains("[x]"));
}
