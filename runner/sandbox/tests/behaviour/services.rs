use runner_record::ReasonCode;
use runner_sandbox::Command;

use crate::rig::{OTHER_PROCESSES, Rig, Shorthand, eventually, skip};

const SERVER: &str = "echo $$ >>/tmp/starts; exec python3 -m http.server --bind 127.0.0.1 8000";
const ANSWERS: &str = ": </dev/tcp/127.0.0.1/8000";

#[tokio::test]
async fn services_outlive_commands_and_nothing_else_does() {
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        sandbox.start_service(SERVER, Some(ANSWERS)).await.unwrap();
        sandbox.start_service("(setsid tail -f /dev/null &)", None).await.unwrap();
        eventually("the service has detached", async || {
            let names = sandbox.sh(OTHER_PROCESSES).await.output;
            names.as_data().contains("tail") && !names.as_data().contains("bash")
        })
        .await;
        let before = sandbox.ok(OTHER_PROCESSES).await;
        assert!(before.contains("tail") && before.contains("python"), "{before}");

        sandbox.ok("(setsid bash -c 'sleep 300 & sleep 300' &); sleep 300 &").await;
        let slow = Command::shell("sleep 300").timeout(std::time::Duration::from_millis(100));
        assert!(sandbox.run(slow).await.unwrap().timed_out);
        assert_eq!(sandbox.ok(OTHER_PROCESSES).await, before);
        assert_eq!(sandbox.ok(&format!("{ANSWERS}; wc -l </tmp/starts")).await, "1");
        sandbox.close().await;
    }
}

#[tokio::test]
async fn changes_are_read_with_every_process_dead() {
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        sandbox
            .start_service("while :; do echo x >>growing; sleep 0.01; done", Some("test -s growing"))
            .await
            .unwrap();
        sandbox.start_service(SERVER, Some(ANSWERS)).await.unwrap();
        let first = sandbox.changed_paths().await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        assert_eq!(sandbox.read_file("growing", 1 << 20).await.unwrap().unwrap().len() as u64, first[0].size);
        assert_eq!(sandbox.ok(&format!("{ANSWERS}; wc -l </tmp/starts")).await, "2", "services start again");
        sandbox.close().await;
    }
}

#[tokio::test]
async fn a_service_that_ends_during_its_check_keeps_its_exit_code() {
    for rig in Rig::each_with("limits.seconds = 20") {
        let mut sandbox = rig.start().await;
        let service = "until test -e /tmp/asked; do sleep 0.05; done; exit 7";
        let failure =
            sandbox.start_service(service, Some("touch /tmp/asked; sleep 1; false")).await.unwrap_err();
        assert!(failure.message.as_data().contains("exit code 7"), "{failure:?}");
        sandbox.close().await;
    }
}

#[tokio::test]
async fn a_service_that_fails_says_why() {
    for (policy, command, expected) in [
        ("", "echo no licence; exit 7", "exit code 7\nno licence"),
        ("limits.seconds = 2", "sleep 300", "not ready in 2 s"),
    ] {
        for rig in Rig::each_with(policy) {
            let mut sandbox = rig.start().await;
            let failure = sandbox.start_service(command, Some("false")).await.unwrap_err();
            assert!(
                failure.code == ReasonCode::ServiceFailed && failure.message.as_data().contains(expected),
                "{failure:?}"
            );
            sandbox.close().await;
        }
    }
}

#[tokio::test]
async fn a_real_redis_keeps_its_data_between_commands() {
    let rig = Rig::native();
    let mut sandbox = rig.start().await;
    if sandbox.has("redis-server").await {
        sandbox
            .start_service("redis-server --daemonize yes --dir /tmp", Some("redis-cli ping"))
            .await
            .unwrap();
        sandbox.ok("redis-cli set key kept").await;
        assert_eq!(sandbox.ok("redis-cli get key").await, "kept");
    } else {
        skip("Redis as a service, since redis-server is not installed");
    }
    sandbox.close().await;
}
