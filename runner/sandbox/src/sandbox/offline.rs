//! A check that has no network. It is not told of the proxy, so its requests fail with no refusal to explain them.

use runner_record::Failure;

use super::Sandbox;
use crate::Command;

/// The kernel's counts of a packet with no route, a connection that failed, and a datagram that nobody took,
/// as a name look-up is here.
const FAILURES: [&str; 5] = ["OutNoRoutes", "AttemptFails", "NoPorts", "Ip6OutNoRoutes", "Udp6NoPorts"];

impl Sandbox {
    /// Gives later commands the proxy's variables, so that what they ask for is refused by name.
    pub fn show_proxy(&mut self) {
        let shell = &mut self.context.shell;
        for (name, value) in std::mem::take(&mut shell.withheld) {
            shell.env.entry(name).or_insert(value);
        }
    }

    /// Whether commands that were not told of the proxy may have tried to reach the network.
    pub async fn may_have_missed_the_proxy(&mut self) -> Result<bool, Failure> {
        if self.context.shell.withheld.is_empty() {
            return Ok(false);
        }
        let read = Command::shell("cd /proc/net; cat snmp; cat snmp6 2>&-").keep_output(64 << 10);
        let output = self.run_unlogged(&read).await?.output;
        let counts: Vec<_> = counters(output.as_data()).filter(|(name, _)| FAILURES.contains(name)).collect();
        Ok(counts.is_empty() || counts.iter().any(|(_, count)| *count != "0"))
    }
}

/// `snmp` has a line of names above each line of counts, and `snmp6` has a name and a count on each line.
fn counters(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let above_and_below = text.lines().zip(text.lines().skip(1));
    let tables = above_and_below.flat_map(|(names, counts)| {
        let columns = names.split(' ').zip(counts.split(' '));
        let is_one_table = columns.clone().next().is_some_and(|(upper, lower)| upper == lower);
        columns.filter(move |_| is_one_table)
    });
    tables.chain(
        text.lines().filter_map(|line| line.split_once('\t')).map(|(name, count)| (name.trim(), count)),
    )
}
