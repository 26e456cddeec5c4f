//! The policy in the guest's terms, since the guest knows nothing of its format.

use runner_guest::protocol::{self, ArgumentTest};
use runner_policy::syscalls::Conditional;
use runner_policy::{Policy, Syscalls};

pub(crate) fn limits(policy: &Policy) -> protocol::ResourceLimits {
    let limits = policy.limits;
    // The guest itself is one.
    let processes = (u64::from(limits.processes) + 1).min(protocol::MAX_PROCESSES);
    protocol::ResourceLimits {
        memory: limits.memory.bytes(),
        processes,
        disk: limits.disk.bytes(),
        cpus: limits.cpus,
    }
}

pub(crate) fn syscalls(table: &Syscalls) -> protocol::SeccompRules {
    let mut only = Vec::new();
    for rule in &table.only {
        for tests in alternatives(rule) {
            only.extend(rule.names.iter().map(|name| (name.clone(), tests.clone())));
        }
    }
    let allow = table.allowed().into_iter().map(str::to_owned).collect();
    protocol::SeccompRules { allow, only, deny: table.denied().into_iter().map(str::to_owned).collect() }
}

/// One list of tests for each combination of allowed values.
fn alternatives(rule: &Conditional) -> Vec<Vec<ArgumentTest>> {
    let mut lists = vec![Vec::new()];
    for condition in &rule.when {
        let (argument, mask) = (condition.argument, condition.mask.unwrap_or(u32::MAX));
        for list in &mut lists {
            list.extend(condition.is_not.iter().map(|&value| ArgumentTest::IsNot { argument, value }));
        }
        if !condition.is.is_empty() {
            let with =
                |list: &[ArgumentTest], value| [list, &[ArgumentTest::Is { argument, mask, value }]].concat();
            lists =
                lists.iter().flat_map(|list| condition.is.iter().map(|&value| with(list, value))).collect();
        }
    }
    lists
}
