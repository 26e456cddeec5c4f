//! The set-up that the chosen checks call for, beyond their projects' own dependencies.

use runner_record::event::CommandKind;

use super::ecosystems::python;
use super::files::Folder;
use super::plan::add_new;
use super::scripts::{Resolved, Role};
use super::{Check, Chosen, Ecosystem, Need, Plan, SetupStep};

/// CI's install steps, then the tools that are still missing, then the downloads that checks make as they run.
/// `spare` are checks that may never run, so only their tools are installed.
pub fn add_for(
    plan: &mut Plan,
    root: Folder,
    ci_installs: &[Resolved],
    checks: &[Resolved],
    spare: &[Resolved],
) {
    for install in ci_installs {
        add_tools(plan, root, install);
        started(install).into_iter().for_each(|ecosystem| open(plan, ecosystem));
        plan.add_setup([step(&install.check, &install.check.script, Need::Optional)]);
    }
    checks.iter().chain(spare).for_each(|check| add_tools(plan, root, check));
    // A tool may depend on a release of this very project, and pip then puts that in place of the link to it.
    let links = plan.setup.iter().filter(|step| {
        step.need == Need::Required && regex::regex!(r" -e '?\.").is_match(&step.check.script)
    });
    let is_linked =
        format!("grep -qs '\"editable\": *true' {}/lib/*/site-packages/*/direct_url.json", python::VENV);
    let again = |link: &SetupStep| {
        step(&link.check, &format!("{is_linked} || ({})", link.check.script), Need::Optional)
    };
    let links: Vec<_> = links.filter(|link| plan.setup.last() != Some(link)).map(again).collect();
    plan.add_setup(links);
    for check in checks.iter().filter(|check| !check.prefetch.is_empty()) {
        started(check).into_iter().for_each(|ecosystem| open(plan, ecosystem));
        plan.add_setup(check.prefetch.iter().map(|script| step(&check.check, script, Need::Prefetch)));
    }
}

/// A set-up that was given stands alone: not even a tool is added to it.
pub fn use_given(plan: &mut Plan, resolved: &Resolved, given: &Chosen, checks: &[Resolved]) {
    plan.setup.clear();
    plan.registries.clear();
    if given.command.is_empty() {
        plan.load.clear();
        // Nothing will make the environment that these name.
        plan.env.retain(|_, value| value != python::VENV);
        return;
    }
    // Detection cannot tell what it installs, or whether it does.
    let mut ecosystems = plan.ecosystems.clone();
    checks.iter().chain([resolved]).for_each(|one| add_new(&mut ecosystems, started(one)));
    plan.registries = ecosystems.into_iter().filter(|one| one.registry.is_some()).collect();
    let prepare = plan.prepare.clone().filter(|prepare| !given.command.as_data().starts_with(prepare));
    add_optional(plan, prepare.as_slice(), PREPARED);
    plan.setup.push(SetupStep::new(given, Need::Required));
}

const PREPARED: &str = "a place to install into";

pub fn add_optional(plan: &mut Plan, scripts: &[String], source: &str) {
    plan.add_setup(scripts.iter().map(|script| SetupStep::new(&Chosen::new(script, source), Need::Optional)));
}

fn add_tools(plan: &mut Plan, root: Folder, check: &Resolved) {
    let folder = Folder::new(root.files(), &check.check.dir);
    let installs = python::install_tools(folder, check);
    if !installs.is_empty() {
        open(plan, python::PYTHON);
        add_optional(plan, &installs, check.check.source.as_data());
    }
}

/// Gives set-up an ecosystem's registry, and a place to install into.
fn open(plan: &mut Plan, ecosystem: Ecosystem) {
    let own = (ecosystem.environment)();
    if plan.prepare.is_none() {
        add_optional(plan, own.prepare.as_slice(), PREPARED);
    }
    plan.join(Plan { registries: ecosystem.registry.map(|_| ecosystem).into_iter().collect(), ..own });
}

fn started(resolved: &Resolved) -> Vec<Ecosystem> {
    resolved.programs.iter().filter(|one| one.role != Role::Utility).filter_map(|one| one.ecosystem).collect()
}

fn step(origin: &Check, script: &str, need: Need) -> SetupStep {
    let shown =
        script.strip_prefix("set -e\n").or(script.strip_prefix("set -eo pipefail\n")).unwrap_or(script);
    let check = Check::plain(CommandKind::Setup, shown, origin.source.as_data());
    SetupStep { check: Check { script: script.to_owned(), env: origin.env.clone(), ..check }, need }
}
