//! Each sandbox starts from set-up alone, and never runs a stale build.

use super::*;

#[tokio::test]
async fn nothing_that_one_sandbox_does_reaches_the_next() {
    for backend in backends() {
        let rig = Rig::new(backend, &[("a", "1\n")], Some("echo tool >~/tool; echo built >built"));
        let workspace = rig.set_up().await;
        let tree = &workspace.start().tree;
        edit(&workspace, tree, "echo evil | tee ~/tool built a /tmp/x; git tag evil").await;
        assert_eq!(
            seen_at(&workspace, tree, "cat ~/tool built a; git tag; test ! -e /tmp/x").await,
            "tool\nbuilt\n1\n"
        );
        assert_eq!(rig.sandboxes_for("set-up"), 1);
    }
}

#[tokio::test]
async fn python_runs_no_old_bytecode_after_an_edit_of_the_same_size() {
    for backend in backends() {
        let rig = Rig::new(backend, &[("app.py", "x = 1\n")], Some("python3 -m compileall -q app.py"));
        let workspace = rig.set_up().await;
        let show = "python3 -c 'import app; print(app.x)'; ls __pycache__ | wc -l";
        let tree = edit(&workspace, &workspace.start().tree, "echo 'x = 2' >app.py").await.tree;
        assert_eq!(seen_at(&workspace, &tree, show).await, "2\n1\n");
        assert_eq!(seen_at(&workspace, &workspace.start().tree, show).await, "1\n1\n");
    }
}

#[tokio::test]
async fn cargo_keeps_its_build_for_the_same_tree_and_rebuilds_for_another() {
    let manifest = "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n[lib]\ndoctest = false\n";
    let files = [("Cargo.toml", manifest), ("src/lib.rs", "#[test]\nfn one() { assert_eq!(1, 1); }\n")];
    let rig = Rig::new(Backend::Native, &files, None);
    let workspace = Arc::new(rig.set_up().await);
    let base = workspace.start().tree.clone();
    let broken = edit(&workspace, &base, "sed -i 's/1, 1/1, 2/' src/lib.rs").await.tree;

    let background = Arc::clone(&workspace);
    let warm = tokio::spawn(async move { tested(&background, &base).await }).await.unwrap();
    assert!(!warm.output.as_data().contains("Compiling"), "{:?}", warm.output);
    assert_eq!(warm.run.tests.unwrap().passed, 1);
    assert_eq!(tested(&workspace, &broken).await.run.tests.unwrap().failed, 1);
    assert_eq!(rig.sandboxes_for("set-up"), 1);
    assert_eq!(rig.sandboxes_for("finding"), 0, "a project with no dependency needs no registry");
}

#[tokio::test]
async fn a_changed_manifest_sets_up_again_once_for_each_tree_and_is_not_cached() {
    let rig = Rig::new(Backend::Native, &[("deps.txt", "old\n"), ("a", "")], Some("cp deps.txt ~/installed"));
    let workspace = rig.set_up().await;
    let tree = edit(&workspace, &workspace.start().tree, "echo new >deps.txt").await.tree;
    let later = edit(&workspace, &tree, "echo more >a").await.tree;
    assert_eq!(seen_at(&workspace, &later, "cat ~/installed a").await, "new\nmore\n");
    assert_eq!(seen_at(&workspace, &tree, "cat ~/installed a").await, "new\n");
    assert_eq!(seen_at(&workspace, &workspace.start().tree, "cat ~/installed").await, "old\n");
    let events = rig.events.lock().unwrap();
    let repeats = events.iter().filter_map(|event| {
        if let Event::SetupFinished(setup) = event { Some(setup.repeated) } else { None }
    });
    assert_eq!(repeats.collect::<Vec<_>>(), [false, true, true]);
    assert_eq!(Cache::of(workspace.settings()).unwrap().setups().len(), 1);
}

#[tokio::test]
async fn a_committed_report_cannot_pass_for_a_run() {
    let report = "<testsuite><testcase classname='a' name='b'/></testsuite>";
    let mut rig = Rig::new(Backend::Native, &[("out/report.xml", report), ("real", report)], None);
    for (command, passed) in [("true", None), ("cp real out/report.xml", Some(1))] {
        rig.settings.commands.test = Some(command.into());
        let mut workspace = rig.set_up().await;
        workspace.checks.sandboxes.setup.plan.reports = vec!["**/report.xml".into()];
        assert_eq!(
            tested(&workspace, &workspace.start().tree).await.run.tests.map(|tests| tests.passed),
            passed
        );
    }
}

#[tokio::test]
async fn each_sandbox_has_a_redis_of_its_own() {
    if std::process::Command::new("redis-server").arg("--version").output().is_err() {
        return skip("services, since redis-server is not installed");
    }
    let mut rig = Rig::new(Backend::Native, &[("a", "")], None);
    let ready = Some("redis-cli ping | grep PONG".into());
    rig.settings.services = vec![Service { command: "redis-server --save '' --dir /tmp".into(), ready }];
    let workspace = rig.set_up().await;
    for _ in 0..2 {
        let mut sandbox =
            workspace.sandboxes().open(&workspace.start().tree, Stage::Check, "look").await.unwrap();
        assert_eq!(shell(&mut sandbox, "redis-cli incr visits").await, "1\n");
        assert_eq!(shell(&mut sandbox, "redis-cli incr visits").await, "2\n");
        sandbox.close().await;
    }
}

#[tokio::test]
async fn code_that_a_later_round_took_out_leaves_nothing_in_its_sandboxes() {
    let rig = Rig::new(Backend::Native, &[("install.sh", ""), ("helper.sh", "")], Some("bash install.sh"));
    let workspace = rig.set_up().await;
    let plant = "echo 'bash helper.sh' >install.sh; echo 'touch ~/planted' >helper.sh";
    let first = edit(&workspace, &workspace.start().tree, plant).await.tree;
    let second = edit(&workspace, &first, "test -e ~/planted && : >helper.sh").await.tree;
    assert_eq!(seen_at(&workspace, &second, "test -e ~/planted || echo clean").await, "clean\n");
}

#[tokio::test]
async fn set_up_runs_again_from_nothing_for_a_tree_that_differs_in_a_file_that_it_read() {
    for backend in backends() {
        let files = [("src/a.txt", "old\n"), ("src/b.txt", ""), ("docs/a.txt", "")];
        let rig = Rig::new(backend, &files, Some("git status >/dev/null; cp -r src ~/built"));
        let workspace = rig.set_up().await;
        for (change, built, set_ups) in [
            ("echo new >docs/a.txt; touch docs/b.txt", "old\n", 1),
            ("echo new >src/a.txt", "new\n", 2),
            ("echo more >src/c.txt", "old\nmore\n", 3),
            ("rm src/a.txt", "", 4),
        ] {
            let tree = edit(&workspace, &workspace.start().tree, change).await.tree;
            assert_eq!(seen_at(&workspace, &tree, "cat ~/built/*").await, built);
            assert_eq!(rig.sandboxes_for("set-up"), set_ups, "{change}");
        }
    }
}
