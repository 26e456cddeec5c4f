//! npm's settings, which pnpm, Yarn, Bun and Corepack are given too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use runner_policy::ini::Ini;
use serde_json::json;
use url::Url;

use super::{Mirrors, Operator, basic, read};

type NpmSettings = BTreeMap<String, String>;

pub(crate) fn mirrors(operator: Operator) -> Mirrors {
    let settings = settings(operator);
    let mut mirrors = Mirrors::default();
    mirrors.ca_files.extend(settings.get("cafile").cloned());
    let (mut npmrc, mut yarn_scopes, mut plain_hosts) = (String::new(), BTreeMap::new(), BTreeSet::new());
    for (key, address) in settings.iter().filter(|(key, _)| *key == "registry" || key.ends_with(":registry"))
    {
        let Some(url) = mirrors.add(address, |url| authorization(&settings, url)) else { continue };
        npmrc += &format!("{key}={url}\n");
        let server = url.as_str().trim_end_matches('/');
        plain_hosts.extend(url.host_str().filter(|_| url.scheme() == "http").map(str::to_owned));
        if let Some(scope) = key.strip_suffix(":registry") {
            yarn_scopes.insert(scope.trim_start_matches('@'), json!({ "npmRegistryServer": server }));
        } else {
            mirrors.set(&["npm_config_registry"], url.as_str());
            mirrors.set(&["YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY"], server);
            // Yarn 1 has a variable for this too, at which Yarn 2 stops.
            mirrors.files.insert(".yarnrc", format!("registry {}\n", json!(server)));
        }
    }
    if !npmrc.is_empty() {
        mirrors.files.insert(".npmrc", npmrc);
        let yarnrc =
            format!("npmScopes: {}\nunsafeHttpWhitelist: {}\n", json!(yarn_scopes), json!(plain_hosts));
        mirrors.files.insert(".yarnrc.yml", yarnrc);
    }
    mirrors
}

fn settings(operator: Operator) -> NpmSettings {
    let from_env: NpmSettings = (operator.0.iter())
        .filter_map(|(name, value)| {
            let key = name.strip_prefix("npm_config_").or(name.strip_prefix("NPM_CONFIG_"))?;
            Some((if key.starts_with("//") { key.to_owned() } else { key.to_lowercase() }, value.clone()))
        })
        .filter(|(_, value)| !value.is_empty())
        .collect();
    let named = |key| from_env.get(key).map(PathBuf::from);
    let system =
        ["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"].map(|path| Some(PathBuf::from(path)));
    let own = [named("globalconfig"), named("userconfig").or_else(|| operator.in_home(".npmrc"))];
    let mut settings = NpmSettings::new();
    for text in system.into_iter().chain(own).filter_map(read) {
        for (key, value) in Ini::npm(&text).section("") {
            settings.insert(key.to_owned(), operator.expand(value.trim_matches('"')));
        }
    }
    // Under `npm run` or `npx`, these variables hold the current project's own settings.
    if operator.variable("npm_execpath").is_none() {
        settings.extend(from_env);
    }
    settings
}

/// The credential for the longest leading part of the registry's address.
fn authorization(settings: &NpmSettings, url: &Url) -> Option<String> {
    let address = format!("//{}{}/", url.authority(), url.path().trim_end_matches('/'));
    let ends = address.rmatch_indices('/').map(|(at, _)| at).filter(|at| *at > 1);
    ends.flat_map(|end| [&address[..=end], &address[..end]]).find_map(|prefix| {
        let get = |key| settings.get(&format!("{prefix}:{key}")).filter(|value| !value.is_empty());
        let login = || {
            let password = String::from_utf8(BASE64_STANDARD.decode(get("_password")?).ok()?).ok()?;
            Some(basic(get("username")?, &password))
        };
        let token = get("_authToken").map(|token| format!("Bearer {token}"));
        token.or(get("_auth").map(|encoded| format!("Basic {encoded}"))).or_else(login)
    })
}
