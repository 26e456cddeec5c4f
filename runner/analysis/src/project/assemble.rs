//! Choosing a repository's checks: from CI first, then from its scripts and hooks, and last from habit.

use regex::regex;
use runner_record::Untrusted;
use runner_record::event::{CommandKind, NotChecked};

use super::detection::ProjectCandidate;
use super::files::{Files, RepoFolder};
use super::plan::add_new;
use super::scripts::{self, ProgramKind, ResolvedCommand, ShellContext};
use super::sources::{TaskFile, ci, pre_commit};
use super::toolchains::{self, JobPreparation, MachineNeeds};
use super::{
    Check, ChosenCommand, Fallback, GivenCommands, Job, PathFilter, Plan, SandboxFacts, Subprojects, ci_jobs,
    installs,
};

/// Each job runs on both trees, so a large CI is cut short.
const MAX_JOBS: usize = 16;
const MAX_SCRIPTS_READ: usize = 80;
const MAX_LINT_SCRIPTS: usize = 6;

/// A job whose steps still say what they start.
#[derive(Clone, Default)]
struct JobDraft {
    /// CI's own install steps.
    installs: Vec<ResolvedCommand>,
    steps: Vec<ResolvedCommand>,
    paths: PathFilter,
    preparation: JobPreparation,
}

impl JobDraft {
    fn of(steps: Vec<ResolvedCommand>) -> Self {
        Self { steps, ..Self::default() }
    }

    fn job(&self) -> Job {
        Job { steps: self.steps.iter().map(|step| step.check.clone()).collect(), paths: self.paths.clone() }
    }

    fn has(&self, kind: CommandKind) -> bool {
        self.steps.iter().any(|step| step.check.kind == kind)
    }

    fn lints(&self) -> bool {
        self.steps.iter().any(|step| step.starts(ProgramKind::Linter))
    }

    /// Whether it runs this command already, alone or as a part.
    fn runs(&self, wanted: &Check) -> bool {
        let own: Vec<_> = self.steps.iter().flat_map(|step| step.check.leaves()).collect();
        let is_same = |leaf: &&Check| {
            let has_env = |one: &Check| leaf.env.iter().all(|(name, value)| one.env.get(name) == Some(value));
            own.iter().any(|one| (&one.shown, &one.dir) == (&leaf.shown, &leaf.dir) && has_env(one))
        };
        wanted.leaves().iter().all(is_same)
    }
}

/// A plan while its jobs are being chosen.
struct Assembly<'a> {
    files: &'a Files,
    given: &'a GivenCommands,
    plan: Plan,
    drafts: Vec<JobDraft>,
    /// What the fallbacks start.
    spare: Vec<ResolvedCommand>,
}

pub fn plan(
    files: &Files,
    candidates: &[ProjectCandidate],
    left_out: Vec<String>,
    parts: Subprojects,
    focus: Option<&str>,
    given: &GivenCommands,
    machine: &SandboxFacts,
) -> Plan {
    let plan = Plan { parts, ..Plan::default() };
    let mut assembly = Assembly { files, given, plan, drafts: Vec::new(), spare: Vec::new() };
    candidates.iter().for_each(|candidate| assembly.plan.join(candidate.plan.clone()));
    if given.test.is_none() || given.lint.is_none() {
        assembly.take_ci(candidates, focus, machine);
    }
    assembly.take_tests(candidates, left_out);
    assembly.take_lint(candidates);
    let mut needs = MachineNeeds::default();
    for draft in &assembly.drafts {
        needs.by_job(&draft.preparation, &draft.steps, draft.has(CommandKind::Test));
    }
    let steps = assembly.drafts.iter().flat_map(|draft| &draft.steps);
    steps.chain(&assembly.spare).for_each(|step| needs.by_check(step));
    let mut plan = assembly.finish();
    toolchains::add_to(&mut plan, files, candidates, needs, machine);
    plan
}

/// A command that is known for one kind, whatever it looks like.
fn resolve_as(files: &Files, chosen: &ChosenCommand, kind: CommandKind) -> ResolvedCommand {
    let name = if kind == CommandKind::Test { "test" } else { "" };
    let context = ShellContext::new(&chosen.dir, chosen.source.as_data()).named(name);
    let mut resolved = scripts::resolve(files, chosen.command.as_data(), &context);
    if kind != CommandKind::Test || resolved.check.kind != kind {
        resolved.check.each_mut(&|check| check.kind = kind);
    }
    resolved
}

impl Assembly<'_> {
    fn given_as(&self, given: &ChosenCommand, kind: CommandKind) -> Vec<ResolvedCommand> {
        (!given.command.is_empty()).then(|| resolve_as(self.files, given, kind)).into_iter().collect()
    }

    fn is_replaced(&self, kind: CommandKind) -> bool {
        match kind {
            CommandKind::Test => self.given.test.is_some(),
            CommandKind::Build => self.given.build.is_some(),
            CommandKind::Lint | CommandKind::Setup | CommandKind::Format => self.given.lint.is_some(),
        }
    }

    fn take_ci(&mut self, candidates: &[ProjectCandidate], focus: Option<&str>, machine: &SandboxFacts) {
        // With one project picked out of several, the root's jobs are for all of them.
        let is_narrowed = focus.is_some() && candidates.iter().all(|candidate| !candidate.dir.is_empty());
        let is_wanted = |step: &ResolvedCommand| {
            let check = &step.check;
            !is_narrowed
                || candidates.iter().any(|candidate| {
                    check.dir.starts_with(&candidate.dir) || check.shown.as_data().contains(&candidate.dir)
                })
        };
        for job in ci::jobs(self.files, machine) {
            self.plan.wants_versions |= job.has_versions;
            let mut sorted = ci_jobs::sort(self.files, job);
            sorted.checks.retain(is_wanted);
            sorted.checks.retain(|step| !self.plan.parts.leaves_out(&step.check));
            sorted.installs.retain(|step| !self.plan.parts.leaves_out(&step.check));
            if self.plan.build.is_empty()
                && sorted.checks.iter().any(|step| step.check.kind == CommandKind::Test)
            {
                let first = sorted.checks.iter().take_while(|step| step.check.kind != CommandKind::Test);
                let builds = first.filter(|step| step.check.kind == CommandKind::Build);
                self.plan.build = builds.map(|step| step.check.clone()).collect();
            }
            sorted.checks.retain(|step| !self.is_replaced(step.check.kind));
            sorted.not_checked.retain(|(kind, _)| !self.is_replaced(*kind));
            add_new(&mut self.plan.not_checked, sorted.not_checked);
            let draft = JobDraft {
                installs: sorted.installs,
                steps: sorted.checks,
                paths: sorted.paths,
                preparation: sorted.preparation,
            };
            if draft.has(CommandKind::Test) || draft.has(CommandKind::Lint) {
                self.add(draft);
            }
        }
        self.drafts
            .sort_by_key(|draft| (!draft.paths.is_broad(), !draft.has(CommandKind::Test), !draft.lints()));
        for step in
            self.drafts.split_off(self.drafts.len().min(MAX_JOBS)).iter().flat_map(|draft| &draft.steps)
        {
            let why = Untrusted::new(format!("only {MAX_JOBS} of CI's jobs are run"));
            self.plan.not_checked.push((step.check.kind, step.check.not_checked(why)));
        }
    }

    /// Unless a job that runs as often does all that it does.
    fn add(&mut self, draft: JobDraft) {
        let is_within = |known: &JobDraft| {
            (known.paths == draft.paths || known.paths.0.is_empty())
                && draft.steps.iter().all(|step| {
                    known.steps.iter().any(|own| {
                        (&own.check.script, &own.check.env) == (&step.check.script, &step.check.env)
                    })
                })
        };
        match self.drafts.iter_mut().find(|known| is_within(known)) {
            Some(known) => {
                // The same steps on another version are one more leg of that job.
                let is_leg = known.steps.len() == draft.steps.len();
                known.preparation.actions.extend(draft.preparation.actions.into_iter().filter(|_| is_leg));
                known.preparation.commands.extend(draft.preparation.commands);
            }
            None => self.drafts.extend((!draft.steps.is_empty()).then_some(draft)),
        }
    }

    fn take_tests(&mut self, candidates: &[ProjectCandidate], left_out: Vec<String>) {
        let builds_of = |candidate: &ProjectCandidate| match &self.given.build {
            Some(given) => self.given_as(given, CommandKind::Build),
            None => candidate
                .build
                .iter()
                .map(|build| resolve_as(self.files, build, CommandKind::Build))
                .collect(),
        };
        let builds: Vec<Vec<_>> = candidates.iter().map(builds_of).collect();
        let mut all_builds: Vec<_> = match &self.given.build {
            Some(given) => self.given_as(given, CommandKind::Build),
            None => builds.concat(),
        };
        if self.plan.build.is_empty() || self.given.build.is_some() {
            self.plan.build = all_builds.iter().map(|build| build.check.clone()).collect();
        }
        if let Some(given) = &self.given.test {
            // It would load another command's tests.
            self.plan.load.clear();
            let tests = self.given_as(given, CommandKind::Test);
            if all_builds.is_empty() {
                all_builds = self.plan.build.iter().cloned().map(ResolvedCommand::of).collect();
            }
            let is_wanted = !tests.is_empty() || self.given.build.is_some();
            self.drafts.splice(
                ..0,
                is_wanted
                    .then(|| JobDraft::of([all_builds, tests].concat()))
                    .filter(|draft| !draft.steps.is_empty()),
            );
            return;
        }
        for (candidate, builds) in candidates.iter().zip(builds) {
            let ecosystem = candidate.plan.ecosystems.first().copied();
            let covers = |draft: &JobDraft| {
                draft.steps.iter().any(|step| {
                    {
                        // The tests of an outer project of the same kind were found not to reach this one.
                        let is_outer = |other: &ProjectCandidate| {
                            other.dir == step.check.dir
                                && other.dir != candidate.dir
                                && other.plan.ecosystems == candidate.plan.ecosystems
                        };
                        step.check.kind == CommandKind::Test
                            && step.check.may_test(&candidate.dir, ecosystem)
                            && !candidates.iter().any(is_outer)
                            && self.plan.parts.owner_of(&step.check).is_none_or(|it| it.holds(&candidate.dir))
                    }
                })
            };
            // CI's tests must not load what was built from the base either.
            for draft in self
                .drafts
                .iter_mut()
                .filter(|draft| covers(draft) && (candidate.tests_load_build || self.given.build.is_some()))
            {
                let missing: Vec<_> =
                    builds.iter().filter(|build| !draft.runs(&build.check)).cloned().collect();
                draft.steps.splice(..0, missing);
            }
            for commands in &candidate.tests {
                let tests: Vec<_> =
                    commands.iter().map(|test| resolve_as(self.files, test, CommandKind::Test)).collect();
                let builds =
                    builds.iter().filter(|build| !JobDraft::of(tests.clone()).runs(&build.check)).cloned();
                let draft = JobDraft::of(builds.chain(tests.iter().cloned()).collect());
                // The same commands would fail in the same way, unless CI's variables are the cause.
                let repeats = |known: &JobDraft| {
                    known.steps.iter().all(|step| step.check.env.is_empty())
                        && tests.iter().all(|test| known.runs(&test.check))
                };
                if !self.drafts.iter().any(covers) {
                    self.drafts.push(draft);
                } else if tests.iter().all(|test| test.prefetch.is_empty())
                    && !self.drafts.iter().any(repeats)
                {
                    self.plan.fallbacks.push(Fallback {
                        job: draft.job(),
                        dir: candidate.dir.clone(),
                        ecosystem,
                    });
                    self.spare.extend(draft.steps);
                }
            }
        }
        let is_in_ci = |dir: &String| {
            let mut tests = self
                .drafts
                .iter()
                .flat_map(|draft| &draft.steps)
                .filter(|step| step.check.kind == CommandKind::Test);
            tests.any(|step| {
                step.check.dir == *dir
                    || step
                        .check
                        .shown
                        .as_data()
                        .split([' ', '='])
                        .any(|word| word.trim_start_matches("./").starts_with(dir))
            })
        };
        self.plan.left_out = left_out.into_iter().filter(|dir| !is_in_ci(dir)).collect();
        for dir in &self.plan.left_out {
            let why = Untrusted::new("it is a project of its own; --repo picks it");
            let (check, source) = (Untrusted::new(format!("the tests in {dir}")), Untrusted::new(dir));
            self.plan.not_checked.push((CommandKind::Test, NotChecked { check, source, why }));
        }
    }

    fn take_lint(&mut self, candidates: &[ProjectCandidate]) {
        if let Some(given) = &self.given.lint {
            let steps = self.given_as(given, CommandKind::Lint);
            self.drafts.extend((!steps.is_empty()).then(|| JobDraft::of(steps)));
            return;
        }
        let root = RepoFolder::new(self.files, "");
        let is_from_ci =
            |draft: &JobDraft| draft.steps.iter().any(|step| ci::reads(step.check.source.as_data()));
        let ci_lints = self.drafts.iter().any(|draft| draft.lints() && is_from_ci(draft));
        let hooks = pre_commit::hooks(root);
        let mut dirs: Vec<_> = candidates.iter().map(|candidate| candidate.dir.as_str()).collect();
        dirs.extend(dirs.is_empty().then_some(""));
        dirs.dedup();
        for dir in dirs.into_iter().filter(|_| !ci_lints) {
            let (folder, here) = (RepoFolder::new(self.files, dir), || {
                candidates.iter().filter(move |candidate| candidate.dir == dir)
            });
            let tasks = TaskFile::of(folder).map(|tasks| tasks.all(folder)).unwrap_or_default();
            let stated = self
                .lint_scripts(here().flat_map(|candidate| candidate.scripts.clone()).chain(tasks).collect());
            let has_own =
                !stated.is_empty() || !hooks.checks.is_empty() || self.drafts.iter().any(JobDraft::lints);
            let habits = here().flat_map(|candidate| &candidate.lint).filter(|_| !has_own);
            let habits: Vec<_> = habits.map(|lint| resolve_as(self.files, lint, CommandKind::Lint)).collect();
            self.add(JobDraft::of([stated, habits].concat()));
        }
        self.plan.not_checked.extend(hooks.not_checked.into_iter().map(|one| (CommandKind::Lint, one)));
        if !hooks.checks.is_empty() {
            self.drafts.push(JobDraft::of(hooks.checks.into_iter().map(ResolvedCommand::of).collect()));
            installs::add_optional(&mut self.plan, &hooks.install, pre_commit::FILE);
            add_new(&mut self.plan.registries, hooks.registries);
        }
    }

    /// The one called `lint`, and any other that only runs linters and changes no file.
    fn lint_scripts(&mut self, mut scripts: Vec<(String, ChosenCommand)>) -> Vec<ResolvedCommand> {
        scripts.sort_by_key(|(name, _)| name != "lint");
        let mut chosen = JobDraft::default();
        for (name, script) in scripts.iter().take(MAX_SCRIPTS_READ) {
            let resolved = resolve_as(self.files, script, CommandKind::Lint);
            let texts = resolved.texts.join("\n");
            let only_looks = !regex!(r" (--fix|--write|-w|--watch|--apply\S*|-i)\b").is_match(&texts)
                && !regex!(r"fix|watch|^(format|fmt|pre|post)").is_match(name)
                || texts.contains("--check");
            let is_known = {
                let steps = self.drafts.iter().chain([&chosen]).flat_map(|draft| &draft.steps);
                let texts: Vec<_> =
                    steps.filter(|step| step.check.dir == script.dir).flat_map(|step| &step.texts).collect();
                resolved.texts.iter().all(|text| texts.contains(&text))
            };
            if (name == "lint"
                || resolved.check.is_linter && only_looks && !regex!(r"coverage|nyc|c8").is_match(&texts))
                && !is_known
                && chosen.steps.len() < MAX_LINT_SCRIPTS
            {
                chosen.steps.push(resolved);
            } else if matches!(name.as_str(), "format" | "fmt") {
                self.plan.format.push(script.clone());
            }
        }
        chosen.steps
    }

    fn finish(self) -> Plan {
        let Self { files, given, mut plan, drafts, spare, .. } = self;
        plan.jobs = drafts.iter().map(JobDraft::job).collect();
        if let Some(format) = &given.format {
            plan.format = (!format.command.is_empty()).then(|| format.clone()).into_iter().collect();
            let steps = plan.jobs.iter_mut().flat_map(|job| &mut job.steps);
            steps.for_each(|step| step.each_mut(&|check| check.fix = None));
        }
        let checks: Vec<_> = drafts.iter().flat_map(|draft| draft.steps.clone()).collect();
        let jobs: Vec<_> = drafts.into_iter().map(|draft| (draft.installs, draft.steps)).collect();
        match &given.setup {
            Some(setup) => {
                installs::use_given(&mut plan, &scripts::resolve_chosen(files, setup), setup, &checks)
            }
            None => installs::add_for(&mut plan, RepoFolder::new(files, ""), &jobs, &spare),
        }
        plan
    }
}
