//! Sorting a CI job's steps into set-up, checks, and what is neither.

use regex::regex;
use runner_record::Untrusted;
use runner_record::event::{CommandKind, NotChecked};

use super::files::Files;
use super::scripts::syntax;
use super::scripts::{self, ProgramKind, ResolvedCommand, ShellContext};
use super::sources::ci::{CiJob, CiStep, RunStep};
use super::toolchains::JobPreparation;
use super::{PathFilter, installs};

/// A CI job's steps, sorted into installs, checks, and what cannot be run.
#[derive(Default)]
pub struct SortedJob {
    pub installs: Vec<ResolvedCommand>,
    pub checks: Vec<ResolvedCommand>,
    pub not_checked: Vec<(CommandKind, NotChecked)>,
    pub paths: PathFilter,
    pub preparation: JobPreparation,
}

/// The kinds of steps that judge nothing.
const NO_CHECKS: [ProgramKind; 3] = [ProgramKind::Install, ProgramKind::System, ProgramKind::Upload];

pub fn sort(files: &Files, job: CiJob) -> SortedJob {
    let CiJob { source, steps, paths, mut lacks, .. } = job;
    let mut sorted = SortedJob { paths, ..SortedJob::default() };
    sorted.preparation.source.clone_from(&source);
    for step in steps {
        match step {
            CiStep::Run(run) => sorted.take(files, &run, &source, &mut lacks),
            CiStep::Prepare(action) => sorted.preparation.actions.push(action),
            CiStep::Unchecked { check, why } => {
                let plain = regex!(r"\$\{\{.*?\}\}").replace_all(&check, "$$X");
                let resolved = scripts::resolve(files, &plain, &ShellContext::new("", &source));
                if !resolved.only(&NO_CHECKS) {
                    // It may make what later steps use, as an action that starts a cluster does.
                    lacks.get_or_insert_with(|| {
                        format!("`{}`", Untrusted::new(&check).one_line(80).as_data())
                    });
                    let (check, source, why) =
                        (Untrusted::new(check.trim()), Untrusted::new(&source), Untrusted::new(why));
                    sorted.not_checked.push((resolved.check.kind, NotChecked { check, source, why }));
                }
            }
        }
    }
    // What comes before the tests, and is no linter, is there to build for them.
    let last_test = sorted.checks.iter().rposition(|one| one.check.kind == CommandKind::Test).unwrap_or(0);
    for (at, ResolvedCommand { check, .. }) in sorted.checks.iter_mut().enumerate() {
        if at < last_test && check.kind == CommandKind::Lint && !check.is_linter {
            check.kind = CommandKind::Build;
        } else if at >= last_test && check.kind == CommandKind::Build {
            check.each_mut(&|part| part.kind = CommandKind::Lint);
        }
    }
    // With nothing but utilities, a job only reports or prepares.
    let judges = |one: &ResolvedCommand| {
        !one.only(&[])
            || !one.check.scripts.is_empty()
            || regex!(r"(?m)(^|if |[;|&!] *)\s*(test|\[\[?) ").is_match(one.check.shown.as_data())
    };
    if !sorted.checks.iter().any(judges) {
        (sorted.checks, sorted.installs) = Default::default();
    }
    sorted
}

impl SortedJob {
    fn take(&mut self, files: &Files, run: &RunStep, source: &str, lacks: &mut Option<String>) {
        let mut start = ShellContext::new(&run.dir, source).named(&run.name);
        start.env = run.env.clone();
        // The sandbox picks the folders and the interpreter, and every check has `CI=true` already.
        start.env.retain(|name, value| {
            !matches!(
                (name.as_str(), value.as_str()),
                ("PATH" | "HOME" | "UV_SYSTEM_PYTHON" | "UV_PYTHON", _) | ("CI", "true")
            )
        });
        start.add_to_prelude(run.options);

        let (mut context, mut script) = (start.clone(), run.script.clone());
        let (mut taken, mut has_work) = (Vec::new(), false);
        let statements = syntax::statements(&run.script);
        for statement in statements.iter().flatten() {
            let text = &run.script[statement.range.clone()];
            let resolved = scripts::resolve(files, text, &context);
            // pre-commit's hooks are checks of their own.
            let is_pre_commit = |name: &str| matches!(name, "pre-commit" | "prek");
            let runs_hooks = matches!(resolved.programs.as_slice(), [only] if is_pre_commit(&only.name));
            if runs_hooks || resolved.only(&NO_CHECKS) && NO_CHECKS.iter().any(|kind| resolved.starts(*kind))
            {
                taken.push(statement.range.clone());
                self.preparation.commands.extend(resolved.texts.iter().cloned());
                if resolved
                    .programs
                    .iter()
                    .any(|one| one.kind == ProgramKind::System && one.name.starts_with("apt"))
                {
                    lacks.get_or_insert_with(|| "system packages".to_owned());
                } else if resolved.starts(ProgramKind::Install) {
                    self.installs.extend(installs::for_ci(files, text, &context));
                }
            } else if statement.assigns && resolved.only(&[]) {
                context.follow(statement, text);
            } else {
                has_work |= !scripts::is_idle(statement, text);
            }
        }
        if statements.is_some() && !has_work {
            return;
        }
        for range in taken.into_iter().rev() {
            script.replace_range(range, ":");
        }
        let script = regex!(r"(?m)\A(:[ \t]*(\n|&& *))+").replace(&script, "");
        let mut resolved = scripts::resolve(files, &script, &start);
        resolved.check.each_mut(&|check| check.lacks.clone_from(lacks));
        self.checks.push(resolved);
    }
}
