//! `[endpoints.NAME]`: servers that the operator names, each with its own format, address, headers and key.
//!
//! A key may have been pasted anywhere in such a table, so no error here repeats a value.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderMap;
use runner_policy::input::nearest;
use runner_record::{Failure, ReasonCode};
use serde::Deserialize;
use toml::Value;
use url::Url;

use super::client::ModelClient;
use super::endpoint::{ModelEndpoint, Server, http_url};
use super::key::{Key, KeyCommand, checked};
use super::wire::{PROVIDERS, Provider};
use super::{Model, ModelSettings, headers};
use crate::Secret;

/// Prefixes of `--model` that are no wire format.
const RESERVED: [&str; 2] = ["replay", super::claude_code::PROVIDER];

#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Endpoints(BTreeMap<Name, Endpoint>);

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct Name(String);

#[derive(Deserialize)]
#[serde(try_from = "Table")]
struct Endpoint(Table);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, as in [endpoints.NAME]")]
struct Table {
    api: Api,
    base_url: BaseUrl,
    key_env: Option<Variable>,
    key_command: Option<Arguments>,
    #[serde(default)]
    headers: Headers,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Api(&'static Provider);

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct BaseUrl(Url);

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Variable(String);

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Arguments(Vec<String>);

#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
struct Headers(HeaderMap);

impl Endpoints {
    /// As [`super::connect`], where `spec` may also be `ENDPOINT/MODEL`. Runs no command.
    pub fn connect(
        &self,
        spec: Option<&str>,
        env: &BTreeMap<String, String>,
        settings: &ModelSettings,
    ) -> Result<Arc<dyn Model>, Failure> {
        let whole = spec.unwrap_or_default();
        let (name, model) = whole.split_once('/').unwrap_or((whole, ""));
        let Some((Name(name), Endpoint(table))) =
            self.0.iter().find(|(it, _)| it.0.eq_ignore_ascii_case(name))
        else {
            return super::connect(spec, env, settings).map_err(|failure| self.with_names(failure, name));
        };
        if model.is_empty() {
            return Err(Failure::input(ReasonCode::NoModel, format!("`{whole}` names no model"))
                .hint(format!("write {name}/MODEL, with the name that the server knows")));
        }
        let (Api(provider), BaseUrl(base)) = (&table.api, &table.base_url);
        let key_setting = if table.key_command.is_some() { "key_command" } else { "key_env" };
        let server = Server {
            name: name.clone(),
            base: base.clone(),
            key: table.key(name, env)?,
            headers: table.headers.0.clone(),
            base_setting: format!("endpoints.{name}.base_url"),
            key_setting: format!("endpoints.{name}.{key_setting}"),
        };
        // The vendor's own variables are for the vendor's server, so the format sees none of them.
        let wire = (provider.wire)(&[(provider.base_variable.to_owned(), base.to_string())].into());
        let endpoint = ModelEndpoint::at(server, provider, model, settings)?;
        Ok(Arc::new(ModelClient::new(endpoint, wire, settings.clone())))
    }

    fn with_names(&self, failure: Failure, asked: &str) -> Failure {
        let names: Vec<_> = self.0.keys().map(|name| name.0.as_str()).collect();
        if failure.code != ReasonCode::UnknownProvider || names.is_empty() {
            return failure;
        }
        let hint = match (nearest(asked, names.iter().copied()), &failure.hint) {
            (None, Some(hint)) => {
                format!("{}, or one of your endpoints: {}", hint.as_data(), names.join(", "))
            }
            (guess, _) => format!("did you mean your endpoint `{}`?", guess.unwrap_or(names[0])),
        };
        failure.hint(hint)
    }
}

impl Table {
    fn key(&self, name: &str, env: &BTreeMap<String, String>) -> Result<Key, Failure> {
        match (&self.key_env, &self.key_command) {
            (Some(Variable(variable)), _) => {
                // Many a key is a valid name too.
                let is_usual = !variable.contains(|it: char| it.is_ascii_lowercase());
                let shown = if is_usual { variable.as_str() } else { "the variable that its key_env names" };
                let key = Secret::from_env(env, &[variable]).ok_or_else(|| {
                    Failure::input(ReasonCode::NoKey, format!("there is no key for the endpoint {name}"))
                        .hint(format!("set {shown}"))
                })?;
                Ok(Key::Fixed(Some(checked(key, shown)?)))
            }
            (None, Some(Arguments(words))) => Ok(Key::Command(KeyCommand::new(name, words.clone(), env))),
            (None, None) => Ok(Key::Fixed(None)),
        }
    }
}

impl TryFrom<Table> for Endpoint {
    type Error = &'static str;

    fn try_from(table: Table) -> Result<Self, Self::Error> {
        match (&table.key_env, &table.key_command) {
            (Some(_), Some(_)) => Err("an endpoint takes key_env or key_command, not both"),
            (None, None) if headers::place_the_key(&table.headers.0) => {
                Err("a header holds {key}, so the endpoint needs key_env or key_command")
            }
            _ => Ok(Self(table)),
        }
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let mut taken = PROVIDERS.iter().map(|provider| provider.name).chain(RESERVED);
        if taken.any(|taken| taken.eq_ignore_ascii_case(&name)) {
            Err(format!("`{name}` is a built-in provider, so give the endpoint another name"))
        } else if name.is_empty() || !name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it)) {
            Err("an endpoint's name is made of letters, digits, - and _".into())
        } else {
            Ok(Self(name))
        }
    }
}

impl TryFrom<String> for Api {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let names: Vec<_> = PROVIDERS.iter().map(|provider| provider.name).collect();
        let provider = PROVIDERS.iter().find(|provider| provider.name.eq_ignore_ascii_case(name.trim()));
        provider.map(|provider| Self(provider)).ok_or_else(|| format!("api is one of {}", names.join(", ")))
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        http_url(text.trim())
            .map(Self)
            .ok_or("base_url is an http or https URL, such as http://localhost:8080/v1")
    }
}

impl TryFrom<String> for Variable {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let name = text.trim();
        let is_name = name.starts_with(|it: char| !it.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        is_name
            .then(|| Self(name.into()))
            .ok_or("key_env is the name of a variable, with no $, and never the key")
    }
}

impl TryFrom<Value> for Arguments {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let words: Option<Vec<String>> = match value {
            Value::String(line) if !line.trim().is_empty() => Some(vec!["/bin/sh".into(), "-c".into(), line]),
            list => list.try_into().ok(),
        };
        match words.filter(|words| !words.is_empty()) {
            Some(words) if words.concat().contains('\u{A0}') => Err("the command has a no-break space"),
            Some(words) => Ok(Self(words)),
            None => Err("key_command is a command line, or a list of a program and its arguments"),
        }
    }
}

impl TryFrom<Value> for Headers {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let pairs: BTreeMap<String, String> =
            value.try_into().map_err(|_| r#"headers is a table of texts, as in { x-team = "tools" }"#)?;
        let pairs = pairs.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        headers::of(pairs)
            .map(Self)
            .ok_or("a header's name or value holds a character that HTTP does not allow")
    }
}
