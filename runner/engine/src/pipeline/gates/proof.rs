//! The proof: the reproduction fails on the base plus the tests alone, and passes on the fix.

use std::collections::HashMap;
use std::path::Path;

use regex::regex;
use runner_policy::Stage;
use runner_record::event::{Claim, Finding, Gate, Observation};
use runner_record::{Failure, Untrusted};
use runner_sandbox::{Change, ChangeSet, Command};

use super::{Checks, Judged};
use crate::git::Repo;
use runner_analysis::results;

/// The shell's codes for a command that cannot be executed, and one that is not found.
const COULD_NOT_START: [i32; 2] = [126, 127];

impl Checks {
    pub async fn proof(&self, tree: &str, claim: Option<&Claim>) -> Result<Judged, Failure> {
        let unproved =
            |why: &str| Judged::new(Gate::Proof, tree, vec![Finding::mechanical(Gate::Proof, why)]);
        let Some((claim, command)) = claim.and_then(|claim| Some((claim, claim.repro_command.as_ref()?)))
        else {
            return Ok(unproved("there is no repro_command"));
        };
        let unfixed = match tests_alone(&self.repo, &self.base_tree, tree, claim).await? {
            Ok(unfixed) if unfixed == tree => {
                return Ok(unproved(
                    "the tests alone are the whole change, so there is no fix to prove. If a test shares a file \
                     with the fix, give the test as test_patch",
                ));
            }
            Ok(unfixed) => unfixed,
            Err(why) => return Ok(unproved(&why)),
        };

        let before = self.reproduce(&unfixed, command, "reproduction before the fix").await?;
        if &before.command != command {
            return Ok(unproved("the original code plus the tests alone does not build")
                .observed(Some(&before), None));
        }
        let absent = self.new_files(&unfixed, tree).await?;
        if let Some(why) = no_reproduction(&before, &absent) {
            return Ok(unproved(&why).observed(Some(&before), None));
        }
        let after = self.reproduce(tree, command, "reproduction after the fix").await?;
        let judged = if after.exit_code != 0 {
            unproved("the reproduction still fails with the fix")
        } else if ran_no_test(&after) {
            unproved("the reproduction runs no test with the fix")
        } else {
            Judged::new(Gate::Proof, tree, Vec::new())
        };
        Ok(judged.observed(Some(&before), Some(&after)))
    }

    /// The command is a model's, so its sandbox serves nothing else.
    async fn reproduce(
        &self,
        tree: &str,
        command: &Untrusted,
        purpose: &str,
    ) -> Result<Observation, Failure> {
        let mut sandbox = self.workspace.open(tree, Stage::Check, purpose).await?;
        if let Some(failed) = self.workspace.build(&mut sandbox, tree).await? {
            return Ok(failed);
        }
        let finished = sandbox.run(Command::shell(command.as_data()).output_logged_elsewhere()).await?;
        Ok(Observation {
            sandbox: sandbox.id(),
            tree: tree.into(),
            command: command.clone(),
            exit_code: finished.exit_code,
            timed_out: finished.timed_out,
            output: finished.output,
        })
    }

    /// The files of `to` that `from` lacks.
    async fn new_files(&self, from: &str, to: &str) -> Result<Vec<String>, Failure> {
        let undone = self.repo.changes(to, from).await?;
        Ok(undone
            .0
            .iter()
            .filter(|(_, change)| **change == Change::Deleted)
            .map(|(path, _)| path.lossy())
            .collect())
    }
}

fn ran_no_test(seen: &Observation) -> bool {
    results::parse(&seen.output, &[], seen.exit_code).ran_tests() == Some(false)
}

/// Why a run on the unfixed tree does not show the bug. `absent` are the files that only the fix has.
fn no_reproduction(before: &Observation, absent: &[String]) -> Option<String> {
    let why = if before.timed_out {
        "timed out, which shows nothing. For a hang, make the test fail by a deadline of its own".into()
    } else if before.exit_code == 0 {
        "passes, so it does not show the bug".into()
    } else if COULD_NOT_START.contains(&before.exit_code) {
        "could not start a command, which shows nothing".into()
    } else if let Some(path) = absent.iter().find(|path| names(before.command.as_data(), path)) {
        format!("fails because {path} is not there: list it in test_files if it is a test")
    } else if results::parse(&before.output, &[], before.exit_code).failed_before_any_test() {
        "fails before any test runs. It must fail on the wrong behaviour, so check test_files, and use no name \
         that only the fix defines"
            .into()
    } else {
        return None;
    };
    Some(format!("on the original code plus the tests alone, the reproduction {why}"))
}

/// By the end of its path, by its absolute path, or as a module.
fn names(command: &str, path: &str) -> bool {
    let stem = Path::new(path).with_extension("").to_string_lossy().into_owned();
    let words = command.split(|c: char| c.is_whitespace() || "\"':;=()".contains(c));
    // Where `..` or a variable leads is not known, so only what follows it can be compared.
    let mut tails = words.map(|word| regex!(r"^(.*(\.\.|\$\{?\w+\}?)/)?(\./)*").replace(word, ""));
    tails.any(|word| {
        let (longer, shorter) = if word.starts_with('/') { (&*word, path) } else { (path, &*word) };
        let is_module = word == stem || word == stem.replace('/', ".");
        !word.is_empty() && (Path::new(longer).ends_with(shorter) || is_module)
    })
}

/// Whether `test_files` names this file, or a folder above it.
pub(super) fn is_listed(claim: &Claim, path: &str) -> bool {
    let under = |listed: &Untrusted| path.strip_prefix(listed.as_data()).map(|rest| rest.chars().next());
    claim.test_files.iter().any(|listed| matches!(under(listed), Some(None | Some('/'))))
}

/// The tree of the base plus the claim's tests, or why the claim gives none.
pub async fn tests_alone(
    repo: &Repo,
    base: &str,
    head: &str,
    claim: &Claim,
) -> Result<Result<String, String>, Failure> {
    let whole = repo.changes(base, head).await?;
    let listed = whole.0.iter().filter(|(path, _)| is_listed(claim, &path.lossy()));
    let mut tests = ChangeSet(listed.map(|(path, change)| (path.clone(), change.clone())).collect());

    if let Some(patch) = &claim.test_patch {
        let patched = match repo.apply_patch(base, patch.as_data().as_bytes()).await {
            Err(failure) if failure.code == "bad_patch" => {
                return Ok(Err(format!(
                    "test_patch does not apply to the original code: {}",
                    failure.message.as_data()
                )));
            }
            patched => patched?,
        };
        // A `git diff` in the sandbox also shows what set-up changed, which is no part of the change.
        for (path, change) in repo.changes(base, &patched).await?.0 {
            let Some(fixed) = whole.0.get(&path) else { continue };
            let original = repo.read(base, path.as_bytes()).await?.unwrap_or_default();
            if !lies_between(&original, bytes(&change), bytes(fixed)) {
                return Ok(Err(format!(
                    "test_patch changes {} in a way that the change itself does not",
                    path.lossy()
                )));
            }
            tests.0.insert(path, change);
        }
    }
    repo.tree_with(base, &tests).await.map(Ok)
}

fn bytes(change: &Change) -> &[u8] {
    match change {
        Change::File { bytes, .. } | Change::Link(bytes) => bytes,
        Change::Deleted => &[],
    }
}

/// Whether `part` adds, removes and moves only lines that `fixed` does too. Otherwise a test patch could
/// plant the very failure that the fix then seems to mend.
fn lies_between(original: &[u8], part: &[u8], fixed: &[u8]) -> bool {
    // Lone brackets come and go with any edit.
    let versions = [original, part, fixed].map(|text| {
        let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
        lines.filter(|line| !line.iter().all(|byte| b" \t(){}[],;".contains(byte))).collect::<Vec<_>>()
    });
    let mut counts: HashMap<&[u8], [usize; 3]> = HashMap::new();
    for (version, lines) in versions.iter().enumerate() {
        lines.iter().for_each(|line| counts.entry(line).or_default()[version] += 1);
    }
    let within =
        |&[original, part, fixed]: &[usize; 3]| (original.min(fixed)..=original.max(fixed)).contains(&part);
    let untouched = |line: &&[u8]| counts[line][0] == counts[line][2];
    let [original, part, fixed] =
        versions.map(|lines| lines.into_iter().filter(untouched).collect::<Vec<_>>());
    counts.values().all(within) && (part == original || part == fixed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_patch_must_be_a_part_of_the_change() {
        let between = |part: &str| lies_between(b"a\nb\nbug\n", part.as_bytes(), b"a\nb\nfix\ntest {\n}\n");
        assert!(between("a\nb\nbug\n\ntest {\n}\n"));
        for planted in ["a\nb\nexit\nbug\n", "b\nbug\n", "a\na\nb\nbug\n", "b\na\nbug\n", "a\n  b\nbug\n"] {
            assert!(!between(planted), "{planted:?}");
        }
    }

    #[test]
    fn a_file_of_the_same_name_elsewhere_is_not_the_one_that_the_fix_adds() {
        assert!(!names("npx mocha test/escape.js", "lib/escape.js") && !names("pytest -k 'a'", ".npmignore"));
        for command in [
            "node /work/lib/a.js",
            "node $PWD/lib/a.js",
            "node \"$(pwd)/lib/a.js\"",
            "cd test && node ../lib/a.js",
            "node ./lib/a",
        ] {
            assert!(names(command, "lib/a.js"), "{command}");
        }
    }

    #[test]
    fn a_test_that_does_not_compile_is_no_reproduction() {
        for output in
            ["./a_test.go:5:2: undefined: Foo\nFAIL\tpkg [build failed]\n", "[ERROR] COMPILATION ERROR : \n"]
        {
            let (command, output) = (Untrusted::new("make test"), Untrusted::new(output));
            let before = Observation {
                sandbox: 1,
                tree: String::new(),
                command,
                exit_code: 1,
                timed_out: false,
                output,
            };
            assert!(no_reproduction(&before, &[]).unwrap().contains("before any test runs"));
        }
    }

    #[test]
    fn only_a_real_failure_is_a_reproduction() {
        let why = |command: &str, exit_code, timed_out| {
            let (command, output) = (Untrusted::new(command), Untrusted::default());
            let before =
                Observation { sandbox: 1, tree: String::new(), command, exit_code, timed_out, output };
            no_reproduction(&before, &["tests/test_new.py".into()]).unwrap_or_default()
        };
        assert_eq!(why("python3 tests/test_old.py", 1, false), "");
        assert!(why("true", 0, false).contains("passes"));
        assert!(why("sleep 999", 124, true).contains("timed out"));
        assert!(why("pytst", 127, false).contains("could not start"));
        for command in [
            "pytest ./tests/test_new.py::a",
            "cd tests; python3 test_new.py",
            "python3 -m unittest tests.test_new",
        ] {
            assert!(why(command, 2, false).contains("tests/test_new.py is not there"), "{command}");
        }
    }
}
