//! Go's settings: its module proxies, and what is checked against the checksum database.

use runner_sandbox::HOME;

use super::{Mirrors, Operator, read};

pub(crate) fn mirrors(operator: Operator) -> Mirrors {
    let file = read(operator.path("GOENV").or_else(|| operator.in_config("go/env"))).unwrap_or_default();
    let setting = |name: &str| {
        let stored = || file.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        operator.variable(name).or_else(stored).unwrap_or_default()
    };
    let mut mirrors = Mirrors::default();
    // An image's own is read-only.
    mirrors.set(&["GOPATH"], &format!("{HOME}/go"));
    let proxies = setting("GOPROXY").split([',', '|']).filter_map(|address| {
        let mut url = mirrors.add(address, |url| operator.netrc(url))?;
        // Go takes no request for a loopback name to a proxy, but ours knows this name for the host's.
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            let authorization = mirrors.indexes.pop()?.authorization;
            url.set_host(Some("host.localhost")).ok()?;
            mirrors.add(url.as_str(), |_| authorization);
        }
        Some(String::from(url))
    });
    let proxies = proxies.collect::<Vec<_>>().join(",");
    mirrors.set(&["GOPROXY"], &proxies);
    mirrors.set(&["GOSUMDB"], setting("GOSUMDB"));
    // GOPRIVATE itself would also send Go past the proxy, to hosts that set-up cannot reach.
    let unchecked = [setting("GONOSUMDB"), setting("GOPRIVATE")].into_iter().find(|list| !list.is_empty());
    mirrors.set(&["GONOSUMDB"], unchecked.unwrap_or_default());
    mirrors
}
