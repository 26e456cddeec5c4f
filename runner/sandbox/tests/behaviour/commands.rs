use std::time::Duration;

use runner_record::event::Event;
use runner_sandbox::{Command, OutputStream, TIMED_OUT};

use crate::rig::{OTHER_PROCESSES, Rig, Shorthand};

#[tokio::test]
async fn exit_codes_and_output_are_the_command_s_own() {
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        let finished = sandbox.sh("echo a; echo b >&2; echo c; exit 3").await;
        assert_eq!((finished.exit_code, finished.output.as_data()), (3, "a\nb\nc\n"));
        assert_eq!(sandbox.sh("kill -TERM $$").await.exit_code, 143);
        assert_eq!(sandbox.sh("kill -40 $$").await.exit_code, 168);
        assert_eq!(sandbox.sh(r"printf 'a\377\000b'").await.output.as_data(), "a\u{FFFD}\0b");
        assert_eq!(sandbox.ok(&format!(": {}; echo long", "x".repeat(300_000))).await, "long");
        for (program, code) in [("no-such-program", 127), ("/etc/passwd", 126), ("a\0b", 126)] {
            assert_eq!(sandbox.run(Command::argv([program])).await.unwrap().exit_code, code, "{program}");
        }
        let literal = sandbox.run(Command::argv(["echo", "$HOME", "a  b"])).await.unwrap();
        assert_eq!(literal.output.as_data(), "$HOME a  b\n");
        sandbox.close().await;
    }
}

#[tokio::test]
async fn input_is_at_its_end_and_there_is_no_terminal() {
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        for script in [
            "read x",
            "read x </dev/tty",
            "git init -q; git -c user.name=a -c user.email=a@example.com commit --allow-empty",
        ] {
            let finished =
                sandbox.run(Command::shell(script).timeout(Duration::from_secs(60))).await.unwrap();
            assert!(finished.exit_code != 0 && !finished.timed_out, "{script}: {finished:?}");
        }
        sandbox.close().await;
    }
}

#[tokio::test]
async fn nothing_outlives_a_command() {
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        assert_ne!(sandbox.ok(&format!("sleep 300 & {OTHER_PROCESSES}")).await, "", "the listing works");
        assert_eq!(sandbox.ok("sleep 300 & (setsid nohup sleep 300 &); echo hi").await, "hi");
        assert_eq!(sandbox.ok(OTHER_PROCESSES).await, "");

        let stubborn =
            Command::shell("trap '' TERM; setsid sleep 300 & wait").timeout(Duration::from_millis(300));
        let finished = sandbox.run(stubborn).await.unwrap();
        assert_eq!((finished.exit_code, finished.timed_out), (TIMED_OUT, true));
        assert_eq!(sandbox.ok(OTHER_PROCESSES).await, "");
        sandbox.close().await;
    }
}

#[tokio::test]
async fn endless_output_keeps_its_head_and_tail() {
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        let endless = Command::shell("echo first; yes").timeout(Duration::from_secs(5)).keep_output(1000);
        let finished = sandbox.run(endless).await.unwrap();
        let output = finished.output.as_data();
        assert!(finished.timed_out && output.len() < 1100 && output.starts_with("first\ny\n"), "{output}");
        assert!(output.contains(" bytes cut …]"));
        sandbox.close().await;
    }
}

#[tokio::test]
async fn streams_carry_exact_bytes_both_ways() {
    let mut random = fastrand::Rng::with_seed(7);
    let input: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(3 << 20).collect();
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let stdin = Box::new(std::io::Cursor::new(input.clone()));
        let finished =
            sandbox.run_streaming(Command::shell("cat; printf done >&2"), Some(stdin), |stream, bytes| {
                if stream == OutputStream::Stdout { &mut stdout } else { &mut stderr }
                    .extend_from_slice(bytes);
                Ok(())
            });
        assert_eq!(finished.await.unwrap().exit_code, 0);
        assert!(stdout == input && stderr == b"done");

        let unread = sandbox.run_streaming(
            Command::shell("head -c1"),
            Some(Box::new(tokio::io::repeat(0))),
            |_, _| Ok(()),
        );
        assert_eq!(unread.await.unwrap().exit_code, 0);
        let unheard = sandbox
            .run_streaming(Command::shell("yes"), None, |_, _| Err(std::io::ErrorKind::BrokenPipe.into()));
        assert_eq!(unheard.await.unwrap().exit_code, 141);
        assert_eq!(sandbox.ok(OTHER_PROCESSES).await, "");
        sandbox.close().await;
    }
}

#[tokio::test]
async fn an_abandoned_command_is_killed_and_its_work_can_be_saved() {
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        sandbox.mark().await.unwrap();
        let speaking = tokio::sync::Notify::new();
        let command = Command::shell("echo work >saved; yes");
        tokio::select! {
            _ = sandbox.run_streaming(command, None, |_, _| { speaking.notify_one(); Ok(()) }) => panic!("it ended"),
            () = speaking.notified() => {}
        }
        let changed = sandbox.changed_paths().await.unwrap();
        assert_eq!(changed.iter().map(|changed| changed.path.lossy()).collect::<Vec<_>>(), ["saved"]);
        let events = rig.events();
        assert!(
            matches!(&events[..], [Event::SandboxStarted { .. }, Event::CommandStarted { .. }, Event::CommandFinished(end)] if end.exit_code == 137)
        );
        assert_eq!(sandbox.ok(OTHER_PROCESSES).await, "");
        sandbox.close().await;
    }
}

#[tokio::test]
async fn settings_choose_the_folder_the_variables_and_the_shell_s_start() {
    for mut rig in Rig::each() {
        rig.settings.workdir = Some("/srv/app".into());
        rig.settings.env.insert("A".into(), "operator".into());
        rig.settings.shell_init = Some("export B=init".into());
        let mut start = runner_sandbox::SandboxSpec::new(runner_policy::Stage::Check, "test");
        start.env = [("A", "project"), ("PATH", "/extra:$PATH")]
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        let mut sandbox = rig.launcher().await.start(start).await.unwrap();
        assert_eq!(
            sandbox.ok("touch here; echo $PWD $A $B ${PATH%%:*}").await,
            "/srv/app operator init /extra"
        );
        let direct = sandbox.run(Command::argv(["printenv", "B", "C"]).env("C", "own")).await.unwrap();
        assert_eq!(direct.output.as_data(), "init\nown\n");
        sandbox.close().await;
    }
}
