//! The part of a host that a package registry takes up.

use super::{HostPattern, Target, UrlPath};

/// Whether the segments after an area's prefix name something of the registry's.
pub type Shape = fn(&[&str]) -> bool;

#[derive(Debug, Clone)]
pub struct Area {
    pub host: HostPattern,
    pub prefix: UrlPath,
    pub shape: Shape,
}

impl Area {
    /// All that lies under `prefix`.
    pub fn under(host: HostPattern, prefix: UrlPath) -> Self {
        Self { host, prefix, shape: |_| true }
    }

    pub fn holds(&self, target: &Target, path: &UrlPath) -> bool {
        self.host.matches(target) && path.under(&self.prefix).is_some_and(|rest| (self.shape)(&rest))
    }
}
