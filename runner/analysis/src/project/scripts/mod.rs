//! Turns a command into a [`Check`]: what it starts, and the parts that it can be split into.
//!
//! A script is followed through make, npm and the like only to learn about it. It runs as the project wrote it,
//! and its parts run only when the whole gives no answer on the base.

mod context;
mod launchers;
mod programs;
pub mod syntax;

use std::cell::Cell;

use regex::regex;
use runner_record::Untrusted;
use runner_record::event::CommandKind;

pub use self::context::ShellContext;
use self::context::{Launch, NameHint};
pub use self::programs::ProgramKind;
use self::programs::identify;
use self::programs::{AddedSettings, StartedProgram};
use self::syntax::{SimpleCommand, Statement, StatementKind};
use super::check::Selector;
use super::ecosystems::node;
use super::files::{Files, RepoFolder};
use super::plan::add_new;
use super::{Check, ChosenCommand, nearest};

/// Scripts can call each other in circles, so both the depth and the work are bounded.
const MAX_DEPTH: usize = 8;
const MAX_COMMANDS: usize = 300;
const MAX_PARTS: usize = 40;

/// A check, and what it was found to start at any depth.
#[derive(Debug, Clone)]
pub struct ResolvedCommand {
    pub check: Check,
    pub programs: Vec<StartedProgram>,
    /// Bash that makes the downloads which it would make as it runs.
    pub prefetch: Vec<String>,
    /// The simple commands that it ends in, as they are written.
    pub texts: Vec<String>,
    gain: AddedSettings,
}

impl ResolvedCommand {
    pub fn of(check: Check) -> Self {
        Self {
            check,
            programs: Vec::new(),
            prefetch: Vec::new(),
            texts: Vec::new(),
            gain: AddedSettings::Nothing,
        }
    }

    pub fn starts(&self, kind: ProgramKind) -> bool {
        self.programs.iter().any(|program| program.kind == kind)
    }

    /// Whether all that it starts has one of these kinds, or is a utility or a launcher.
    pub fn only(&self, kinds: &[ProgramKind]) -> bool {
        let fits =
            |kind| kinds.contains(&kind) || matches!(kind, ProgramKind::Utility | ProgramKind::Launcher);
        self.programs.iter().all(|program| fits(program.kind))
    }
}

pub fn resolve(files: &Files, text: &str, context: &ShellContext) -> ResolvedCommand {
    Resolver { files, budget: Cell::new(MAX_COMMANDS) }.script(text, context)
}

pub fn resolve_chosen(files: &Files, chosen: &ChosenCommand) -> ResolvedCommand {
    resolve(files, chosen.command.as_data(), &ShellContext::new(&chosen.dir, chosen.source.as_data()))
}

struct Resolver<'a> {
    files: &'a Files,
    budget: Cell<usize>,
}

impl Resolver<'_> {
    fn script(&self, text: &str, outer: &ShellContext) -> ResolvedCommand {
        let is_allowed = outer.depth() <= MAX_DEPTH && self.budget.get() > 0;
        let Some(statements) = is_allowed.then(|| syntax::statements(text)).flatten() else {
            return self.whole(text, outer, vec![self.opaque(text, outer)], false);
        };
        let (mut context, mut parts, mut others) = (outer.clone(), Vec::new(), Vec::new());
        let mut can_split = true;
        for statement in &statements {
            if self.budget.replace(self.budget.get().saturating_sub(1)) == 0 {
                return self.whole(text, outer, vec![self.opaque(text, outer)], false);
            }
            let own = &text[statement.range.clone()];
            if let Some(unrolled) = self.unrolled(statement, text, &context) {
                can_split &= !statement.in_background;
                parts.push(unrolled);
                continue;
            }
            let resolved = self.statement(statement, text, &context);
            can_split &= !statement.in_background && (statement.assigns || !resolved.check.script.is_empty());
            if statement.assigns {
                // Each part repeats the prelude, so that must do no work and must give the same result each time.
                let is_function = matches!(statement.shape, StatementKind::Function);
                let is_assignment = matches!(&statement.shape, StatementKind::Call(_))
                    && resolved.only(&[ProgramKind::Unknown]);
                can_split &= (is_function || is_assignment || resolved.only(&[])) && !own.contains("mktemp");
                context.follow(statement, own);
                others.extend((!is_assignment).then_some(resolved));
            } else if is_idle(statement, own)
                || resolved.starts(ProgramKind::Upload) && resolved.only(&[ProgramKind::Upload])
            {
                others.push(resolved);
            } else {
                parts.push(resolved);
            }
        }
        // With one piece of work at its end, a script is that piece.
        let ends_in_work =
            statements.last().is_some_and(|last| !last.assigns && !is_idle(last, &text[last.range.clone()]));
        if can_split && ends_in_work && parts.len() == 1 && others.iter().all(|other| other.only(&[])) {
            let mut only = parts.remove(0);
            if only.gain == AddedSettings::Nothing {
                only.check.script = outer.script(text).unwrap_or_default();
            }
            only.check.shown = Untrusted::new(text.trim());
            return only;
        }
        // A function may be called any number of times, so its parts are not known.
        can_split &= others.iter().all(|other| other.only(&[ProgramKind::Upload]));
        let mut whole = self.whole(text, outer, parts, can_split);
        others.into_iter().for_each(|other| whole.take_in(other));
        whole.classified(outer)
    }

    /// A loop over plain words or the repository's files, with a part for each turn.
    fn unrolled(
        &self,
        statement: &Statement,
        script: &str,
        context: &ShellContext,
    ) -> Option<ResolvedCommand> {
        let StatementKind::Loop(variable, words, body) = &statement.shape else { return None };
        let body = &script[body.clone()];
        let is_self_contained = |one: &Statement| {
            !one.assigns
                && !one.in_background
                && !one.commands.iter().any(|words| regex!(r"^(break|continue)$").is_match(&words[0]))
        };
        let is_plain =
            words.iter().all(|word| regex!(r"^[\w./*-]+$").is_match(word)) && !context.is_in_recipe();
        let statements = syntax::statements(body)?;
        if !is_plain || body.contains("<<") || !statements.iter().all(is_self_contained) {
            return None;
        }
        // A turn must fail by itself, so it loses what only passed its failure on.
        let body = &statements.iter().map(|one| &body[one.range.clone()]).collect::<Vec<_>>().join(" && ");
        let folder = RepoFolder::new(self.files, &context.dir);
        let mut values = Vec::new();
        for word in words {
            let glob =
                globset::GlobBuilder::new(word).literal_separator(true).build().ok()?.compile_matcher();
            let matching: Vec<_> = folder.paths().filter(|path| glob.is_match(path)).collect();
            values.extend(if word.contains('*') {
                Some(matching).filter(|all| !all.is_empty())?
            } else {
                vec![word.as_str()]
            });
        }
        if values.len() > MAX_PARTS || !values.iter().all(|value| regex!(r"^[\w./-]+$").is_match(value)) {
            return None;
        }
        let turn = |value: &&str| {
            let mut context = context.clone();
            context.add_to_prelude(&format!("{variable}={value}"));
            // Written out, the value shows which script the turn starts.
            let own = |found: &regex::Captures| {
                if found[1].trim_matches(['{', '}']) == variable {
                    (*value).to_owned()
                } else {
                    found[0].to_owned()
                }
            };
            self.script(
                &if body.contains('\'') {
                    body.into()
                } else {
                    regex!(r"\$(\{\w+\}|\w+)").replace_all(body, own)
                },
                &context,
            )
        };
        Some(self.whole(&script[statement.range.clone()], context, values.iter().map(turn).collect(), true))
    }

    fn statement(&self, statement: &Statement, script: &str, context: &ShellContext) -> ResolvedCommand {
        let text = &script[statement.range.clone()];
        let shows_output =
            |words: &Vec<String>| regex!(r"^(tee|tap-[\w-]+|faucet|tspec|snazzy)$").is_match(&words[0]);
        match &statement.shape {
            StatementKind::Call(call) if !statement.assigns => self.call(call, context),
            StatementKind::Group(inner) if !statement.assigns => self.script(&script[inner.clone()], context),
            // A pipe into a prettifier hides both the results and the exit code.
            StatementKind::Pipeline(first)
                if statement.commands.len() == 2 && shows_output(&statement.commands[1]) =>
            {
                let mut whole =
                    self.whole(text, context, vec![self.script(&script[first.clone()], context)], true);
                whole.check.parts_name_more = whole.check.is_runner;
                whole
            }
            _ => {
                let inner = context.inside(Launch::Direct);
                let command = |words: &Vec<String>| match syntax::statements(&words.join(" ")).as_deref() {
                    Some([Statement { shape: StatementKind::Call(call), .. }])
                        if inner.depth() <= MAX_DEPTH =>
                    {
                        self.call(call, &inner)
                    }
                    _ => self.opaque(text, context),
                };
                self.whole(
                    text,
                    context,
                    statement.commands.iter().take(MAX_PARTS).map(command).collect(),
                    false,
                )
            }
        }
    }

    fn call(&self, call: &SimpleCommand, context: &ShellContext) -> ResolvedCommand {
        let folder = RepoFolder::new(self.files, &context.dir);
        let program = identify(&call.words, folder);
        let mut resolved = match program.kind {
            ProgramKind::Launcher | ProgramKind::Unknown => self.launch(call, &program, context),
            _ => None,
        }
        .unwrap_or_else(|| self.direct(call, &program, context));
        add_new(&mut resolved.check.ecosystems, program.ecosystem.into_iter().collect());
        if resolved.prefetch.is_empty() {
            resolved.prefetch.extend(prefetch(call, &program, folder).and_then(|text| context.script(&text)));
        }
        if resolved.programs.iter().all(|known| known.name != program.name) {
            resolved.programs.push(StartedProgram { kind: ProgramKind::Launcher, ..program });
        }
        resolved
    }

    /// A call that leads to no script of the project's.
    fn direct(
        &self,
        call: &SimpleCommand,
        program: &StartedProgram,
        context: &ShellContext,
    ) -> ResolvedCommand {
        let mut program = program.clone();
        let mut context = context.clone();
        if matches!(program.kind, ProgramKind::Launcher | ProgramKind::Unknown) {
            program.kind = ProgramKind::Unknown;
            // `make check` runs tests, but `twine check` does not.
            let is_name = |word: &&String| regex!(r"^[\w./][\w./:*$-]*$").is_match(word) && *word != "check";
            let operands = call.words.iter().skip(program.at).filter(is_name).take(3);
            context = operands.fold(context, |context, word| context.named(word));
        }
        let gain = programs::gain(call, &program, RepoFolder::new(self.files, &context.dir));
        let mut resolved = self.leaf(&call.text, &context, program.clone());
        resolved.check.keeps_going = matches!(program.kind, ProgramKind::Runner | ProgramKind::Linter);
        resolved.check.fix = programs::fixing(call, &program).and_then(|text| context.script(&text));
        resolved.check.selector = self.selector(call, &program, &context);
        resolved.gained(gain, &call.text, &context)
    }

    fn selector(
        &self,
        call: &SimpleCommand,
        program: &StartedProgram,
        context: &ShellContext,
    ) -> Option<Selector> {
        let (runner, folder) = (program.runner()?, RepoFolder::new(self.files, &context.dir));
        let shown = nearest::opened(call, runner, program.at, folder)?;
        let statements = syntax::statements(&shown)?;
        let StatementKind::Call(call) = &statements.first()?.shape else { return None };
        let script = context.script(&match programs::gain(call, program, folder) {
            AddedSettings::Nothing => shown.clone(),
            AddedSettings::Appended(arguments) => format!("{shown} {arguments}"),
            AddedSettings::Rewritten(text) => text,
        })?;
        Some(Selector { runner, dir: context.dir.clone(), shown, script })
    }

    fn opaque(&self, text: &str, context: &ShellContext) -> ResolvedCommand {
        let (name, ecosystem, wrappers) = Default::default();
        self.leaf(
            text,
            context,
            StartedProgram { kind: ProgramKind::Unknown, name, at: 0, ecosystem, wrappers },
        )
    }

    fn leaf(&self, text: &str, context: &ShellContext, program: StartedProgram) -> ResolvedCommand {
        ResolvedCommand {
            programs: vec![program],
            texts: vec![text.to_owned()],
            ..self.whole(text, context, Vec::new(), false)
        }
        .classified(context)
    }

    /// `text` as it is, which is known to do what `inner` do. They are its parts if it `can_split`.
    fn whole(
        &self,
        text: &str,
        context: &ShellContext,
        inner: Vec<ResolvedCommand>,
        can_split: bool,
    ) -> ResolvedCommand {
        let check = Check {
            dir: context.start().to_owned(),
            env: context.env.clone(),
            script: context.script(text).unwrap_or_default(),
            ..Check::plain(CommandKind::Lint, text.trim(), &context.source)
        };
        let mut whole = ResolvedCommand::of(check);
        let can_split =
            can_split && inner.len() <= MAX_PARTS && inner.iter().all(|one| !one.check.script.is_empty());
        for one in inner {
            if can_split {
                whole.check.parts_name_more |=
                    one.check.parts_name_more || one.gain != AddedSettings::Nothing || one.check.is_runner;
                whole.check.parts.push(one.check.clone());
            }
            whole.take_in(one);
        }
        // Its pieces would lack the loop or the condition that they stand in.
        if !can_split && !whole.prefetch.is_empty() {
            whole.prefetch = vec![whole.check.script.clone()];
        }
        whole.classified(context)
    }
}

impl ResolvedCommand {
    fn take_in(&mut self, inner: Self) {
        if inner.check.kind == CommandKind::Test {
            self.check.kind = CommandKind::Test;
        }
        add_new(&mut self.check.scripts, inner.check.scripts);
        add_new(&mut self.check.ecosystems, inner.check.ecosystems);
        add_new(&mut self.prefetch, inner.prefetch);
        self.programs.extend(inner.programs);
        self.texts.extend(inner.texts);
    }

    fn classified(mut self, context: &ShellContext) -> Self {
        let only = |kind| self.starts(kind) && self.only(&[kind, ProgramKind::Install, ProgramKind::Upload]);
        (self.check.is_runner, self.check.is_linter) = (only(ProgramKind::Runner), only(ProgramKind::Linter));
        // Utilities judge too, as `test` does, where a script has nothing else.
        let is_unknown = self.check.parts.is_empty() && (self.starts(ProgramKind::Unknown) || self.only(&[]));
        self.check.kind = match context.named {
            _ if self.starts(ProgramKind::Runner)
                || self.check.kind == CommandKind::Test && !self.check.is_linter =>
            {
                CommandKind::Test
            }
            _ if self.starts(ProgramKind::Linter) && !self.starts(ProgramKind::Unknown) => CommandKind::Lint,
            NameHint::Test
                if is_unknown
                    && (self.starts(ProgramKind::Unknown)
                        || regex!(r"(?m)^\W*(test|exit|\[) ").is_match(self.check.shown.as_data())) =>
            {
                CommandKind::Test
            }
            NameHint::Test | NameHint::Build => CommandKind::Build,
            NameHint::Neither => CommandKind::Lint,
        };
        self
    }

    fn gained(mut self, gain: AddedSettings, text: &str, context: &ShellContext) -> Self {
        let script = match &gain {
            AddedSettings::Nothing => None,
            AddedSettings::Appended(arguments) => context.script(&format!("{text} {arguments}")),
            AddedSettings::Rewritten(text) => context.script(text),
        };
        self.check.script = script.unwrap_or(self.check.script);
        Self { gain, ..self }
    }
}

/// It only prints, or ends the script with what earlier commands gave.
pub fn is_idle(statement: &Statement, text: &str) -> bool {
    matches!(statement.shape, StatementKind::Call(_))
        && (!statement.redirects || text.ends_with(">&2"))
        && matches!(statement.commands.as_slice(), [words] if matches!(words[0].as_str(), "echo" | "printf" | "true" | ":" | "exit" | "trap"))
}

/// For a call that installs as it runs, the cheapest form of it that makes the same downloads.
fn prefetch(call: &SimpleCommand, program: &StartedProgram, folder: RepoFolder) -> Option<String> {
    let behind = |wrapper: &str| program.wrappers.iter().any(|one| one == wrapper);
    let has = |word: &str| call.words.iter().any(|one| one == word);
    if program.kind == ProgramKind::Install
        || behind("uvx")
        || behind("pipx")
        || behind("hatch")
        || program.name == "hatch test"
    {
        Some(call.text.clone())
    } else if behind("uv") {
        Some(if has("tool") || has("-m") {
            call.text.clone()
        } else {
            format!("{} true", call.before(program.at).trim_end())
        })
    } else if behind("npx") {
        let name = program.name.split(' ').next().unwrap_or("");
        (!node::package::provides(folder, name)).then(|| call.text.clone())
    } else {
        let downloads = has("dlx")
            || regex!(r"^(mvn|gradle) ").is_match(&program.name) && !has("--offline")
            || program.name == "go" && call.words.iter().any(|word| word.contains('@'));
        downloads.then(|| call.text.clone())
    }
}
