//! The proxy as a command meets it: from a real sandbox, with real clients.

mod clients;
pub mod mirror;
mod paths;

use crate::harness::{Ran, World, on_each_backend};
use mirror::{CREDENTIAL, Mirror};

/// Runs bash in the agent stage under this policy. `flags` go to `runner exec`.
pub fn exec(world: &World, policy: &str, flags: &[&str], script: &str) -> Ran {
    world.commit("Start", &[("README", "")]);
    world.write("policy.toml", policy);
    world.run(
        &[&["exec", "--repo", "repo", "--policy", "policy.toml"], flags, &["--", "bash", "-ec", script]]
            .concat(),
    )
}

#[test]
fn a_read_only_rule_holds_inside_tls_and_the_credential_stays_outside() {
    on_each_backend(|mut world| {
        let mirror = Mirror::start(&mut world);
        world.write("mirror/file", "content\n");
        let script = format!(
            "curl -fsS -u theirs:too https://{0}/file; curl -sS -d data https://{0}/file; env; cat \"$SSL_CERT_FILE\"",
            mirror.host
        );
        let ran = exec(&world, &mirror.rule(&["GET"]), &[], &script);
        ran.exits(0).says(&format!("POST {} was refused in the agent stage", mirror.host));
        assert!(
            ran.stdout.starts_with("content\n") && ran.stdout.contains("methods = [\"POST\"]"),
            "{}",
            ran.stdout
        );
        let secret = CREDENTIAL.trim_start_matches("Bearer ");
        assert!(
            !format!("{}{}", ran.stdout, ran.stderr).contains(secret) && !ran.stdout.contains("PRIVATE KEY")
        );
        assert_eq!(mirror.requests(), ["GET /file"]);
    });
}

#[test]
fn with_no_rule_for_the_stage_nothing_gets_out_and_the_person_hears_why() {
    on_each_backend(|mut world| {
        let mirror = Mirror::start(&mut world);
        let script = format!("curl -sS --noproxy '' https://{}/file", mirror.host);
        exec(&world, "", &[], &script).exits(56).says("no network.allow rule");
        let setup_only = mirror.rule(&["GET"]).replace("agent", "setup");
        exec(&world, &setup_only, &[], &script).exits(56).says("in another stage only");
        assert_eq!(mirror.requests(), [""; 0]);
    });
}

#[test]
fn git_clones_with_git_fetch_and_not_without() {
    on_each_backend(|mut world| {
        let mirror = Mirror::start(&mut world);
        world.commit("Add a library", &[("library.txt", "cloned\n")]);
        world.git(&["clone", "-q", "--bare", ".", "../mirror/library.git"]);
        let script =
            format!("cd /tmp; git clone -q https://{}/library.git; cat library/library.txt", mirror.host);
        exec(&world, &mirror.rule(&["GET"]), &[], &script).exits(128).says("GIT-FETCH");
        assert_eq!(
            exec(&world, &mirror.rule(&["GET", "GIT-FETCH"]), &[], &script).exits(0).stdout,
            "cloned\n"
        );
    });
}
