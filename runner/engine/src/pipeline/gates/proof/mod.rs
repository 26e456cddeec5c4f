//! The proof: the reproduction fails on the base plus the tests alone, and passes on the fix.

mod needs;

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use regex::regex;
use runner_analysis::verdict::proof::{self, Next};
use runner_analysis::verdict::{Verdict, material};
use runner_analysis::{guardrails, project, results};
use runner_record::event::{Claim, Finding, Gate, Observation, Repeats};
use runner_record::{Failure, ReasonCode, TreeId, Untrusted};
use runner_sandbox::{Change, ChangeSet, Command};

use self::needs::Proved;
use super::{Checks, Judged, findings};
use crate::git::Repo;

/// One run of the reproduction.
struct Attempt {
    seen: Observation,
    /// The step of the project's build that failed before it.
    failed_build: Option<Observation>,
    ms: u64,
}

impl Checks {
    pub async fn proof(&self, tree: &TreeId, claim: Option<&Claim>) -> Result<Judged, Failure> {
        let unproved =
            |why: &str| Judged::new(Gate::Proof, tree, vec![Finding::mechanical(Gate::Proof, why)]);
        let Some((claim, command)) = claim.and_then(|claim| Some((claim, claim.repro_command.as_ref()?)))
        else {
            return Ok(unproved("there is no repro_command"));
        };
        let unfixed = match tests_alone(&self.repo, &self.base_tree, tree, claim).await? {
            Ok(unfixed) if unfixed != *tree => unfixed,
            Ok(_) if self.mends_a_test(tree).await? => self.base_tree.clone(),
            Ok(_) => {
                return Ok(unproved(
                    "the tests alone are the whole change, so there is no fix to prove. If a test shares a file \
                     with the fix, give the test as test_patch",
                ));
            }
            Err(why) => return Ok(unproved(&why)),
        };
        let absent = self.new_files(&unfixed, tree).await?;
        // What a type checker or the build itself objects to is the bug, so no test need run.
        let is_static = project::only_lints(command.as_data())
            || self.workspace.plan().build.iter().any(|build| build.shown == *command);

        let (mut repeats, started) = (Repeats::default(), Instant::now());
        let (mut before, mut after): (Option<Attempt>, Option<Attempt>) = (None, None);
        let mut quickest = [u64::MAX; 2];
        let end = loop {
            let (on_base, on_head) = match proof::next(&repeats, started.elapsed().as_millis() as u64) {
                // Once the bug has shown, the two trees run side by side.
                Next::RunBase => (true, repeats.head_runs > 0),
                Next::RunHead => (false, true),
                end => break end,
            };
            let run_if = async |wanted, tree, purpose| {
                if wanted { self.reproduce(tree, command, purpose).await.map(Some) } else { Ok(None) }
            };
            let (base, head) = tokio::try_join!(
                run_if(on_base, &unfixed, "reproduction before the fix"),
                run_if(on_head, tree, "reproduction after the fix"),
            )?;
            if let Some(attempt) = base {
                let failed = attempt.seen.exit_code != 0;
                if let Some(why) = no_reproduction(&attempt.seen, &absent, is_static).filter(|_| failed) {
                    return Ok(unproved(&why).observed(Some(&attempt.seen), None));
                }
                (repeats.base_runs, repeats.base_failures) =
                    (repeats.base_runs + 1, repeats.base_failures + u32::from(failed));
                quickest[0] = quickest[0].min(attempt.ms);
                before = before.filter(|first| first.seen.exit_code != 0).or(Some(attempt));
            }
            if let Some(attempt) = head {
                (repeats.head_runs, repeats.head_failures) =
                    (repeats.head_runs + 1, u32::from(attempt.seen.exit_code != 0));
                quickest[1] = quickest[1].min(attempt.ms);
                repeats.run_ms = quickest[0].max(quickest[1]);
                let failed_build = before.as_ref().and_then(|first| first.failed_build.as_ref());
                if let Some(build) = failed_build.filter(|_| attempt.failed_build.is_none() && !is_static) {
                    return Ok(unproved("the original code plus the tests alone does not build")
                        .observed(Some(build), None));
                } else if ran_no_test(&attempt.seen) && attempt.seen.exit_code == 0 && !is_static {
                    let before = before.as_ref().map(|first| &first.seen);
                    return Ok(unproved("the reproduction runs no test with the fix")
                        .observed(before, Some(&attempt.seen)));
                }
                after = Some(attempt);
            }
        };
        let findings = match end {
            Next::Proved => {
                let mut findings =
                    self.needs(&Proved { unfixed: &unfixed, fixed: tree, claim, command, repeats }).await?;
                let slow = "the reproduction takes over 30 s, so it ran only twice on each tree";
                findings
                    .extend((!proof::beats_chance(&repeats)).then(|| Finding::warning(Gate::Proof, slow)));
                findings
            }
            end => self.why_unproved(end, &repeats, tree, after.as_ref()).await?,
        };
        let mut judged = Judged::new(Gate::Proof, tree, findings)
            .observed(before.as_ref().map(|it| &it.seen), after.as_ref().map(|it| &it.seen));
        judged.result.repeats = Some(repeats);
        Ok(judged)
    }

    async fn why_unproved(
        &self,
        end: Next,
        repeats: &Repeats,
        tree: &TreeId,
        after: Option<&Attempt>,
    ) -> Result<Vec<Finding>, Failure> {
        let Repeats { base_runs, base_failures, head_runs, .. } = repeats;
        let why = match (end, after.and_then(|attempt| attempt.failed_build.as_ref())) {
            (Next::NeverFails, _) => format!(
                "on the original code plus the tests alone, the reproduction passes {base_runs} times, so it does not show the bug"
            ),
            (Next::TooRare, _) => format!(
                "the reproduction fails in only {base_failures} of {base_runs} runs before the fix, which luck could give. \
                 Make it fail more often, as by repeating the case inside it"
            ),
            (_, Some(build)) => format!(
                "the reproduction still fails with the fix, and so does the build: {}",
                results::cause(&build.output)
            ),
            _ if *head_runs > 1 => {
                format!("the reproduction still fails with the fix, in 1 of {head_runs} runs")
            }
            _ => "the reproduction still fails with the fix".to_owned(),
        };
        let mut all = vec![Finding::mechanical(Gate::Proof, why)];
        // A set-up that the change broke is the likelier cause.
        for step in self.compare_setup(tree).await? {
            if let (Verdict::Worse(regressions), Next::StillFails) = (&step.judgment.verdict, end) {
                all.extend(findings::regressions_of(Gate::Proof, &step, regressions, false));
            }
        }
        Ok(all)
    }

    /// Whether the change is all tests because a test is what was reported.
    async fn mends_a_test(&self, tree: &TreeId) -> Result<bool, Failure> {
        let paths: Vec<_> = self
            .repo
            .differences(&self.base_tree, tree)
            .await?
            .iter()
            .map(|(path, _)| path.lossy())
            .collect();
        Ok(paths.iter().all(|path| guardrails::is_test_path(path))
            && material::is_about_a_test(&self.report, &paths))
    }

    /// The command is a model's, so its sandbox serves nothing else. Each run gets a fresh one, since what one run
    /// leaves behind could decide the next.
    async fn reproduce(&self, tree: &TreeId, command: &Untrusted, purpose: &str) -> Result<Attempt, Failure> {
        let mut sandbox = self.workspace.sandboxes().open_for_check(tree, purpose).await?;
        let failed_build = self.workspace.sandboxes().build(&mut sandbox, tree).await?;
        let finished = sandbox.run(Command::shell(command.as_data()).output_logged_elsewhere()).await?;
        let (exit_code, timed_out, output) = (finished.exit_code, finished.timed_out, finished.output);
        let seen = Observation {
            sandbox: sandbox.id(),
            tree: tree.clone(),
            command: command.clone(),
            exit_code,
            timed_out,
            output,
        };
        let ms = finished.duration.as_millis() as u64;
        sandbox.close().await;
        Ok(Attempt { seen, failed_build, ms })
    }

    /// The files of `to` that `from` lacks.
    async fn new_files(&self, from: &TreeId, to: &TreeId) -> Result<Vec<String>, Failure> {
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

/// Why a failure on the unfixed tree does not show the bug. `absent` are the files that only the fix has.
fn no_reproduction(before: &Observation, absent: &[String], is_static: bool) -> Option<String> {
    let why = if before.timed_out {
        "timed out, which shows nothing. For a hang, make the test fail by a deadline of its own".into()
    } else if results::could_not_start(before.exit_code) {
        format!("could not start a command, which shows nothing: {}", results::cause(&before.output))
    } else if let Some(path) = absent.iter().find(|path| names(before.command.as_data(), path)) {
        format!("fails because {path} is not there: list it in test_files if it is a test")
    } else if !is_static && results::parse(&before.output, &[], before.exit_code).failed_before_any_test() {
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
    base: &TreeId,
    head: &TreeId,
    claim: &Claim,
) -> Result<Result<TreeId, String>, Failure> {
    let whole = repo.changes(base, head).await?;
    let listed = whole.0.iter().filter(|(path, _)| is_listed(claim, &path.lossy()));
    let mut tests = ChangeSet(listed.map(|(path, change)| (path.clone(), change.clone())).collect());

    if let Some(patch) = &claim.test_patch {
        let patched = match repo.apply_patch(base, patch.as_data().as_bytes()).await {
            Err(failure) if failure.code == ReasonCode::BadPatch => {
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
                tree: TreeId::default(),
                command,
                exit_code: 1,
                timed_out: false,
                output,
            };
            assert!(no_reproduction(&before, &[], false).unwrap().contains("before any test runs"));
            assert_eq!(no_reproduction(&before, &[], true), None);
        }
    }

    #[test]
    fn only_a_real_failure_is_a_reproduction() {
        let why = |command: &str, exit_code, timed_out| {
            let (command, output) = (Untrusted::new(command), Untrusted::default());
            let before =
                Observation { sandbox: 1, tree: TreeId::default(), command, exit_code, timed_out, output };
            no_reproduction(&before, &["tests/test_new.py".into()], false).unwrap_or_default()
        };
        assert_eq!(why("python3 tests/test_old.py", 1, false), "");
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
