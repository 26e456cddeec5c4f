//! What the native backend shows of a user's home.

use std::os::unix::fs::symlink;

use crate::rig::{Rig, Shorthand};

#[tokio::test]
async fn toolchains_on_the_path_are_read_only_and_bring_no_secret() {
    let mut rig = Rig::native();
    let programs = [
        ".cargo/bin/from-cargo",
        ".pyenv/shims/from-pyenv",
        ".nvm/versions/node/v1/bin/from-nvm",
        "conda/bin/from-conda",
        "go/bin/from-go",
        ".local/share/pipx/venvs/tool/bin/from-pipx",
    ];
    let needed = [
        ".rustup/toolchains/stable/lib",
        ".pyenv/versions/3/lib",
        ".nvm/versions/node/v1/lib/npm",
        "conda/conda-meta/history",
        ".nvm/nvm.sh",
        ".local/share/pipx/venvs/tool/lib/module",
    ];
    let secrets = [
        ".ssh/id",
        ".npmrc",
        ".cargo/credentials.toml",
        ".pyenv/versions/3/pip.conf",
        ".pyenv/pyenv.d/exec/pip-rehash.bash",
        ".nvm/.git/config",
        ".nvm/versions/node/v1/etc/npmrc",
        "conda/.condarc",
        "go/src/project/main.go",
        ".local/share/keyrings/login",
        ".local/bin/deploy",
        "project/.git/config",
        "project/bin/tool",
    ];
    let home = rig.path("home");
    programs.iter().for_each(|path| drop(rig.write(home.join(path), "#!/bin/sh\necho ran")));
    needed.iter().for_each(|path| drop(rig.write(home.join(path), "needed")));
    secrets.iter().for_each(|path| drop(rig.write(home.join(path), "#!/bin/sh\n# secret")));
    symlink(home.join(programs[5]), home.join(".local/bin/from-pipx")).unwrap();
    std::fs::copy("/bin/sh", home.join(".local/bin/compiled")).unwrap();
    let on_path = [
        ".cargo/bin",
        ".pyenv/shims",
        ".nvm/versions/node/v1/bin",
        "conda/bin",
        "go/bin",
        ".local/bin",
        "project/bin",
        "",
    ];
    let path = std::env::join_paths(on_path.map(|folder| home.join(folder))).unwrap().into_string().unwrap();
    rig.settings.host_env =
        [("HOME".into(), home.display().to_string()), ("PATH".into(), path + ":.:/usr/bin")].into();

    let mut sandbox = rig.start().await;
    let ran = sandbox
        .ok("from-cargo; from-pyenv; from-nvm; from-conda; from-go; from-pipx; compiled -c 'echo ran'")
        .await;
    assert_eq!(ran.lines().collect::<Vec<_>>(), ["ran"; 7]);
    let home = home.display();
    sandbox
        .ok(&format!("cd {home}; cat {}; test $RUSTUP_HOME = {home}/.rustup", needed[..4].join(" ")))
        .await;
    assert_eq!(sandbox.sh(&format!("grep -rl '# secret' {home}")).await.output.as_data(), "");
    let write = sandbox.sh(&format!("touch {home}/.cargo/bin/planted")).await;
    assert!(write.output.as_data().contains("Read-only"), "{write:?}");
    sandbox.close().await;
}
