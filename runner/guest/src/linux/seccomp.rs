//! The seccomp filter.
//!
//! seccompiler checks the architecture and the arguments. Before its program comes a table of number ranges
//! for the calls that need no check: a sixth of the length, which the kernel pays for at every start.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ERRNO};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch, sock_filter,
};
use syscalls::Sysno;

use super::addrconfig::{AddressQueries, QUERY_BYTES};
use super::error::{Result, ResultExt};
use super::sys;
use crate::protocol::{ArgumentTest, SeccompRules};

#[cfg(target_arch = "x86_64")]
const ARCH: (TargetArch, u32) = (TargetArch::x86_64, 0xC000_003E);
#[cfg(target_arch = "aarch64")]
const ARCH: (TargetArch, u32) = (TargetArch::aarch64, 0xC000_00B7);

const NUMBER_OFFSET: u32 = 0;
const ARCH_OFFSET: u32 = 4;
const ARGUMENTS_OFFSET: u32 = 16;
const REFUSE: u32 = SECCOMP_RET_ERRNO | libc::EPERM as u32;
const ABSENT: u32 = SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

/// Where the calls that the filter refuses or intercepts wait for their answer.
pub struct Listener {
    pub fd: OwnedFd,
    address_queries: Option<AddressQueries>,
}

impl Listener {
    /// Answers one waiting call, and gives its number if the policy refused it. Such a call never runs, so its
    /// arguments do not matter.
    pub fn answer(&mut self) -> Option<i32> {
        let call = sys::receive_call(self.fd.as_fd()).ok()?;
        let queries = self.address_queries.as_mut().filter(|_| call.data.nr == Sysno::sendto.id());
        let is_refused = queries.is_none();
        let may_run = queries.is_some_and(|queries| !queries.is_from_resolver(&call));
        sys::answer_call(self.fd.as_fd(), call.id, may_run);
        is_refused.then_some(call.data.nr)
    }
}

/// Where the kernel or the runtime offers no listener, calls are refused all the same, but unseen.
pub fn install(table: &SeccompRules, address_queries: Option<AddressQueries>) -> Result<Option<Listener>> {
    let program = compile(table).context("compile the seccomp filter")?;
    let mut reporting = program.clone();
    for refusal in reporting.iter_mut().filter(|one| **one == instruction(BPF_RET, REFUSE)) {
        refusal.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    if address_queries.is_some() {
        reporting.splice(..0, intercept_address_queries());
    }
    match sys::install_with_listener(&reporting) {
        Ok(fd) => Ok(Some(Listener { fd, address_queries })),
        Err(_) => seccompiler::apply_filter(&program).map(|()| None).context("install the seccomp filter"),
    }
}

/// Notifies of a `sendto` whose message and address have the sizes of glibc's netlink query, and else falls through.
fn intercept_address_queries() -> BpfProgram {
    let argument = |index: u32| ARGUMENTS_OFFSET + 8 * index;
    let fields = [
        (ARCH_OFFSET, ARCH.1),
        (NUMBER_OFFSET, Sysno::sendto.id() as u32),
        (argument(2), QUERY_BYTES),
        (argument(5), size_of::<libc::sockaddr_nl>() as u32),
    ];
    let mut program = vec![instruction(BPF_RET, libc::SECCOMP_RET_USER_NOTIF)];
    for (offset, value) in fields.into_iter().rev() {
        let test = sock_filter { jf: program.len() as u8, ..instruction(BPF_JMP | BPF_JEQ, value) };
        program.splice(..0, [instruction(BPF_LD | BPF_W | BPF_ABS, offset), test]);
    }
    program
}

pub fn name_of(number: i32) -> String {
    Sysno::new(number as usize).map_or_else(|| number.to_string(), |call| call.name().to_owned())
}

fn number_of(name: &str) -> Option<usize> {
    name.parse::<Sysno>().ok().map(|call| call.id() as usize)
}

fn compile(table: &SeccompRules) -> std::result::Result<BpfProgram, BackendError> {
    // `None` leaves the call to seccompiler's program.
    let mut verdicts = vec![Some(ABSENT); Sysno::last().id() as usize + 1];
    for (names, verdict) in [(&table.allow, libc::SECCOMP_RET_ALLOW), (&table.deny, REFUSE)] {
        names.iter().filter_map(|name| number_of(name)).for_each(|number| verdicts[number] = Some(verdict));
    }
    let mut rules = BTreeMap::<i64, Vec<SeccompRule>>::new();
    for (name, tests) in &table.only {
        let Some(number) = number_of(name) else { continue };
        verdicts[number] = None;
        let conditions = tests.iter().map(condition).collect::<std::result::Result<_, _>>()?;
        rules.entry(number as i64).or_default().push(SeccompRule::new(conditions)?);
    }
    let checks =
        SeccompFilter::new(rules, SeccompAction::Errno(libc::EPERM as u32), SeccompAction::Allow, ARCH.0)?;
    Ok([ranges(&verdicts), checks.try_into()?].concat())
}

fn condition(test: &ArgumentTest) -> std::result::Result<SeccompCondition, BackendError> {
    let (argument, operator, value) = match *test {
        ArgumentTest::Is { argument, mask, value } => (argument, SeccompCmpOp::MaskedEq(mask.into()), value),
        ArgumentTest::IsNot { argument, value } => (argument, SeccompCmpOp::Ne, value),
    };
    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, operator, value.into())
}

/// Returns a verdict, or jumps past its own end: for a call with none, and for a foreign architecture.
fn ranges(verdicts: &[Option<u32>]) -> BpfProgram {
    let onward = instruction(BPF_JMP | BPF_JA, 0);
    let skip_if = |test, value| sock_filter { jt: 1, ..instruction(BPF_JMP | test, value) };
    let load = |offset| instruction(BPF_LD | BPF_W | BPF_ABS, offset);
    let mut program = vec![load(ARCH_OFFSET), skip_if(BPF_JEQ, ARCH.1), onward.clone(), load(NUMBER_OFFSET)];
    let mut end = 0;
    for run in verdicts.chunk_by(|a, b| a == b) {
        end += run.len() as u32;
        program.push(skip_if(BPF_JGT, end - 1));
        program.push(run[0].map_or(onward.clone(), |verdict| instruction(BPF_RET, verdict)));
    }
    // Newer calls, and every x32 call.
    program.push(instruction(BPF_RET, ABSENT));
    for (left, jump) in program.iter_mut().rev().enumerate().filter(|(_, one)| **one == onward) {
        jump.k = left as u32;
    }
    program
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
