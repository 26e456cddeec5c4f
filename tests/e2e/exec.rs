//! `runner exec`

use std::io::{Read, Write};
use std::process::Stdio;

use crate::harness::{Ran, World, on_each_backend};

fn bash(world: &World, flags: &[&str], script: &str) -> Ran {
    world.run(&[&["exec", "--repo", "repo"], flags, &["--", "bash", "-c", script]].concat())
}

#[test]
fn bytes_and_status_pass_through_exactly() {
    on_each_backend(|world| {
        world.commit("First", &[("a", "")]);
        let script = r"cat; printf 'e\377\000' >&2; printf %s $1; exit 7";
        let mut command =
            world.command(&["exec", "--repo", "repo", "--", "bash", "-c", script, "-", "--json"]);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let input: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
        let (mut stdin, sent) = (child.stdin.take().unwrap(), input.clone());
        std::thread::spawn(move || stdin.write_all(&sent));
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(7), &b"e\xff\0"[..]));
        assert!(
            output.stdout == [&input[..], b"--json"].concat(),
            "stdout has {} bytes",
            output.stdout.len()
        );
    });
}

#[test]
fn the_copy_holds_uncommitted_work_and_a_usable_git_but_nothing_ignored() {
    on_each_backend(|world| {
        world.commit("First", &[("kept", "old\n"), ("gone", ""), (".gitignore", ".env\n")]);
        world.git(&["tag", "-a", "v1", "-m", "One"]);
        world.git(&["remote", "add", "origin", "https://token@git.example.com/a.git"]);
        for name in ["kept", "new dir/file", ".env", "../outside"] {
            world.write(format!("repo/{name}"), "new\n");
        }
        std::fs::remove_file(world.path("repo/gone")).unwrap();
        std::os::unix::fs::symlink(world.path("outside"), world.path("repo/link")).unwrap();
        let before = world.git(&["status", "--porcelain"]);
        let script =
            "set -e; git status --porcelain; git describe; git remote; test ! -e .env; test ! -e link
            git add .; git commit -qm Mine; rm kept";
        assert_eq!(bash(&world, &[], script).exits(0).stdout, format!("{before}\nv1\n"));
        assert_eq!(world.git(&["status", "--porcelain"]), before);
    });
}

#[test]
fn a_timeout_is_124_and_our_own_failure_is_125() {
    on_each_backend(|world| {
        world.commit("First", &[("a", "")]);
        assert_eq!(
            bash(&world, &["--timeout", "4.5"], "echo so far; setsid sleep 300 & wait").exits(124).stdout,
            "so far\n"
        );
        assert_eq!(bash(&world, &[], "sleep 300 & echo hi").exits(0).stdout, "hi\n");
        world.run(&["exec", "--repo", "repo", "--", "no-such-program"]).exits(127);
        world.run(&["exec", "--repo", "nowhere", "--", "true"]).exits(125).says("not a git repository");
        bash(&world, &["--timeout", "soon"], "true").exits(125).says("number of seconds");
    });
}

#[test]
fn a_closed_pipe_ends_the_command() {
    let world = World::new();
    world.commit("First", &[("a", "")]);
    let mut child =
        world.command(&["exec", "--repo", "repo", "--", "yes"]).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(141));
}

#[test]
fn in_a_subfolder_the_command_starts_there() {
    let world = World::new();
    world.commit("First", &[("top", "t\n"), ("-a b/inner", "i\n")]);
    let output =
        world.command(&["exec", "cat", "inner", "../top"]).current_dir(world.path("repo/-a b")).output();
    assert_eq!(Ran::from(output.unwrap()).exits(0).stdout, "i\nt\n");
}

#[test]
fn setup_installs_first_and_its_output_stays_off_stdout() {
    on_each_backend(|world| {
        world.commit("First", &[("a", "old\n")]);
        world.write("repo/a", "new\n");
        world.configure("[commands]\nsetup = 'echo noise; echo $WORD >~/tool'");
        assert_eq!(
            bash(&world, &["--setup", "--env", "WORD=tool"], "cat ~/tool a").exits(0).stdout,
            "tool\nnew\n"
        );
        let ran = bash(&world, &["--setup"], "echo last >&2");
        assert_eq!(ran.exits(0).stderr.matches("last").count(), 1, "{}", ran.stderr);
        world.configure("[commands]\nsetup = 'echo no compiler; false'");
        bash(&world, &["--setup"], "true").exits(125).says("no compiler");
    });
}

#[test]
fn a_refusal_is_explained_and_audit_suggests_the_rule() {
    let world = World::new();
    world.commit("First", &[("a", "")]);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let request = format!(
        r"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}
        printf 'GET http://{address}/ HTTP/1.1\r\nHost: {address}\r\n\r\n' >&3; head -1 <&3"
    );
    let ran = bash(&world, &["--audit"], &request);
    ran.exits(0)
        .says(&format!("runner: GET {address} was refused in the agent stage"))
        .says("[[network.allow]]");
    assert!(ran.stdout.contains("403"), "{}", ran.stdout);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}
