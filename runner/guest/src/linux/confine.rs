//! The steps by which the guest gives up its privileges, before any command runs. Commands inherit the result.

use std::path::Path;

use caps::CapSet;
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, path_beneath_rules,
};
use nix::sys::prctl;
use nix::unistd::{Uid, getpid};

use super::addrconfig::AddressQueries;
use super::error::{Result, ResultExt};
use super::{seccomp, sys};
use crate::protocol::{Boot, HOME, RUN_DIR};

const LANDLOCK: ABI = ABI::V6;

/// What confinement the guest obtained.
pub struct Confined {
    pub landlock: bool,
    pub exposed: bool,
    pub listener: Option<seccomp::Listener>,
}

pub fn confine(boot: &Boot) -> Result<Confined> {
    // The guest signals every process that it can see, so it must see none but the sandbox's.
    if getpid().as_raw() != 1 || Uid::effective().is_root() {
        return Err("the guest must be PID 1 of its own namespace, and not root".to_owned());
    }
    prctl::set_dumpable(false).context("hide the guest from commands")?;
    prctl::set_no_new_privs().context("forbid new privileges")?;
    drop_capabilities(boot.native.is_some())?;
    let landlock = restrict_writes(&boot.workdir).unwrap_or(false);
    let address_queries = boot.native.is_none().then(|| AddressQueries::new(&boot.syscalls)).flatten();
    let listener = seccomp::install(&boot.syscalls, address_queries)?;
    let exposed = boot.native.is_none() && is_exposed().context("see what a command can reach")?;
    Ok(Confined { landlock, exposed, listener })
}

/// Whether a child can follow the link to the channel. Linux forbids that, and gVisor does not.
fn is_exposed() -> nix::Result<bool> {
    if sys::fork()?.is_none() {
        std::process::exit(Path::new("/proc/1/fd/1").exists().into());
    }
    Ok(sys::reap(true)?.is_none_or(|(_, code)| code != 0))
}

fn drop_capabilities(has_any: bool) -> Result<()> {
    if has_any {
        caps::clear(None, CapSet::Bounding).context("empty the bounding set")?;
    }
    [CapSet::Inheritable, CapSet::Permitted]
        .into_iter()
        .try_for_each(|set| caps::clear(None, set))
        .context("drop capabilities")
}

/// A second wall behind the mounts and namespaces: writes, signals and abstract sockets stay inside.
fn restrict_writes(workdir: &Path) -> std::result::Result<bool, RulesetError> {
    let writes = AccessFs::from_write(LANDLOCK);
    let private = [HOME, RUN_DIR, "/tmp", "/var/tmp", "/dev"].map(Path::new).into_iter().chain([workdir]);
    let status = Ruleset::default()
        // Landlock's first version forbids moving a file to another folder, which builds do all the time.
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::Refer)?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(writes)?
        .scope(Scope::from_all(LANDLOCK))?
        .create()?
        .add_rules(path_beneath_rules(private, writes))?
        .add_rules(path_beneath_rules(["/proc"], AccessFs::WriteFile | AccessFs::Truncate))?
        .restrict_self()?;
    Ok(status.ruleset != RulesetStatus::NotEnforced)
}
