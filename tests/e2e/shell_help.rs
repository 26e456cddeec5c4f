//! Completions and man pages.

use crate::harness::{Ran, World};

#[test]
fn bash_completes_commands_and_their_flags() {
    let world = World::new();
    world.write("completions", &world.run(&["completions", "bash"]).exits(0).stdout);
    let script = r#"source completions
        COMP_WORDS=(runner doc) COMP_CWORD=1; _runner runner doc runner; echo "${COMPREPLY[@]}"
        COMP_WORDS=(runner fix --res) COMP_CWORD=2; _runner runner --res fix; echo "${COMPREPLY[@]}""#;
    let ran = Ran::from(world.program("bash").args(["-c", script]).output().unwrap());
    assert_eq!(ran.exits(0).stdout, "doctor\n--resume\n");
    assert!(world.run(&["completions", "zsh"]).exits(0).stdout.starts_with("#compdef runner"));
    world.run(&["completions", "cmd"]).exits(2).says("fish");
}

#[test]
fn each_command_has_a_man_page_with_its_flags_and_examples() {
    let world = World::new();
    world.run(&["man", "--out", "man1"]).exits(0);
    assert_eq!(world.run(&["man"]).exits(0).stdout, world.read("man1/runner.1"));
    assert!(world.read("man1/runner.1").contains(r"runner\-fix(1)"));
    let page = world.read("man1/runner-audit-replay.1");
    assert!(page.contains(r"\-\-policy") && page.contains("runner audit replay RUN"), "{page}");
}
