//! `runner shell`, through a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Child;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{Termios, tcgetattr};
use nix::unistd::Pid;
use runner_fakes::model::*;

use crate::harness::{Ran, World, on_each_backend};
use crate::sample;

const PROMPT: &str = "(sandbox) ";

/// A terminal window with `runner shell` in it.
struct Window {
    child: Child,
    terminal: File,
    device: OwnedFd,
    usual_mode: Termios,
    screen: String,
    /// How much of the screen has been waited for.
    seen: usize,
}

impl Window {
    /// Waits for the first prompt.
    fn open(world: &World, args: &[&str]) -> Self {
        let size = nix::pty::Winsize { ws_row: 30, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = nix::pty::openpty(&size, None).unwrap();
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let (usual_mode, end) = (tcgetattr(&pty.slave).unwrap(), || pty.slave.try_clone().unwrap());
        // As its controlling terminal, so that the kernel sends it the signals that a window would.
        let mut command = world.program("setsid");
        command.args(["--ctty", env!("CARGO_BIN_EXE_runner"), "shell"]).args(args).env("NO_COLOR", "1");
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let (terminal, device) = (pty.master.into(), pty.slave);
        let mut window = Self { child, terminal, device, usual_mode, screen: String::new(), seen: 0 };
        window.expect(PROMPT);
        window
    }

    /// Says whether there was anything to read.
    fn read(&mut self) -> bool {
        if poll(&mut [PollFd::new(self.terminal.as_fd(), PollFlags::POLLIN)], 100_u8) != Ok(1) {
            return false;
        }
        let mut buffer = [0; 65536];
        let length = self.terminal.read(&mut buffer).unwrap();
        self.screen += &String::from_utf8_lossy(&buffer[..length]);
        true
    }

    #[track_caller]
    fn expect(&mut self, text: &str) {
        let deadline = Instant::now() + Duration::from_secs(300);
        while !self.screen[self.seen..].contains(text) {
            let has_ended = self.child.try_wait().unwrap().is_some();
            assert!(
                (self.read() || !has_ended) && Instant::now() < deadline,
                "no {text:?} in:\n{}",
                self.screen
            );
        }
        self.seen += self.screen[self.seen..].find(text).unwrap() + text.len();
    }

    fn press(&mut self, keys: &str) {
        self.terminal.write_all(keys.as_bytes()).unwrap();
    }

    /// `shows` must not be in the line itself, which is echoed.
    #[track_caller]
    fn enter(&mut self, line: &str, shows: &str) {
        assert!(!line.contains(shows));
        self.press(&format!("{line}\r"));
        self.expect(shows);
    }

    #[track_caller]
    fn run(&mut self, line: &str) {
        self.enter(&format!("{line} && echo done-$((6*7))"), "done-42");
        self.expect(PROMPT);
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Waits for the end, which must leave the terminal as it was, and gives the screen.
    #[track_caller]
    fn closed(mut self, code: i32) -> String {
        while self.read() || self.child.try_wait().unwrap().is_none() {}
        while self.read() {}
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.screen);
        assert_eq!(tcgetattr(&self.terminal).unwrap(), self.usual_mode);
        std::mem::take(&mut self.screen)
    }

    #[track_caller]
    fn exit(mut self) -> String {
        self.press("exit 9\r");
        self.closed(0)
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs the command that the screen gives after `label`, as a person would paste it, in another folder.
fn paste(world: &World, screen: &str, label: &str, more: &str) -> Ran {
    let line = screen.lines().rev().find_map(|line| line.trim().strip_prefix(label));
    let line = line.unwrap_or_else(|| panic!("no {label} in:\n{screen}"));
    let script = format!("runner() {{ '{}' \"$@\"; }}; cd /; {line} {more}", env!("CARGO_BIN_EXE_runner"));
    world.program("bash").args(["-c", &script]).output().unwrap().into()
}

#[test]
fn a_shell_has_resizing_job_control_and_ctrl_c() {
    on_each_backend(|world| {
        sample::plant(&world);
        world.write("policy.toml", "[limits]\nseconds = 5");
        let mut window = Window::open(&world, &["--repo", "repo", "--policy", "policy.toml"]);
        window.enter("stty size", "30 200");
        let job = "bash -c 'trap \"stty size; exit\" WINCH; echo wait-$((1+1)); while :; do sleep 0.1; done'";
        window.enter(job, "wait-2");
        let mut stty = world.program("stty");
        assert!(
            stty.args(["cols", "150"]).stdin(window.device.try_clone().unwrap()).status().unwrap().success()
        );
        window.expect("30 150");
        window.expect(PROMPT);

        window.enter(
            "bash -c 'trap \"echo back-$((2+2))\" CONT; echo job-$((1+2)); while :; do sleep 0.1; done'",
            "job-3",
        );
        window.press("\x1a");
        window.expect("Stopped");
        window.enter("fg >/dev/null", "back-4");
        window.press("\x03");
        window.expect(PROMPT);
        window.enter("echo status=$? jobs=$(jobs | wc -l)", "status=130 jobs=0");
        // The policy's limit is for commands that nobody watches.
        window.run("sleep 6");
        assert!(window.exit().contains("nothing was changed"));
        assert_eq!(std::fs::read_dir(world.path("home/.local/state/runner/runs")).unwrap().count(), 0);
    });
}

#[test]
fn a_shell_has_a_terminal_of_its_own_and_cannot_command_the_real_one() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let output = r"printf 'A\e]52;c;aGk=\a\e[6n\e[21t\eP$qm\e\\\e_Gx\e\\\005\e[?1004h\e]5'; sleep 0.2
                       printf '2;c;?\aB\x9b\xc2\x9b\e[31mred\e[?1049h\e[?25l\n'";
        // TIOCSTI
        let typing = r#"perl -e '$key = "x"; ioctl(STDIN, 0x5412, $key) or print "typing: $!\n"'"#;
        world.commit("Add scripts", &[("output.sh", output), ("typing.sh", typing)]);
        world.set("HOST_SECRET", "host-canary");
        let mut window = Window::open(&world, &["--repo", "repo", "--out", "out"]);
        window.enter("echo $(tty) $(ls /dev/pts) ${HOST_SECRET:-unset}", "/dev/pts/0 0 ptmx unset");
        window.enter("bash typing.sh", "typing: Operation not permitted");
        window.enter("bash output.sh", "AB\x1b[31mred\x1b[?1049h\x1b[?25l\r\n");
        window.run("echo typed-canary");
        let screen = window.exit();
        let after = screen.rsplit_once("typed-canary").unwrap().1;
        assert!(
            after.contains("\x1b[?1049l") && after.contains("\x1b[?7;25h") && after.contains("ioctl"),
            "{after:?}"
        );
        assert!(!world.read("out/events.jsonl").contains("typed-canary"));
        world.run(&["verify", "out"]).exits(0);
    });
}

#[test]
fn edits_to_a_clone_are_saved_as_a_patch_that_applies_to_it() {
    on_each_backend(|world| {
        sample::plant(&world);
        world.commit(
            "Set up",
            &[(".gitignore", "made\n"), (".runner.toml", "[commands]\nsetup = 'touch made'")],
        );
        world.write("repo/notes", "uncommitted\n");
        let mut window = Window::open(&world, &["--repo", "repo/tests", "--out", "the out"]);
        window.run(
            r"test -e test_half.sh && cd .. && test -e made && echo more >>notes && printf '\0\1' >data.bin",
        );
        let screen = window.exit();
        assert_eq!(world.git(&["status", "--porcelain"]), "?? notes");
        world.run(&["verify", "the out", "--repo", "repo"]).exits(0);
        paste(&world, &screen, "Apply", "").exits(0);
        assert_eq!(
            [world.read("repo/notes"), world.read("repo/data.bin")],
            ["uncommitted\nmore\n", "\0\x01"]
        );
    });
}

#[test]
fn every_way_out_saves_the_change_and_restores_the_terminal() {
    let ways: [fn(&mut Window); 5] = [
        |window| window.press("\x1d\x1d\x1d"),
        |window| window.signal(Signal::SIGTERM),
        |window| window.signal(Signal::SIGINT),
        |window| window.signal(Signal::SIGQUIT),
        |window| {
            window.signal(Signal::SIGHUP);
            window.expect("\x1b[?7;25h");
            window.signal(Signal::SIGHUP);
        },
    ];
    for leave in ways {
        let world = World::new();
        sample::plant(&world);
        let mut window = Window::open(&world, &["--repo", "repo", "--out", "out"]);
        assert_ne!(tcgetattr(&window.terminal).unwrap(), window.usual_mode);
        window.enter("echo kept >new; stty raw; echo deaf-$((1+1)); sleep 300", "deaf-2");
        leave(&mut window);
        window.closed(0);
        assert!(world.read("out/fix.patch").contains("+kept"));
        world.run(&["verify", "out"]).exits(0);
    }
}

#[test]
fn closing_the_window_saves_the_change() {
    let world = World::new();
    sample::plant(&world);
    let mut window = Window::open(&world, &["--repo", "repo", "--out", "out"]);
    window.run("echo kept >new");
    window.terminal = File::open("/dev/null").unwrap();
    assert!(window.child.wait().unwrap().success());
    assert!(world.read("out/fix.patch").contains("+kept"));
}

#[test]
fn the_printed_command_passes_a_run_s_edited_change_through_the_gates() {
    on_each_backend(|mut world| {
        sample::plant(&world);
        let objection = submit_review([finding("blocker", "calc.sh", "is it documented?", false)]);
        let _model = world.model(sample::clean_fix().on("submit_review", [objection]));
        world.fix(&[]).ends("needs_human", "review_failed").says("runner shell ");

        world.write("my rules.toml", "[limits]\nseconds = 500");
        let mut screen = String::new();
        for line in ["grep -q '$1 + $2' calc.sh && echo '# Adds.' >>calc.sh", "echo '# Twice.' >>calc.sh"] {
            let mut window = Window::open(&world, &["last", "--policy", "my rules.toml"]);
            window.run(line);
            screen = window.exit();
            world.run(&["verify", "last", "--repo", "repo"]).exits(0);
        }

        let model = world.model(vec![submit_review([])]);
        world.env.remove("RUNNER_MODEL");
        let gated = paste(&world, &screen, "Run the gates", "--json");
        let patch = gated.verified().file("fix.patch");
        assert!(["$1 + $2", "+# Adds.", "+# Twice."].iter().all(|line| patch.contains(line)), "{patch}");
        assert_eq!((gated.events("gate_checked").len(), model.requests().len()), (5, 1));
        assert!(gated.events("run_started")[0]["policy"].as_str().unwrap().contains("seconds = 500"));
    });
}

#[test]
fn a_person_s_edit_is_held_to_the_gates_like_any_other() {
    let mut world = World::new();
    sample::plant(&world);
    world.git(&["switch", "-qc", "topic"]);
    world.commit("Triple", &[("calc.sh", &sample::FILES[0].1.replace("* 2", "* 3"))]);
    world.configure("[auto_fix]\ntest = 0");
    let _model = world.model(vec![submit_review([])]);
    world.run(&["gate", "--repo", "repo", "--base", "main", "--json"]).ends("needs_human", "test_failed");
    let edit = |line: &str| {
        let mut window = Window::open(&world, &["last"]);
        window.run(line);
        let screen = window.exit();
        world.run(&["verify", "last"]).exits(0);
        paste(&world, &screen, "Run the gates", "--json")
    };
    edit("sed -i 's/[*] 3/* 4/' calc.sh").ends("needs_human", "test_failed");
    edit("sed -i 's/[*] 4/+ $1/' calc.sh").mended();
}

#[test]
fn a_model_finishes_a_fix_that_was_never_handed_in() {
    let mut world = World::new();
    sample::plant(&world);
    world.write("short.toml", "[budget]\nsteps = 2");
    let _model = world.model(Script::fixing([sample::add_test()]));
    world.fix(&["--config", "short.toml"]).ends("needs_human", "budget_steps");
    let mut window = Window::open(&world, &["last"]);
    window.run("test -e tests/test_add.sh && sed -i 's/$1 - $2/$1 + $2/' calc.sh");
    let screen = window.exit();
    world.run(&["verify", "last"]).exits(0);
    let _model = world.model(Script::fixing([sample::hand_in()]));
    assert!(
        paste(&world, &screen, "Run the gates", "--json").verified().file("fix.patch").contains("$1 + $2")
    );
}

#[test]
fn with_no_terminal_it_points_to_exec() {
    World::new().run(&["shell"]).exits(2).says("runner exec");
}
