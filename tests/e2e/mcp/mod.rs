//! `runner mcp`, with the protocol's official client library, and with bare pipes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::harness::{Ran, World, node_modules, on_each_backend};
use crate::sample::{self, NEW_TEST};

fn call(name: &str, arguments: Value) -> Value {
    json!({ "name": name, "arguments": arguments })
}

fn shell(command: &str) -> Value {
    call("shell_run", json!({ "command": command }))
}

fn mend() -> Value {
    call("file_edit", json!({ "path": "calc.sh", "old": "$1 - $2", "new": "$1 + $2" }))
}

fn get_patch() -> Value {
    call("get_patch", json!({}))
}

/// What the client saw. The run folder is `run`.
fn converse(world: &World, modules: &Path, flags: &[&str], calls: &[Value]) -> (Value, Ran) {
    // The library kills a server that is slow to end. A shell takes that blow, since a busy machine is slow.
    let server =
        ["-c", r#""$0" "$@"; exit"#, env!("CARGO_BIN_EXE_runner"), "mcp", "--repo", "repo", "--out", "run"];
    let args = [&server[..], flags].concat();
    let plan = json!({ "command": "sh", "args": args, "calls": calls });
    let plan = std::fs::File::open(world.write("plan.json", plan.to_string())).unwrap();
    let client = world.write("client.mjs", include_str!("client.mjs"));
    let ran: Ran = world.program("node").arg(client).arg(modules).stdin(plan).output().unwrap().into();
    (ran.exits(0).json(), ran)
}

#[track_caller]
fn assert_says(result: &Value, is_error: bool, text: &str) {
    let says = result["text"].as_str().unwrap().contains(text);
    assert!(says && (result["is_error"] == true) == is_error, "expected {text:?}, got {result:#}");
}

#[track_caller]
fn assert_ends(world: &World, outcome: &str, reason_code: &str) {
    let result: Value = serde_json::from_str(&world.read("run/result.json")).unwrap();
    assert_eq!([&result["outcome"], &result["reason_code"]], [outcome, reason_code], "{result:#}");
    world.run(&["verify", "run"]).exits(0);
}

#[test]
fn the_official_client_works_in_the_sandbox_and_gets_a_patch_and_the_clone_is_untouched() {
    let Some(modules) = node_modules() else { return };
    on_each_backend(|mut world| {
        sample::plant(&world);
        world.configure("commands.setup = 'echo ready > installed.txt'");
        world.write("repo/notes.txt", "not committed\n");
        world.set("GH_TOKEN", "canary-token");
        let (secret, before) = (world.write("secret.txt", "canary-file"), world.git(&["status", "--short"]));
        let calls = [
            shell("cat installed.txt notes.txt"),
            shell(&format!("env; cat {}", secret.display())),
            get_patch(),
            call("file_search", json!({ "pattern": "^add" })),
            mend(),
            get_patch(),
            call("file_write", json!({ "path": "tests/test_add.sh", "content": NEW_TEST })),
            call("file_read", json!({ "path": "calc.sh" })),
            call("compare_run", json!({ "command": "source calc.sh; add 2 3" })),
            call("shell_run", json!({ "comand": "ls" })),
            call("submit_fix", json!({})),
            get_patch(),
        ];
        let (seen, _) = converse(&world, &modules, &[], &calls);

        assert_eq!((&seen["server"]["name"], &seen["errors"]), (&json!("runner"), &json!([])));
        let results = &seen["results"];
        assert_says(&results[0], false, "ready\nnot committed");
        assert_says(&results[1], false, "No such file");
        assert!(!results.to_string().contains("canary-"));
        assert_says(&results[2], false, "Nothing differs");
        assert_says(&results[3], false, "calc.sh:1:");
        assert_says(&results[7], false, "$1 + $2");
        assert_says(&results[8], false, "--1\n+5");
        assert_says(&results[9], true, "Did you mean `command`?");
        assert_eq!(results[10]["code"], -32602);
        assert_says(&results[11], false, "+add() { echo $(($1 + $2)); }");
        assert_says(&results[11], false, "run/fix.patch");

        assert_ends(&world, "needs_human", "patch_saved");
        world.run(&["verify", "run", "--repo", "repo"]).exits(0);
        assert!(!world.path("run/unchecked.patch").exists());
        assert!(world.run(&["logs", "run", "--full"]).stdout.contains("not committed"));
        assert_eq!(world.git(&["status", "--short"]), before);
        assert_eq!(world.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
        world.git(&["apply", "../run/fix.patch"]);
        assert_eq!(world.git(&["status", "--short"]), " M calc.sh\n?? notes.txt\n?? tests/test_add.sh");
    });
}

#[test]
fn the_policy_refuses_as_elsewhere_and_a_call_that_is_cancelled_ends() {
    let Some(modules) = node_modules() else { return };
    let world = World::new();
    sample::plant(&world);
    world.write("policy.toml", "[syscalls]\ndeny = [{ name = 'flock', reason = 'no locks' }]");
    let mut slow = shell("sleep 1000");
    slow["timeout"] = 1000.into();
    let calls = [
        shell("flock /tmp/lock true"),
        slow,
        shell("grep -l '^sleep' /proc/[0-9]*/cmdline || echo none left"),
        call("file_write", json!({ "path": ".github/workflows/ci.yml", "content": "on: push\n" })),
        get_patch(),
    ];
    let (seen, ran) = converse(&world, &modules, &["--policy", "policy.toml", "--audit"], &calls);
    assert_says(&seen["results"][0], false, "the policy refuses the system call flock");
    assert_says(&seen["results"][1], false, "timed out");
    assert_says(&seen["results"][2], false, "none left");
    assert_says(&seen["results"][4], true, "protected path");
    ran.says("Audit: the policy refused these.");
    assert_ends(&world, "needs_human", "guardrails_failed");
}

#[test]
fn its_tools_are_the_implementers_own() {
    let Some(modules) = node_modules() else { return };
    let mut world = World::new();
    sample::plant(&world);
    let model = world.model(sample::clean_fix());
    world.fix(&[]).verified();
    let offered = model.requests_for("submit_fix")[0].body["tools"].clone();
    let offered = offered.as_array().unwrap().iter().map(|tool| &tool["function"]);
    let offered: Vec<_> =
        offered.filter(|it| it["name"] != "submit_fix").map(|it| [&it["name"], &it["parameters"]]).collect();

    let (seen, _) = converse(&world, &modules, &[], &[]);
    let listed = seen["tools"].as_array().unwrap().iter().filter(|it| it["name"] != "get_patch");
    assert_eq!(listed.map(|it| [&it["name"], &it["inputSchema"]]).collect::<Vec<_>>(), offered);
}

/// A server that has been greeted.
struct Bare {
    server: Child,
    output: BufReader<ChildStdout>,
}

impl Bare {
    fn start(world: &World) -> Self {
        let mut command = world.command(&["mcp", "--repo", "repo", "--out", "run"]);
        let mut server =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut bare = Self { output: BufReader::new(server.stdout.take().unwrap()), server };
        let client = json!({ "name": "test", "version": "1" });
        bare.ask(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        );
        bare.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        bare
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params }));
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["result"].take()
    }

    fn call(&mut self, call: Value) -> Value {
        let result = self.ask("tools/call", call);
        json!({ "text": result["content"][0]["text"], "is_error": result["isError"] })
    }

    /// Closes its input, and gives its exit code.
    fn leave(mut self) -> Option<i32> {
        self.server.wait().unwrap().code()
    }
}

#[test]
fn it_answers_while_set_up_runs_and_ends_when_the_client_leaves() {
    let world = World::new();
    sample::plant(&world);
    world.configure("commands.setup = 'sleep 1000'");
    let mut bare = Bare::start(&world);
    assert_eq!(bare.ask("tools/list", json!({}))["tools"].as_array().unwrap().len(), 7);
    assert_eq!(bare.leave(), Some(0));
    assert_ends(&world, "needs_human", "interrupted");
}

#[test]
fn the_agent_is_told_why_there_is_no_sandbox_or_no_dependencies() {
    let world = World::new();
    let mut bare = Bare::start(&world);
    assert_says(&bare.call(shell("true")), true, "repo");
    assert_eq!(bare.leave(), Some(2));

    let world = World::new();
    sample::plant(&world);
    world.configure("commands.setup = 'echo no such package; false'");
    let mut bare = Bare::start(&world);
    assert_says(&bare.call(shell("true")), false, "no such package");
    assert_eq!(bare.leave(), Some(0));
    assert_ends(&world, "no_change", "no_edit");
}

#[test]
fn a_killed_server_loses_no_edit_and_later_edits_leave_the_checked_patch_alone() {
    let world = World::new();
    sample::plant(&world);
    let mut bare = Bare::start(&world);
    for call in [mend(), get_patch(), shell("echo later > later.txt")] {
        assert_says(&bare.call(call), false, "");
    }
    bare.server.kill().unwrap();
    bare.leave();
    let (checked, unchecked) = (world.read("run/fix.patch"), world.read("run/unchecked.patch"));
    assert!(checked.contains("$1 + $2") && !checked.contains("later"), "{checked}");
    assert!(unchecked.contains("$1 + $2") && unchecked.contains("+later"), "{unchecked}");
}
