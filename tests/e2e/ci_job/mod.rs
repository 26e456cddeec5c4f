//! The workflow's three jobs, run in order against the fakes.

mod actions;

use runner_fakes::github::{Ci, FakeGitHub, READ_ONLY_TOKEN, TOKEN};
use runner_fakes::model::{FakeModel, Script, Wire, shell, write};

use crate::harness::World;
use crate::sample;
use actions::{Actions, JobRun};

struct Setting {
    actions: Actions,
    github: FakeGitHub,
    issue: String,
    model_key: String,
    model: FakeModel,
}

fn setting(script: Script, config: &str) -> Setting {
    let (upstream, github, model) =
        (World::new(), FakeGitHub::start(), FakeModel::start(Wire::Compatible, script));
    sample::plant(&upstream);
    github.add_repository("acme/calc", &upstream.path("repo"));
    let issue = github.add_issue("acme/calc", 7, "::error::add ##[error]subtracts", sample::BODY);
    let of_model = model.env();
    let mut actions = Actions::default();
    actions.env.insert("GITHUB_API_URL".into(), github.env()["GITHUB_API_URL"].clone());
    let config = &format!("{config}\n[commits]\nname = 'Operator'\nemail = 'operator@example.invalid'");
    let context = [
        ("secrets.FORK_TOKEN", TOKEN),
        ("secrets.OPENAI_API_KEY", &of_model["OPENAI_API_KEY"]),
        ("github.token", READ_ONLY_TOKEN),
        ("vars.OPENAI_BASE_URL", &of_model["OPENAI_BASE_URL"]),
        ("vars.RUNNER_MODEL", &of_model["RUNNER_MODEL"]),
        ("vars.RUNNER_BACKEND", "native"),
        ("vars.RUNNER_CONFIG", config),
    ];
    actions.context = context.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    Setting { actions, github, issue, model_key: of_model["OPENAI_API_KEY"].clone(), model }
}

impl Setting {
    /// One pass, in which each job must see only its own secrets, and obey no foreign text.
    fn pass(&mut self, resume: &str) -> Vec<JobRun> {
        let jobs = self.actions.dispatch(&[("issue", &self.issue), ("resume", resume)]);
        for job in &jobs {
            let saw = |secret: &str| job.saw.iter().any(|value| value.contains(secret));
            assert_eq!(
                (saw(&self.model_key), saw(TOKEN)),
                (job.name == "fix", job.name == "publish"),
                "{}",
                job.output
            );
            assert!(job.name != "observe" || !saw(READ_ONLY_TOKEN));
            assert!(!job.output.contains(TOKEN) && !job.output.contains(&self.model_key));
            let mut commands =
                job.output.lines().filter(|line| line.trim_start().starts_with("::") || line.contains("##["));
            assert!(!commands.any(|line| line.contains("error")), "{}", job.output);
        }
        jobs
    }
}

#[track_caller]
fn assert_all_three_pass(jobs: &[JobRun]) {
    jobs.iter().for_each(|job| assert!(!job.failed, "{}:\n{}", job.name, job.output));
    assert_eq!(jobs.iter().map(|job| job.name.as_str()).collect::<Vec<_>>(), ["fix", "observe", "publish"]);
}

fn fix_and_repair() -> Script {
    let repair = [write("CHANGES", "add adds\n"), sample::hand_in()];
    Script::fixing(sample::fix_and([shell("echo ::error::x")]).into_iter().chain(repair))
}

#[test]
fn an_issue_becomes_a_pull_request_and_a_second_pass_repairs_its_ci() {
    let mut setting = setting(fix_and_repair(), "");
    setting.github.set_ci(|commit| match commit.is_base || !commit.file("CHANGES").is_empty() {
        true => Ci::Green,
        false => Ci::Red("##[error]CHANGES does not mention the fix".into()),
    });

    let first = setting.pass("");
    assert_all_three_pass(&first);
    assert!(first[0].summary.contains("# Verified"), "{}", first[0].summary);
    assert!(first[1].summary.contains("**pass** rerun"), "{}", first[1].summary);
    assert!(!first[2].output.contains(sample::REPRO), "publishing runs no repository code");
    assert!(first[2].attested[0].contains("in-toto") && first[2].attested[1].contains("calc.sh"));
    assert_eq!(first[2].gh, format!("workflow run Fix --ref main -f issue={} -f resume=1\n", setting.issue));

    let second = setting.pass("1");
    assert_all_three_pass(&second);
    assert!(second[2].summary.contains("green") && second[2].gh.is_empty(), "{}", second[2].summary);
    assert_eq!(setting.github.pulls().len(), 1);
    assert_eq!(setting.github.git("operator/calc", &["show", "runner/issue-7:CHANGES"]).trim(), "add adds");
}

#[test]
fn an_endpoint_s_key_reaches_the_fix_job_alone() {
    let mut setting = setting(sample::clean_fix(), "");
    setting.github.set_ci(|_| Ci::Green);
    let context = &mut setting.actions.context;
    let (base, key) = (context.remove("vars.OPENAI_BASE_URL"), context.remove("secrets.OPENAI_API_KEY"));
    let endpoint = format!(
        "\n[endpoints.corp]\napi = 'compatible'\nbase_url = '{}'\nkey_env = 'CORP_KEY'",
        base.unwrap()
    );
    context.get_mut("vars.RUNNER_CONFIG").unwrap().push_str(&endpoint);
    context.insert("vars.RUNNER_MODEL".into(), "corp/fake".into());
    context.insert("secrets.ENDPOINT_KEYS".into(), format!("OTHER=a=b\r\n\r\nCORP_KEY={}\r\n", key.unwrap()));
    assert_all_three_pass(&setting.pass(""));

    setting.actions.context.insert("secrets.ENDPOINT_KEYS".into(), setting.model_key.clone());
    let jobs = setting.pass("");
    assert!(jobs[0].failed && jobs[0].output.contains("VARIABLE=key"), "{}", jobs[0].output);
}

#[test]
fn the_ci_budget_ends_the_chain_of_passes() {
    let mut setting = setting(fix_and_repair(), "[auto_fix]\nci = 1");
    setting
        .github
        .set_ci(|commit| if commit.is_base { Ci::Green } else { Ci::Red("error: it fails".into()) });
    for resume in ["", "1"] {
        let jobs = setting.pass(resume);
        assert_all_three_pass(&jobs);
        assert!(jobs[2].gh.contains("resume="));
    }
    let last = setting.pass("2");
    assert!(last.len() == 1 && last[0].failed);
    assert!(last[0].summary.contains("# Needs a person"), "{}", last[0].summary);
}

#[test]
fn no_model_is_paid_for_a_result_that_could_not_be_published() {
    type Spoil = fn(&mut Setting);
    let table: [(Spoil, &str); 3] = [
        (|it| it.github.world().issues[0].fields["state"] = "closed".into(), "is closed"),
        (|it| drop(it.actions.context.insert("vars.RUNNER_CONFIG".into(), String::new())), "[commits]"),
        (
            |it| {
                it.github.world().renamed.insert("acme/old".into(), "acme/calc".into());
                it.issue = it.issue.replace("/calc/", "/old/");
            },
            "has moved to",
        ),
    ];
    for (spoil, why) in table {
        let mut setting = setting(fix_and_repair(), "");
        spoil(&mut setting);
        let jobs = setting.pass("");
        assert!(jobs[0].failed && jobs[0].output.contains(why), "{}", jobs[0].output);
        assert!(setting.model.requests().is_empty());
    }
}
