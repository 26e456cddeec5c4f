//! A host and a path, as rules name them.

use runner_policy::network::{Area, HostPattern, Target, UrlPath};
use serde::{Deserialize, Serialize};
use url::Url;

/// A place that a package manager reads from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Location {
    pub host: HostPattern,
    pub path: UrlPath,
}

impl Location {
    pub fn of(url: &Url) -> Option<Self> {
        let target = Target { host: url.host_str()?.parse().ok()?, port: url.port_or_known_default()? };
        Some(Self { host: HostPattern::naming(&target), path: UrlPath::parse(url.path())? })
    }

    pub(super) fn is_in(&self, area: &Area) -> bool {
        self.host == area.host && self.path.under(&area.prefix).is_some_and(|rest| (area.shape)(&rest))
    }
}
