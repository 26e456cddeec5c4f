//! Turns a command into a [`Check`]: what it starts, and the parts that it can be split into.
//!
//! A script is followed through make, npm and the like only to learn about it. It runs as the project wrote it,
//! and its parts run only when the whole gives no answer on the base.

mod context;
mod launchers;
pub mod syntax;
mod tools;

use std::cell::Cell;

use regex::regex;
use runner_record::Untrusted;
use runner_record::event::CommandKind;

pub use self::context::Context;
use self::context::{Launch, Named};
use self::syntax::{Call, Shape, Statement};
pub use self::tools::Role;
use self::tools::identify;
use self::tools::{Gain, Program};
use super::files::{Files, Folder};
use super::nearest::{self, Selector};
use super::plan::add_new;
use super::{Check, ecosystems};

/// Scripts can call each other in circles, so both the depth and the work are bounded.
const MAX_DEPTH: usize = 8;
const MAX_COMMANDS: usize = 300;
const MAX_PARTS: usize = 40;

/// A check, and what it was found to start at any depth.
#[derive(Debug, Clone)]
pub struct Resolved {
    pub check: Check,
    pub programs: Vec<Program>,
    /// Bash that makes the downloads which it would make as it runs.
    pub prefetch: Vec<String>,
    /// The simple commands that it ends in, as they are written.
    pub texts: Vec<String>,
    gain: Gain,
}

impl Resolved {
    pub fn of(check: Check) -> Self {
        Self { check, programs: Vec::new(), prefetch: Vec::new(), texts: Vec::new(), gain: Gain::Nothing }
    }

    pub fn starts(&self, role: Role) -> bool {
        self.programs.iter().any(|program| program.role == role)
    }

    /// Whether all that it starts has one of these roles, or is a utility or a launcher.
    pub fn only(&self, roles: &[Role]) -> bool {
        let fits = |role| roles.contains(&role) || matches!(role, Role::Utility | Role::Launcher);
        self.programs.iter().all(|program| fits(program.role))
    }
}

pub fn resolve(files: &Files, text: &str, context: &Context) -> Resolved {
    Resolver { files, budget: Cell::new(MAX_COMMANDS) }.script(text, context)
}

struct Resolver<'a> {
    files: &'a Files,
    budget: Cell<usize>,
}

impl Resolver<'_> {
    fn script(&self, text: &str, outer: &Context) -> Resolved {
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
                let is_function = matches!(statement.shape, Shape::Function);
                let is_assignment =
                    matches!(&statement.shape, Shape::Call(_)) && resolved.only(&[Role::Unknown]);
                can_split &= (is_function || is_assignment || resolved.only(&[])) && !own.contains("mktemp");
                context.follow(statement, own);
                others.extend((!is_assignment).then_some(resolved));
            } else if is_idle(statement, own)
                || resolved.starts(Role::Upload) && resolved.only(&[Role::Upload])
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
            if only.gain == Gain::Nothing {
                only.check.script = outer.script(text).unwrap_or_default();
            }
            only.check.shown = Untrusted::new(text.trim());
            return only;
        }
        // A function may be called any number of times, so its parts are not known.
        can_split &= others.iter().all(|other| other.only(&[Role::Upload]));
        let mut whole = self.whole(text, outer, parts, can_split);
        others.into_iter().for_each(|other| whole.take_in(other));
        whole.classified(outer)
    }

    /// A loop over plain words or the repository's files, with a part for each turn.
    fn unrolled(&self, statement: &Statement, script: &str, context: &Context) -> Option<Resolved> {
        let Shape::Loop(variable, words, body) = &statement.shape else { return None };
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
        let folder = Folder::new(self.files, &context.dir);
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

    fn statement(&self, statement: &Statement, script: &str, context: &Context) -> Resolved {
        let text = &script[statement.range.clone()];
        let shows_output =
            |words: &Vec<String>| regex!(r"^(tee|tap-[\w-]+|faucet|tspec|snazzy)$").is_match(&words[0]);
        match &statement.shape {
            Shape::Call(call) if !statement.assigns => self.call(call, context),
            Shape::Group(inner) if !statement.assigns => self.script(&script[inner.clone()], context),
            // A pipe into a prettifier hides both the results and the exit code.
            Shape::Pipeline(first)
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
                    Some([Statement { shape: Shape::Call(call), .. }]) if inner.depth() <= MAX_DEPTH => {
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

    fn call(&self, call: &Call, context: &Context) -> Resolved {
        let folder = Folder::new(self.files, &context.dir);
        let program = identify(&call.words, folder);
        let mut resolved = match program.role {
            Role::Launcher | Role::Unknown => self.launch(call, &program, context),
            _ => None,
        }
        .unwrap_or_else(|| self.direct(call, &program, context));
        add_new(&mut resolved.check.ecosystems, program.ecosystem.into_iter().collect());
        if resolved.prefetch.is_empty() {
            resolved.prefetch.extend(prefetch(call, &program, folder).and_then(|text| context.script(&text)));
        }
        if resolved.programs.iter().all(|known| known.name != program.name) {
            resolved.programs.push(Program { role: Role::Launcher, ..program });
        }
        resolved
    }

    /// A call that leads to no script of the project's.
    fn direct(&self, call: &Call, program: &Program, context: &Context) -> Resolved {
        let mut program = program.clone();
        let mut context = context.clone();
        if matches!(program.role, Role::Launcher | Role::Unknown) {
            program.role = Role::Unknown;
            // `make check` runs tests, but `twine check` does not.
            let is_name = |word: &&String| !word.starts_with('-') && *word != "check";
            let operands = call.words.iter().skip(program.at).filter(is_name).take(3);
            context = operands.fold(context, |context, word| context.named(word));
        }
        let bails =
            program.role == Role::Runner && ecosystems::node::bails(Folder::new(self.files, &context.dir));
        let gain =
            if program.role == Role::Runner { tools::gain(call, &program, bails) } else { Gain::Nothing };
        let mut resolved = self.leaf(&call.text, &context, program.clone());
        resolved.check.keeps_going = matches!(program.role, Role::Runner | Role::Linter);
        resolved.check.fix = tools::fixing(call, &program).and_then(|text| context.script(&text));
        resolved.check.selector = self.selector(call, &program, &context, bails);
        resolved.gained(gain, &call.text, &context)
    }

    fn selector(&self, call: &Call, program: &Program, context: &Context, bails: bool) -> Option<Selector> {
        let (runner, dir) =
            ((program.role == Role::Runner).then(|| program.name.clone())?, context.dir.clone());
        let shown = nearest::opened(call, &runner, program.at, Folder::new(self.files, &dir))?;
        let statements = syntax::statements(&shown)?;
        let Shape::Call(call) = &statements.first()?.shape else { return None };
        let script = context.script(&match tools::gain(call, program, bails) {
            Gain::Nothing => shown.clone(),
            Gain::Appended(arguments) => format!("{shown} {arguments}"),
            Gain::Rewritten(text) => text,
        })?;
        Some(Selector { runner, dir, ecosystem: program.ecosystem, shown, script })
    }

    fn opaque(&self, text: &str, context: &Context) -> Resolved {
        let (name, ecosystem, wrappers) = Default::default();
        self.leaf(text, context, Program { role: Role::Unknown, name, at: 0, ecosystem, wrappers })
    }

    fn leaf(&self, text: &str, context: &Context, program: Program) -> Resolved {
        Resolved {
            programs: vec![program],
            texts: vec![text.to_owned()],
            ..self.whole(text, context, Vec::new(), false)
        }
        .classified(context)
    }

    /// `text` as it is, which is known to do what `inner` do. They are its parts if it `can_split`.
    fn whole(&self, text: &str, context: &Context, inner: Vec<Resolved>, can_split: bool) -> Resolved {
        let check = Check {
            dir: context.start().to_owned(),
            env: context.env.clone(),
            script: context.script(text).unwrap_or_default(),
            ..Check::plain(CommandKind::Lint, text.trim(), &context.source)
        };
        let mut whole = Resolved::of(check);
        let can_split =
            can_split && inner.len() <= MAX_PARTS && inner.iter().all(|one| !one.check.script.is_empty());
        for one in inner {
            if can_split {
                whole.check.parts_name_more |=
                    one.check.parts_name_more || one.gain != Gain::Nothing || one.check.is_runner;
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

impl Resolved {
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

    fn classified(mut self, context: &Context) -> Self {
        let only = |role| self.starts(role) && self.only(&[role, Role::Install, Role::Upload]);
        (self.check.is_runner, self.check.is_linter) = (only(Role::Runner), only(Role::Linter));
        // Utilities judge too, as `test` does, where a script has nothing else.
        let is_unknown = self.check.parts.is_empty() && (self.starts(Role::Unknown) || self.only(&[]));
        self.check.kind = match context.named {
            _ if self.starts(Role::Runner)
                || self.check.kind == CommandKind::Test && !self.check.is_linter =>
            {
                CommandKind::Test
            }
            _ if self.starts(Role::Linter) && !self.starts(Role::Unknown) => CommandKind::Lint,
            Named::Test
                if is_unknown
                    && (self.starts(Role::Unknown)
                        || regex!(r"(?m)^\W*(test|exit|\[) ").is_match(self.check.shown.as_data())) =>
            {
                CommandKind::Test
            }
            Named::Test | Named::Build => CommandKind::Build,
            Named::Neither => CommandKind::Lint,
        };
        self
    }

    fn gained(mut self, gain: Gain, text: &str, context: &Context) -> Self {
        let script = match &gain {
            Gain::Nothing => None,
            Gain::Appended(arguments) => context.script(&format!("{text} {arguments}")),
            Gain::Rewritten(text) => context.script(text),
        };
        self.check.script = script.unwrap_or(self.check.script);
        Self { gain, ..self }
    }
}

/// It only prints, or ends the script with what earlier commands gave.
pub fn is_idle(statement: &Statement, text: &str) -> bool {
    matches!(statement.shape, Shape::Call(_))
        && (!statement.redirects || text.ends_with(">&2"))
        && matches!(statement.commands.as_slice(), [words] if matches!(words[0].as_str(), "echo" | "printf" | "true" | ":" | "exit" | "trap"))
}

/// For a call that installs as it runs, the cheapest form of it that makes the same downloads.
fn prefetch(call: &Call, program: &Program, folder: Folder) -> Option<String> {
    let behind = |wrapper: &str| program.wrappers.iter().any(|one| one == wrapper);
    let has = |word: &str| call.words.iter().any(|one| one == word);
    if program.role == Role::Install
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
        (!ecosystems::node::provides(folder, name)).then(|| call.text.clone())
    } else {
        let downloads = has("dlx")
            || regex!(r"^(mvn|gradle) ").is_match(&program.name) && !has("--offline")
            || program.name == "go" && call.words.iter().any(|word| word.contains('@'));
        downloads.then(|| call.text.clone())
    }
}
