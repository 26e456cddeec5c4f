//! `runner image`, the `auto` backend, and prepared images.

use crate::harness::{World, skip};
use crate::sample;

#[test]
fn with_no_engine_auto_goes_native_and_says_so_while_docker_fails() {
    let mut world = World::new();
    sample::plant(&world);
    world.set("DOCKER_HOST", format!("unix://{}", world.path("no.sock").display()));
    let ran = world.run(&["test", "--repo", "repo", "--json", "--backend", "auto"]);
    ran.verified().says("using the native backend");
    world.run(&["test", "--repo", "repo", "--json", "--backend", "docker"]).ends("error", "no_engine");
    assert!(world.run(&["image"]).exits(0).stdout.contains("python"));
    world.run(&["image", "build", "pyton"]).exits(2).says("python");
}

#[test]
fn a_recipe_builds_on_a_bare_base_and_auto_then_picks_it() {
    let Ok(base) = std::env::var("RUNNER_TEST_BASE_IMAGE") else {
        return skip("it needs RUNNER_TEST_BASE_IMAGE");
    };
    let mut world = World::new();
    world.set("RUNNER_BASE_IMAGE", base);
    world.commit("First", &[("Dockerfile", "FROM scratch\nRUN never\n")]);
    let name = world.run(&["image", "build", "base"]).exits(0).says("Step ").stdout.trim().to_owned();
    assert!(world.run(&["image", "list"]).exits(0).stdout.contains(&name));

    world.configure("[commands]\ntest = 'git describe --always && test $(id -u) != 0'");
    let ran = world.run(&["test", "--repo", "repo", "--json", "--backend", "auto"]);
    assert_eq!(ran.verified().events("sandbox_started")[0]["isolation"]["image"], name);
}

/// The shape of SWE-bench's images: a checkout in /testbed with later history and build products, and an
/// environment that root's `.bashrc` activates.
#[test]
fn a_prepared_image_lends_its_build_and_environment_but_not_its_history() {
    let Some(mut world) = World::docker() else { return };
    let dockerfile = format!(
        "FROM {}\nUSER root\nRUN mkdir -p /testbed /opt/env && cd /testbed && git init -q && \
         echo future >calc.sh && git add . && \
         git -c user.name=a -c user.email=a@example.com commit -qm Future && echo built >generated && \
         echo 'export ACTIVE=yes' >/opt/env/activate && echo '. /opt/env/activate' >>/root/.bashrc\n",
        world.env["RUNNER_IMAGE"]
    );
    world.write("image/Dockerfile", dockerfile);
    let build = ["build", "--network=none", "--tag", "runner-test-prepared", "image"];
    let built = world.program("docker").env("DOCKER_BUILDKIT", "0").args(build).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));

    sample::plant(&world);
    world.set("RUNNER_IMAGE", "runner-test-prepared");
    let check = "test $PWD$ACTIVE = /testbedyes && grep built generated && ! git log --all | grep Future && ! grep -r future .";
    world.configure(&format!(
        "[sandbox]\nworkdir = '/testbed'\nseed_from_image = true\nshell_init = '. /opt/env/activate'\n\
         [commands]\ntest = '{check} && bash run_tests.sh'"
    ));
    world.run(&["exec", "--repo", "repo", "--", "bash", "-c", check]).exits(0);
    let _model = world.model(sample::clean_fix());
    let ran = world.fix(&[]);
    assert_eq!(ran.verified().json()["files_changed"], serde_json::json!(["calc.sh", "tests/test_add.sh"]));
}
