//! What one package manager's settings mean for a sandbox and for the proxy.

use std::collections::BTreeMap;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use url::Url;

use super::location::Location;
use super::operator::basic;

/// One package manager's mirrors. It has no `Debug`, because it holds credentials.
#[derive(Default)]
pub struct Mirrors {
    /// For the sandbox.
    pub env: BTreeMap<String, String>,
    /// For the sandbox, by their paths under its home.
    pub files: BTreeMap<&'static str, String>,
    /// For the sandbox: programs of the host, by their paths under its home.
    pub programs: BTreeMap<&'static str, PathBuf>,
    /// For the proxy.
    pub(super) indexes: Vec<Index>,
    /// For the proxy.
    pub ca_files: Vec<String>,
    /// Bash for the probe's sandbox, which prints the URLs that downloads will have.
    pub download_query: Option<String>,
}

/// An index that the operator has named.
pub(super) struct Index {
    pub(super) location: Location,
    /// The whole `Authorization` header.
    pub(super) authorization: Option<String>,
}

impl Mirrors {
    /// Whether the operator's settings name an index.
    pub fn is_configured(&self) -> bool {
        !self.indexes.is_empty()
    }

    /// Allows a mirror's index, and gives its address without credentials. `None` for anything but HTTP.
    pub fn add(&mut self, address: &str, authorization: impl FnOnce(&Url) -> Option<String>) -> Option<Url> {
        let mut url =
            Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let in_address = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
            basic(&decoded(url.username()), &decoded(url.password().unwrap_or_default()))
        });
        url.set_username("").and(url.set_password(None)).ok()?;
        url.set_query(None);
        let authorization = in_address.or_else(|| authorization(&url));
        self.indexes.extend(Location::of(&url).map(|location| Index { location, authorization }));
        Some(url)
    }

    pub fn set(&mut self, names: &[&str], value: &str) {
        if !value.is_empty() {
            self.env.extend(names.iter().map(|name| ((*name).to_owned(), value.to_owned())));
        }
    }
}
