//! Making `localhost` resolve under `AI_ADDRCONFIG` in a container.
//!
//! With that flag, glibc asks the kernel for the machine's addresses, and resolves no name in a family that has only
//! 127.0.0.1 or ::1. A native guest adds addresses, but in a container that would take a capability. When its query
//! fails, glibc assumes that it has both families. So the seccomp filter hands such queries to the guest, which fails
//! the resolver's and lets all others run. The policy allows them all, so a command gains nothing by fooling it.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::protocol::SeccompRules;

/// glibc's query is a netlink header and a padded `rtgenmsg`.
pub const QUERY_BYTES: u32 = 20;
const MAX_SOCKETS: usize = 256;

/// Tells the resolver's query from that of `getifaddrs`, which is the same but follows a query for links.
pub struct AddressQueries {
    /// The inodes of the sockets that lately asked for links.
    listed_links: VecDeque<u64>,
}

impl AddressQueries {
    /// `None` where the policy restricts `sendto`, or before Linux 5.5, which cannot let an intercepted call run.
    pub fn new(table: &SeccompRules) -> Option<Self> {
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").ok()?;
        let mut numbers = release.split('.').map_while(|number| number.parse::<u32>().ok());
        let is_allowed = table.allow.iter().any(|name| name == "sendto");
        (is_allowed && (numbers.next()?, numbers.next()?) >= (5, 5))
            .then(|| Self { listed_links: VecDeque::new() })
    }

    /// Whether an intercepted `sendto` is the resolver's query. A caller that cannot be inspected counts as another.
    pub fn is_from_resolver(&mut self, call: &libc::seccomp_notif) -> bool {
        let Some((kind, socket)) = inspect(call) else { return false };
        if kind == libc::RTM_GETLINK {
            self.listed_links.push_front(socket);
            self.listed_links.truncate(MAX_SOCKETS);
        }
        kind == libc::RTM_GETADDR && !self.listed_links.contains(&socket)
    }
}

/// The type of the netlink message, and the inode of its socket.
fn inspect(call: &libc::seccomp_notif) -> Option<(u16, u64)> {
    let (pid, [socket, message, ..]) = (call.pid, call.data.args);
    let mut header = [0; 6];
    File::open(format!("/proc/{pid}/mem")).ok()?.read_exact_at(&mut header, message).ok()?;
    let [length @ .., low, high] = header;
    let inode = fs::metadata(format!("/proc/{pid}/fd/{}", socket as i32)).ok()?.ino();
    (u32::from_ne_bytes(length) == QUERY_BYTES).then_some((u16::from_ne_bytes([low, high]), inode))
}
