//! A person at a real pseudo-terminal.

use std::io::{Read, Write};
use std::process::Command;

const QUESTIONS: [&[u8]; 3] = [b"uit > ", b"none) > ", b"[y/N] "];

/// Types each answer once its question has been asked, and gives the screen.
pub fn answer(command: Command, answers: &[&str]) -> String {
    answer_to_the_end(command, answers).1
}

/// With the exit code.
pub fn answer_to_the_end(mut command: Command, answers: &[&str]) -> (i32, String) {
    let pty = nix::pty::openpty(None, None).unwrap();
    command.stdin(pty.slave.try_clone().unwrap()).stdout(pty.slave.try_clone().unwrap()).stderr(pty.slave);
    let mut child = command.spawn().unwrap();
    drop(command);
    let mut terminal = std::fs::File::from(pty.master);
    let (mut screen, mut answers, mut buffer) = (Vec::new(), answers.iter(), [0; 4096]);
    while let Ok(read @ 1..) = terminal.read(&mut buffer) {
        screen.extend(&buffer[..read]);
        if QUESTIONS.iter().any(|question| screen.ends_with(question)) {
            let Some(answer) = answers.next() else {
                child.kill().unwrap();
                break;
            };
            terminal.write_all(answer.as_bytes()).unwrap();
        }
    }
    let screen = String::from_utf8_lossy(&screen).into_owned();
    let code = child.wait().unwrap().code().filter(|_| answers.next().is_none());
    (code.unwrap_or_else(|| panic!("{screen}")), screen)
}
