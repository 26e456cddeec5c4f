//! Whether the head's tests are worse than the base's.

use std::collections::BTreeMap;

use runner_record::Untrusted;

use super::reading::{Status, Tally};
use super::{NO_TESTS, TestResults, unnamed};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Comparison {
    /// Failures that the base does not have. One that belongs to no test is described in words.
    pub new_failures: Vec<Untrusted>,
    pub preexisting: Vec<Untrusted>,
    pub vanished: Vec<Untrusted>,
    pub newly_skipped: Vec<Untrusted>,
    /// Both fail, and their failures cannot be told apart.
    pub indistinguishable: bool,
}

impl Comparison {
    /// The head is known to be no worse than the base.
    pub fn clean(&self) -> bool {
        self.new_failures.is_empty()
            && self.vanished.is_empty()
            && self.newly_skipped.is_empty()
            && !self.indistinguishable
    }
}

pub fn compare(base: &TestResults, head: &TestResults) -> Comparison {
    let mut comparison = Comparison::default();
    sort_failures(base, head, &mut comparison);
    // After a crash or a compile error, the missing tests are no news.
    let explained = head.trouble.is_some() && !comparison.clean();
    if !explained && !head.clipped && !base.clipped {
        find_losses(base, head, &mut comparison);
    }
    if head.ran_tests() == Some(false) && comparison.clean() {
        if comparison.preexisting.is_empty() {
            comparison.new_failures.push(Untrusted::new(NO_TESTS));
        } else {
            comparison.indistinguishable = true;
        }
    }
    comparison
}

fn sort_failures(base: &TestResults, head: &TestResults, comparison: &mut Comparison) {
    let before = by_name(base, |name| name, true);
    let base_hides_failures =
        base.unnamed.failed > 0 || base.exit_code != 0 && (base.tally.is_none() || base.clipped);
    for (name, now) in by_name(head, |name| name, true) {
        let old = now.failed.min(before.get(name).map_or(0, |then| then.failed));
        let repeat = |count| (0..count).map(|_| Untrusted::new(name));
        comparison.preexisting.extend(repeat(old));
        if now.failed > old && base_hides_failures && !before.contains_key(name) {
            comparison.indistinguishable = true;
        } else {
            comparison.new_failures.extend(repeat(now.failed - old));
        }
    }
    if head.unnamed.failed > 0 {
        if failed(head) > failed(base) && base.trouble.is_none() {
            comparison.new_failures.push(unnamed(head.unnamed.failed));
        } else {
            comparison.indistinguishable = true;
        }
    }
    if let Some(trouble) = head.trouble() {
        if base.trouble.is_some() {
            comparison.indistinguishable = true;
        } else {
            comparison.new_failures.push(trouble);
        }
    } else if head.clipped && head.exit_code != 0 && comparison.new_failures.is_empty() {
        comparison.indistinguishable = true;
    }
    if comparison.clean() {
        comparison.new_failures.extend(worse_in_sum(base, head).map(Untrusted::new));
    }
}

/// A name can be misread, and a test that already fails can fail in more ways, so the totals have a say too.
fn worse_in_sum(base: &TestResults, head: &TestResults) -> Option<String> {
    if let Some(part) = head.failed_parts.first_new_since(&base.failed_parts) {
        Some(format!("{part} of the test command"))
    } else if failed(head) > failed(base) {
        Some(format!("the runner's count of failures, which rose from {} to {}", failed(base), failed(head)))
    } else {
        (base.exit_code == 0 && head.exit_code != 0)
            .then(|| format!("the test command, which now exits with {}", head.exit_code))
    }
}

fn failed(results: &TestResults) -> u32 {
    results.tally.map_or(0, |tally| tally.failed)
}

/// Tests that the base ran, and that the head lacks or skips.
fn find_losses(base: &TestResults, head: &TestResults, comparison: &mut Comparison) {
    let after = by_name(head, family, false);
    // jest names no test of a file that is wholly skipped.
    let names_all =
        head.unnamed.passed == 0 && head.unnamed.failed == 0 && head.unnamed.skipped <= base.unnamed.skipped;
    for (name, then) in by_name(base, family, false) {
        let now = after.get(name).copied().unwrap_or_default();
        let ran = |tally: Tally| tally.total() - tally.skipped;
        if now.skipped > then.skipped && ran(now) < ran(then) {
            comparison.newly_skipped.push(Untrusted::new(name));
        } else if now.total() < then.total() && names_all {
            comparison.vanished.push(Untrusted::new(name));
        }
    }
    if base.unnamed.total() > 0 || head.unnamed.total() > 0 {
        let (then, now) = (base.tally.unwrap_or_default(), head.tally.unwrap_or_default());
        if now.total() < then.total() && comparison.vanished.is_empty() {
            comparison.vanished.push(unnamed(then.total() - now.total()));
        }
        if now.skipped > then.skipped && comparison.newly_skipped.is_empty() && base.ran_tests() == Some(true)
        {
            comparison.newly_skipped.push(unnamed(now.skipped - then.skipped));
        }
    }
}

/// A test's name less its parameters, which may be random or hold the date, and less the file that ava puts
/// in front once there are two.
fn family(name: &str) -> &str {
    let name = name.rsplit(" › ").next().unwrap_or(name);
    name.split_once('[')
        .filter(|(test, _)| name.ends_with(']') && !test.is_empty())
        .map_or(name, |(test, _)| test)
}

/// Names may repeat, so each has a tally.
fn by_name(results: &TestResults, key: fn(&str) -> &str, with_broken: bool) -> BTreeMap<&str, Tally> {
    let mut tallies = BTreeMap::<_, Tally>::new();
    for case in results.cases.iter().filter(|case| with_broken || case.status != Status::Broken) {
        let tally = tallies.entry(key(&case.name)).or_default();
        *tally = *tally + Tally::of([case.status]);
    }
    tallies
}
