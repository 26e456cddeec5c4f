//! Where a model is served and with which key, as `PROVIDER/NAME` and the environment say.

use std::collections::BTreeMap;
use std::time::Duration;

use http::HeaderMap;
use runner_policy::input::nearest;
use runner_record::{Failure, ReasonCode};
use url::Url;

use super::key::{Key, checked};
use super::wire::{PROVIDERS, Provider};
use super::{ModelSettings, headers};
use crate::{Secret, transport};

/// A server, and all that it alone is sent.
pub(super) struct Server {
    /// What stands before the slash in the model's name.
    pub name: String,
    pub base: Url,
    pub key: Key,
    pub headers: HeaderMap,
    /// What a person would change to mend the address, and the key.
    pub base_setting: String,
    pub key_setting: String,
}

pub(super) struct ModelEndpoint {
    pub server: Server,
    pub model: String,
    http: reqwest::Client,
}

impl ModelEndpoint {
    /// Gives the provider too, for its wire format.
    pub fn new(
        spec: &str,
        env: &BTreeMap<String, String>,
        settings: &ModelSettings,
    ) -> Result<(Self, &'static Provider), Failure> {
        let (provider, model) = split(spec)?;
        let base = base_url(provider, env)?;
        let server = Server {
            name: provider.name.into(),
            key: Key::Fixed(key(provider, &base, env)?),
            base,
            headers: headers::from_env(provider, env)?,
            base_setting: provider.base_variable.into(),
            key_setting: provider.key_variables.join(" or "),
        };
        Ok((Self::at(server, provider, model, settings)?, provider))
    }

    pub fn at(
        server: Server,
        provider: &Provider,
        model: &str,
        settings: &ModelSettings,
    ) -> Result<Self, Failure> {
        let base = &server.base;
        let silence = settings.silence_seconds.unwrap_or(provider.silence_seconds).min(u32::MAX.into());
        let mut http = transport::client(base).read_timeout(Duration::from_secs(silence));
        if transport::is_loopback(base) && base.scheme() == "http" {
            // A local server then works on a machine with no certificates.
            http = http.tls_certs_only([]);
        }
        let http = http.build().map_err(|error| {
            Failure::service(ReasonCode::NoTls, format!("could not set up HTTPS: {error}"))
                .hint("install the system's CA certificates, or set SSL_CERT_FILE")
        })?;
        Ok(Self { server, model: model.to_owned(), http })
    }

    pub fn post(&self, path_and_query: &str) -> reqwest::RequestBuilder {
        self.http.post(self.url(path_and_query))
    }

    fn url(&self, path_and_query: &str) -> Url {
        let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
        // People give the base with the version, or even the whole path, that we are about to add.
        let base = self.server.base.path().trim_end_matches('/');
        let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
        let repeated = ends.filter(|&end| base.ends_with(&path[..end])).max().unwrap_or(0);
        let mut url = self.server.base.clone();
        url.set_path(&format!("{base}{}", &path[repeated..]));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(url::form_urlencoded::parse(query.as_bytes()));
        }
        url
    }

    pub fn is_loopback(&self) -> bool {
        transport::is_loopback(&self.server.base)
    }

    /// The part of the URL that is safe to show.
    pub fn origin(&self) -> String {
        self.server.base.origin().ascii_serialization()
    }
}

fn split(spec: &str) -> Result<(&'static Provider, &str), Failure> {
    let (name, model) = spec.trim().split_once('/').unwrap_or((spec.trim(), ""));
    let names: Vec<_> =
        PROVIDERS.iter().map(|provider| provider.name).chain([super::claude_code::PROVIDER]).collect();
    let Some(provider) = PROVIDERS.iter().find(|provider| provider.name.eq_ignore_ascii_case(name)) else {
        let guess = nearest(name, names.iter().copied())
            .map(|name| format!("did you mean `{name}`? "))
            .unwrap_or_default();
        return Err(Failure::input(
            ReasonCode::UnknownProvider,
            format!("the model `{spec}` names no known provider"),
        )
        .hint(format!("{guess}write PROVIDER/NAME, where PROVIDER is one of {}", names.join(", "))));
    };
    match (model, &provider.vendor) {
        ("", Some(vendor)) => Ok((provider, vendor.default_model)),
        ("", None) => Err(Failure::input(ReasonCode::NoModel, format!("`{spec}` names no model"))
            .hint(format!("write {name}/NAME, with the name that the server knows"))),
        _ => Ok((provider, model)),
    }
}

fn base_url(provider: &Provider, env: &BTreeMap<String, String>) -> Result<Url, Failure> {
    let variable = provider.base_variable;
    let given = env.get(variable).map(|url| url.trim()).filter(|url| !url.is_empty());
    let bad = |code, problem| {
        Failure::input(code, format!("{variable} {problem}"))
            .hint(format!("give the server's base URL, as in {variable}=http://localhost:8080/v1"))
    };
    let text = given.or(provider.vendor.as_ref().map(|vendor| vendor.base_url));
    http_url(text.ok_or_else(|| bad(ReasonCode::NoBaseUrl, "is not set"))?)
        .ok_or_else(|| bad(ReasonCode::BadBaseUrl, "is not an http or https URL"))
}

pub(super) fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn key(provider: &Provider, base: &Url, env: &BTreeMap<String, String>) -> Result<Option<Secret>, Failure> {
    let own = provider.host_keys.iter().find(|(host, _)| base.host_str() == Some(host)).map(|(_, key)| *key);
    let variables: Vec<_> = own.into_iter().chain(provider.key_variables.iter().copied()).collect();
    let names = variables.join(" or ");
    match Secret::from_env(env, &variables) {
        None if provider.vendor.is_some() => Err(Failure::input(
            ReasonCode::NoKey,
            format!("there is no key for the {} provider", provider.name),
        )
        .hint(format!("set {names}"))),
        key => key.map(|key| checked(key, &names)).transpose(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(spec: &str, env: &[(&str, &str)]) -> Result<ModelEndpoint, Failure> {
        let env = env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        ModelEndpoint::new(spec, &env, &ModelSettings::default()).map(|(endpoint, _)| endpoint)
    }

    #[test]
    fn a_base_url_works_as_people_give_it() {
        let table = [
            ("http://localhost/v1/", "/chat/completions", "http://localhost/v1/chat/completions"),
            (
                "http://localhost/v1/chat/completions",
                "/chat/completions",
                "http://localhost/v1/chat/completions",
            ),
            ("http://localhost", "/v1/messages", "http://localhost/v1/messages"),
            (" http://localhost/gate/v1\n", "/v1/messages", "http://localhost/gate/v1/messages"),
            ("http://localhost/x?v=1", "/v1/m:go?alt=sse", "http://localhost/x/v1/m:go?v=1&alt=sse"),
        ];
        for (base, path, whole) in table {
            assert_eq!(
                endpoint("compatible/m", &[("OPENAI_BASE_URL", base)]).unwrap().url(path).as_str(),
                whole
            );
        }
    }

    #[test]
    fn a_name_may_hold_slashes_and_a_key_may_end_in_a_newline() {
        let env = [("OPENAI_BASE_URL", "http://me:pw@localhost:1/v1"), ("OPENAI_API_KEY", "sk-1\n")];
        let endpoint = endpoint("compatible/org/model:7b", &env).unwrap();
        assert_eq!(endpoint.model, "org/model:7b");
        assert_eq!(endpoint.origin(), "http://localhost:1");
        assert!(matches!(endpoint.server.key, Key::Fixed(Some(key)) if key.expose() == "sk-1"));
    }

    #[test]
    fn bad_input_names_its_cure() {
        let table: [(&str, &[_], _, _); 7] = [
            ("antropic/m", &[], ReasonCode::UnknownProvider, "did you mean `anthropic`"),
            ("gpt-5.5", &[], ReasonCode::UnknownProvider, "PROVIDER/NAME"),
            ("gemini/m", &[("GEMINI_API_KEY", " ")], ReasonCode::NoKey, "GOOGLE_API_KEY or GEMINI_API_KEY"),
            ("openai/m", &[("OPENAI_API_KEY", "a\nb")], ReasonCode::BadKey, "one line"),
            ("compatible", &[], ReasonCode::NoModel, "compatible/NAME"),
            ("compatible/m", &[], ReasonCode::NoBaseUrl, "OPENAI_BASE_URL="),
            ("compatible/m", &[("OPENAI_BASE_URL", "localhost:8080")], ReasonCode::BadBaseUrl, "http://"),
        ];
        for (spec, env, code, hint) in table {
            let failure = endpoint(spec, env).err().unwrap();
            assert_eq!((failure.code, failure.blame.exit_code()), (code, 2));
            assert!(failure.hint.unwrap().as_data().contains(hint), "{spec}");
        }
    }
}
