use clap::{Command, CommandFactory, Parser};

use super::{Page, check_manual};
use crate::Cli;

/// Flags of other programs, which the manual names on their own.
const FOREIGN_FLAGS: [&str; 4] =
    ["--enable-auto-tool-choice", "--tool-call-parser", "--no-fail-fast", "--verbose"];

/// Every command and subcommand, with the words that call it.
fn all_commands() -> Vec<(String, Command)> {
    let mut all = vec![("runner".to_owned(), Cli::command())];
    let mut next = 0;
    while let Some((words, command)) = all.get(next).cloned() {
        let below = command.get_subcommands();
        all.extend(below.map(|below| (format!("{words} {}", below.get_name()), below.clone())));
        next += 1;
    }
    all
}

/// The calls of `runner` in some shell code, each up to its pipe, redirection or closing bracket.
fn calls(code: &str) -> Vec<String> {
    let call = |line: &str| {
        let line = line.split_once("$(").map_or(line, |(_, inner)| inner.split(')').next().unwrap());
        let line =
            line.trim().replace("cargo run --release -- ", "runner ").replace("cargo run -- ", "runner ");
        let words = shlex::split(&line)?.into_iter().skip_while(|word| word.contains('='));
        let words: Vec<_> = words.take_while(|word| !["|", ">", "&&"].contains(&word.as_str())).collect();
        (words.first()? == "runner").then(|| shlex::try_join(words.iter().map(String::as_str)).unwrap())
    };
    code.replace("\\\n", " ").lines().filter_map(call).collect()
}

fn parses(call: &str) -> Result<(), String> {
    match Cli::try_parse_from(shlex::split(call).unwrap()) {
        Err(error) if error.use_stderr() => Err(error.to_string()),
        _ => Ok(()),
    }
}

fn flags(text: &str) -> impl Iterator<Item = &str> {
    text.split(' ').take_while(|word| *word != "--").filter(|word| word.starts_with("--"))
}

fn has_flag(command: &Command, flag: &str) -> bool {
    let name = flag.split('=').next().unwrap().strip_prefix("--");
    matches!(name, Some("help" | "version")) || command.get_arguments().any(|arg| arg.get_long() == name)
}

#[test]
fn the_definitions_are_consistent() {
    Cli::command().debug_assert();
}

#[test]
fn every_commands_help_has_an_example_that_parses() {
    for (words, command) in all_commands() {
        let examples = calls(&command.get_after_help().map(ToString::to_string).unwrap_or_default());
        assert!(examples.iter().any(|call| call.starts_with(&words)), "`{words}` shows no example");
        for call in examples {
            assert_eq!(parses(&call), Ok(()), "{call}");
        }
    }
}

#[test]
fn every_command_line_in_the_manual_parses() {
    check_manual(|page| page.blocks_in("sh").flat_map(calls).collect(), |_, call| parses(call));
}

/// A sentence may leave arguments out or use placeholders, so only the names are checked.
#[test]
fn every_command_and_flag_that_a_sentence_names_exists() {
    let all = all_commands();
    let mentions = |page: &Page| {
        let is_ours = |code: &&String| code.starts_with("--") || code.starts_with("runner ");
        page.inline_code.iter().filter(is_ours).cloned().collect()
    };
    check_manual(mentions, |_, mention| {
        let mut candidates: Vec<_> = all.iter().collect();
        if mention.starts_with("runner ") && !mention.starts_with("runner --") {
            let is_called = |words: &str| format!("{mention} ").starts_with(&format!("{words} "));
            let deepest = all[1..].iter().rfind(|(words, _)| is_called(words));
            candidates = vec![deepest.ok_or("there is no such command")?];
        }
        let is_known = |flag: &&str| {
            FOREIGN_FLAGS.contains(flag) || candidates.iter().any(|(_, command)| has_flag(command, flag))
        };
        flags(mention).find(|flag| !is_known(flag)).map_or(Ok(()), |flag| Err(format!("no flag {flag}")))
    });
}
