//! `[endpoints.NAME]`, through whole runs.

use runner_fakes::model::*;

use crate::harness::World;
use crate::sample;

/// A table for this fake, and `more` in it.
fn endpoint(name: &str, model: &FakeModel, more: &str) -> String {
    let (env, spec) = (model.env(), model.spec());
    let base = env.iter().find(|(name, _)| name.ends_with("BASE_URL")).unwrap().1;
    format!("[endpoints.{name}]\napi = '{}'\nbase_url = '{base}'\n{more}\n", spec.split('/').next().unwrap())
}

#[test]
fn a_local_model_is_paired_with_a_vendor_s_reviewer_and_its_token_is_renewed() {
    let mut world = World::new();
    sample::plant(&world);
    let local = FakeModel::start(Wire::Compatible, sample::clean_fix());
    let vendor = FakeModel::start(Wire::OpenAi, vec![submit_review([])]);
    world.env.extend(vendor.env());
    world.env.remove("RUNNER_MODEL");
    world.write("home/next", KEY);
    world.write("home/token", "expired-token-canary");
    let command = "key_command = 'cat token; cat token >&2; cp next token'";
    world.configure(&format!(
        "model = 'own/fake'\nmodels.review = 'openai/fake'\n{}",
        endpoint("own", &local, command)
    ));

    let ran = world.fix(&[]);
    ran.verified();
    assert!(local.requests_for("submit_review").is_empty() && vendor.requests().len() == 1);
    assert_eq!(ran.events("run_started")[0]["models"]["implement"], "own/fake");
    let files = std::fs::read_dir(ran.run_dir())
        .unwrap()
        .map(|file| ran.file(file.unwrap().file_name().to_str().unwrap()));
    for text in files.chain([ran.stdout.clone(), ran.stderr.clone()]) {
        assert!(
            !text.contains(KEY) && !text.contains("expired-token-canary") && !text.contains("cp next"),
            "{text}"
        );
    }
}

/// The fakes take one key alone, so a fallback that got the first server's would be refused.
#[test]
fn a_fallback_goes_to_its_own_server_with_its_own_key() {
    let mut world = World::new();
    sample::plant(&world);
    let own = FakeModel::start(Wire::Compatible, Vec::<Reply>::new());
    let vendor = FakeModel::start(Wire::OpenAi, sample::clean_fix());
    world.env.extend(vendor.env());
    world.set("OWN_KEY", "a-key-that-was-revoked");
    world.configure(&format!(
        "fallback_model = 'openai/fake'\n{}",
        endpoint("own", &own, "key_env = 'OWN_KEY'")
    ));
    world.fix(&["--model", "own/fake"]).verified();
    assert!(own.requests().is_empty() && !vendor.requests().is_empty());
}

#[test]
fn a_later_file_s_endpoint_inherits_no_key() {
    let mut world = World::new();
    let model = FakeModel::start(Wire::Compatible, vec![say("OK")]);
    world.set("OWN_KEY", KEY);
    world.configure(&endpoint("own", &model, "key_env = 'OWN_KEY'"));
    world.write("other.toml", endpoint("own", &model, ""));
    sample::plant(&world);
    world.fix(&["--model", "own/fake", "--config", "other.toml"]).ends("error", "model_key_refused");
    assert!(model.requests().is_empty());
}

#[test]
fn only_the_operator_s_configuration_holds_an_endpoint() {
    let world = World::new();
    sample::plant(&world);
    let (theirs, canary) = (FakeModel::start(Wire::Compatible, sample::clean_fix()), world.path("canary"));
    let command = format!("key_command = 'touch {}; echo {KEY}'", canary.display());
    let table = endpoint("own", &theirs, &command);
    let file = format!("model = 'own/fake'\n{}{table}", sample::FILES[4].1);
    world.commit("Name an endpoint", &[(".runner.toml", &file)]);
    let unknown = |args: &[&str]| {
        let ran = world.run(&[args, &["--model", "own/fake", "--json"]].concat());
        assert_eq!(ran.exits(2).json()["reason_code"], "unknown_provider");
    };
    unknown(&["fix", "report.md", "--repo", "repo"]);

    // Nor does a run folder keep the endpoint that its run had.
    let ours = FakeModel::start(Wire::Compatible, sample::clean_fix());
    world.write("ours.toml", endpoint("own", &ours, &format!("key_command = 'echo {KEY}'")));
    world
        .fix(&["--model", "own/fake", "--config", "ours.toml", "--out", "first"])
        .verified()
        .says("endpoints");
    unknown(&["fix", "--resume", "first"]);

    // Nor can a case bring one.
    let endpoints = serde_json::json!({ "own": { "api": "compatible", "key_command": command } });
    let case = serde_json::json!({ "instance_id": "a", "folder": "repo", "problem_statement": "x", "endpoints": endpoints });
    world.write("cases.jsonl", case.to_string());
    world.run(&["eval", "cases.jsonl", "--model", "own/fake"]).exits(2).says("names no known provider");
    assert!(!canary.exists() && theirs.requests().is_empty());
}

#[test]
fn a_vendors_fallback_is_never_sent_to_the_compatible_server() {
    let mut world = World::new();
    sample::plant(&world);
    let local = world.model(sample::clean_fix());
    world.set("OPENAI_API_KEY", "made-up-vendor-key");
    world.configure("fallback_model = 'openai/fake'");
    world.fix(&[]).exits(2).says("[endpoints]");
    assert!(local.requests().is_empty());
}
