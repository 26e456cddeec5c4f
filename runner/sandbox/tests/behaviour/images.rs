//! What only the Docker backend has.

use bollard::models::{ContainerConfig, ContainerCreateBody, HostConfig};
use bollard::query_parameters::{CommitContainerOptionsBuilder, RemoveImageOptions};
use futures_util::StreamExt;
use runner_policy::Stage;
use runner_record::ReasonCode;
use runner_record::log::Log;
use runner_sandbox::docker::ContainerEngine;
use runner_sandbox::{Launcher, SandboxSpec};

use crate::rig::{Rig, Shorthand};

/// As SWE-bench makes them: a checkout that root owns, with a later commit and a build product, and an
/// environment that root's .bashrc activates.
const PREPARE: &str = "set -e
    mkdir -p /testbed/pkg /opt/env/bin; cd /testbed; echo old >pkg/code; echo built >pkg/built; ln pkg/built twin
    git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm 'the later fix'
    printf '#!/bin/sh\\necho activated' >/opt/env/bin/tool; chmod +x /opt/env/bin/tool
    echo 'PATH=/opt/env/bin:$PATH' >/root/.bashrc; chmod 700 /root";

async fn prepared_image(engine: &ContainerEngine, base: Option<String>) -> String {
    let client = engine.client();
    let body = ContainerCreateBody {
        image: base,
        user: Some("0".into()),
        entrypoint: Some(vec!["bash".into(), "-c".into(), PREPARE.into()]),
        host_config: Some(HostConfig { network_mode: Some("none".into()), ..Default::default() }),
        ..Default::default()
    };
    let id = client.create_container(None, body).await.unwrap().id;
    client.start_container(&id, None).await.unwrap();
    client.wait_container(&id, None).next().await.unwrap().unwrap();
    let commit = CommitContainerOptionsBuilder::new().container(&id).build();
    let image = client.commit_container(commit, ContainerConfig::default()).await.unwrap().id;
    client.remove_container(&id, None).await.unwrap();
    image
}

/// Removing our layers takes the unnamed image below them too.
async fn remove_layers_on(engine: &ContainerEngine, image: &str) {
    let client = engine.client();
    let all = client.list_images(None::<bollard::query_parameters::ListImagesOptions>).await.unwrap();
    for layer in all.iter().filter(|layer| layer.parent_id == image) {
        client.remove_image(&layer.id, None::<RemoveImageOptions>, None).await.unwrap();
    }
}

#[tokio::test]
async fn a_prepared_image_gives_its_checkout_and_environment_but_not_its_history() {
    let Some(mut rig) = Rig::docker() else { return };
    let engine = ContainerEngine::connect(&rig.settings.host_env).await.unwrap();
    let image = prepared_image(&engine, rig.settings.image.take()).await;
    rig.settings.image = Some(image.clone());
    rig.settings.workdir = Some("/testbed".into());

    let mut unseeded = rig.start().await;
    assert_eq!(unseeded.ok("ls -A").await, "");
    unseeded.close().await;

    rig.settings.seed_from_image = true;
    rig.settings.shell_init = Some("source /root/.bashrc".into());
    let mut sandbox = rig.start().await;
    rig.write("tree/pkg/code", "base\n");
    sandbox.copy_in(&rig.path("tree")).await.unwrap();
    assert_eq!(
        sandbox.ok("test ! -e .git; pwd; tool; cat pkg/*; rm twin; echo more >>pkg/built").await,
        "/testbed\nactivated\nbuilt\nbase"
    );
    let mut later = rig.start_from(&sandbox.snapshot(&rig.path("snapshot")).await.unwrap()).await;
    assert_eq!(later.ok("ls -A; cat pkg/built").await, "pkg\nbuilt\nmore");
    later.close().await;
    remove_layers_on(&engine, &image).await;
}

#[tokio::test]
async fn the_place_where_podman_mounts_the_host_s_secrets_is_taken() {
    let Some(rig) = Rig::docker() else { return };
    let mut sandbox = rig.start().await;
    assert_eq!(
        sandbox.ok("stat -f -c %T /run/secrets; ls -A /run/secrets; test ! -w /run/secrets").await,
        "tmpfs"
    );
    sandbox.close().await;
}

#[tokio::test]
async fn what_the_engine_cannot_do_is_a_clear_failure() {
    let Some(mut rig) = Rig::docker() else { return };
    rig.settings.runtime = Some("no-such-runtime".into());
    let failure = rig.launcher().await.start(SandboxSpec::new(Stage::Check, "test")).await.err().unwrap();
    assert!(failure.message.as_data().contains("no-such-runtime"), "{failure:?}");

    rig.settings.seed_from_image = true;
    assert_eq!(
        Launcher::new(rig.settings.clone(), Log::unsaved()).await.err().unwrap().code,
        ReasonCode::NothingToSeed
    );
    rig.settings.backend = runner_sandbox::Backend::Native;
    assert_eq!(
        Launcher::new(rig.settings.clone(), Log::unsaved()).await.err().unwrap().code,
        ReasonCode::NeedsDocker
    );
}
