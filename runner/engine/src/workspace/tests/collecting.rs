//! What reaches a patch, and what does not.

use super::*;

async fn changed(workspace: &Workspace, collected: &Collected) -> Vec<String> {
    let differences = workspace.repo().differences(&workspace.start().tree, &collected.tree).await.unwrap();
    differences.iter().map(|(path, _)| path.lossy()).collect()
}

fn dropped(collected: &Collected) -> Vec<&str> {
    collected.dropped.iter().map(|dropped| dropped.path.as_data()).collect()
}

#[tokio::test]
async fn the_patch_holds_the_fix_alone_and_the_rest_is_listed() {
    for backend in backends() {
        let files = [("app", "bug\n"), ("deps.lock", "old\n"), ("stamp", "0\n"), (".gitignore", "*.log\n")];
        let setup = "echo new >deps.lock; echo 1 >stamp; mkdir -p out/a; touch out/a/b made";
        let rig = Rig::new(backend, &files, Some(setup));
        let workspace = rig.set_up().await;
        let script = r"echo fixed >app; echo new >deps.lock; echo 2 >stamp; touch out/c run.log; echo more >made
            printf 'a\0b' >stray; mkdir __pycache__ target; touch __pycache__/x target/{CACHEDIR.TAG,y}";
        let collected = edit(&workspace, &workspace.start().tree, script).await;
        assert_eq!(changed(&workspace, &collected).await, ["app"]);
        assert_eq!(
            dropped(&collected),
            ["__pycache__", "deps.lock", "made", "out", "run.log", "stamp", "stray", "target"]
        );
    }
}

#[tokio::test]
async fn a_real_edit_to_a_file_that_set_up_rewrote_is_kept_alone() {
    let rig = Rig::new(Backend::Native, &[("app", "version 0\na\nb\nbug\n")], Some("sed -i s/0/9/ app"));
    let workspace = rig.set_up().await;
    let first = edit(&workspace, &workspace.start().tree, "sed -i s/bug/fixed/ app").await.tree;
    assert_eq!(workspace.repo().read(&first, "app").await.unwrap().unwrap(), b"version 0\na\nb\nfixed\n");
    assert_eq!(seen_at(&workspace, &first, "cat app").await, "version 9\na\nb\nfixed\n");
    let second = edit(&workspace, &first, "sed -i s/fixed/better/ app").await.tree;
    assert_eq!(workspace.repo().read(&second, "app").await.unwrap().unwrap(), b"version 0\na\nb\nbetter\n");
}

#[tokio::test]
async fn odd_files_come_back_exactly_and_by_the_bases_rules() {
    for backend in backends() {
        let files = [
            (".gitattributes", "*.bat eol=crlf\n"),
            (".gitignore", "secret\n"),
            ("a.bat", "1\n"),
            ("raw", "1\r\n"),
            ("gone", ""),
        ];
        let rig = Rig::new(backend, &files, None);
        let workspace = rig.set_up().await;
        let script = r"printf '2\r\n' | tee -a a.bat >>raw; rm gone; ln -s /etc/passwd link; echo x >$'caf\351 s'; chmod +x raw
            echo hidden >.gitignore; touch secret hidden; printf '\0' >fixture.bin; git add -A; git commit -qm Mine";
        let mut sandbox =
            workspace.sandboxes().open(&workspace.start().tree, Stage::Agent, "edit").await.unwrap();
        shell(&mut sandbox, script).await;
        let collected = ChangeCollector::new(workspace.sandboxes(), &workspace.start().tree)
            .await
            .unwrap()
            .collect(&mut sandbox, &["./fixture.bin".into()])
            .await
            .unwrap();
        sandbox.close().await;
        let expected =
            [".gitignore", "a.bat", "caf\u{FFFD} s", "fixture.bin", "gone", "hidden", "link", "raw"];
        assert_eq!(changed(&workspace, &collected).await, expected);
        assert_eq!(workspace.repo().read(&collected.tree, "a.bat").await.unwrap().unwrap(), b"1\n2\n");
        let look = r"test -x raw && test ! -e gone && cat a.bat raw $'caf\351 s' && readlink link";
        assert_eq!(seen_at(&workspace, &collected.tree, look).await, "1\r\n2\r\n1\r\n2\r\nx\n/etc/passwd\n");
    }
}

#[tokio::test]
async fn a_fix_inside_a_submodule_is_reported_and_not_faked() {
    let (rig, library) =
        (Rig::new(Backend::Native, &[], None), Fixture::new(&[("lib", "bug\n"), ("other", "")]));
    rig.fixture.git(&["submodule", "add", library.root().to_str().unwrap(), "vendor"]);
    rig.fixture.commit(&[]);
    let workspace = rig.set_up().await;
    let script = "grep bug vendor/lib && echo fixed >vendor/lib && echo built >vendor/config.h";
    let collected = edit(&workspace, &workspace.start().tree, script).await;
    assert_eq!(collected.inside_submodule, [runner_record::Untrusted::new("vendor/lib")]);
    assert_eq!(collected.tree, workspace.start().tree);
}

#[tokio::test]
async fn the_policys_limits_measure_the_patch_and_not_what_was_touched() {
    let long = "line\n".repeat(1000);
    let mut rig = Rig::new(Backend::Native, &[("a", &long), ("b", ""), ("c", "")], None);
    (rig.policy.patch.max_files, rig.policy.patch.max_bytes) = (2, Size::from_bytes(1000));
    let workspace = rig.set_up().await;
    let excess = async |script| edit(&workspace, &workspace.start().tree, script).await.too_large;
    assert_eq!(excess("touch b c; echo end >>a").await, None);
    assert!(excess("touch x y z").await.unwrap().contains("patch.max_files"));
    assert!(excess("cp a b").await.unwrap().contains("patch.max_bytes"));
    assert!(excess("rm a").await.unwrap().contains("patch.max_bytes"));
}

#[tokio::test]
async fn the_formatter_touches_only_the_files_of_the_change() {
    let mut rig = Rig::new(Backend::Native, &[("mine", "ugly\n"), ("theirs", "ugly\n")], None);
    rig.settings.commands.format = Some("sed -i s/ugly/neat/ *".into());
    let workspace = rig.set_up().await;
    let base = &workspace.start().tree;
    let tree = edit(&workspace, base, "echo ugly >>mine").await.tree;
    let formatters = [runner_analysis::project::Check::plain(
        runner_record::event::CommandKind::Format,
        &workspace.plan().format[0].script(),
        "",
    )];
    let formatted = run_formatters(workspace.sandboxes(), base, &tree, &formatters).await.unwrap().unwrap();
    assert_eq!(seen_at(&workspace, &formatted, "cat mine theirs").await, "neat\nneat\nugly\n");
    assert_eq!(run_formatters(workspace.sandboxes(), base, &formatted, &formatters).await.unwrap(), None);
}

#[tokio::test]
async fn a_live_look_gives_the_tree_that_collecting_would_and_only_when_that_changed() {
    for backend in backends() {
        let files = [("app", "version 0\na\nb\nbug\n"), ("dir/old", "1\n"), (".gitignore", "*.log\n")];
        let rig = Rig::new(backend, &files, Some("sed -i s/0/9/ app"));
        let workspace = rig.set_up().await;
        let start = &workspace.start().tree;
        let mut sandbox = workspace.sandboxes().open(start, Stage::Agent, "edit").await.unwrap();
        let mut collector = ChangeCollector::new(workspace.sandboxes(), start).await.unwrap();
        for (script, is_edit) in [
            ("cat app", false),
            ("sed -i s/bug/fixed/ app", true),
            ("mkdir target; touch run.log target/CACHEDIR.TAG", false),
            ("touch target/built", false),
            ("echo 2 >>dir/old; echo new >dir/new", true),
            ("rm dir/new", true),
            ("rm -r dir", true),
        ] {
            shell(&mut sandbox, script).await;
            let live = collector.collect_live(&mut sandbox).await.unwrap();
            let settled = ChangeCollector::new(workspace.sandboxes(), start)
                .await
                .unwrap()
                .collect(&mut sandbox, &[])
                .await
                .unwrap();
            assert_eq!(live.map(|live| live.tree), is_edit.then_some(settled.tree), "after {script}");
        }
        sandbox.close().await;
    }
}

#[tokio::test]
async fn of_a_change_too_large_to_read_the_small_edits_are_kept() {
    let rig = Rig::new(Backend::Native, &[("app", "bug\n"), ("data", "")], None);
    let workspace = rig.set_up().await;
    let collected = edit(&workspace, &workspace.start().tree, "echo fixed >app; truncate -s 200M data").await;
    assert_eq!(changed(&workspace, &collected).await, ["app"]);
    assert_eq!(dropped(&collected), ["data"]);
    assert!(collected.too_large.unwrap().contains("patch.max_bytes"));
}
