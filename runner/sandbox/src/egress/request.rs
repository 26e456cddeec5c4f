//! What a request may say. The one that goes upstream is built anew from the parts that were
//! checked, so the server cannot read it differently than the proxy did.

use http::header::{self, HeaderMap, HeaderValue};
use http::request::Parts;
use http::uri::{Authority, PathAndQuery};
use http::{Request, Uri};
use runner_policy::Method;
use runner_policy::network::Target;

use super::rejection::Rejection;

/// An allowlist, since a credential or a method override can hide in a header of any other name.
const FORWARDED_HEADERS: [&str; 16] = [
    "accept",
    "accept-charset",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "cargo-protocol",
    "content-encoding",
    "content-type",
    "git-protocol",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "pragma",
    "range",
    "user-agent",
];

/// These belong to one hop, would open a way round the proxy, or stand for the host's credential.
const DROPPED_FROM_ANSWERS: [&str; 10] = [
    "alt-svc",
    "authentication-info",
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-connection",
    "set-cookie",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Where a request goes, and whether over TLS.
#[derive(Debug, Clone, PartialEq)]
pub struct RequestOrigin {
    pub target: Target,
    pub tls: bool,
}

impl RequestOrigin {
    /// From the full URL that a client gives a proxy.
    pub fn of(uri: &Uri) -> Result<Self, String> {
        let (tls, authority) = match (uri.scheme_str(), uri.authority()) {
            (Some(scheme @ ("http" | "https")), Some(authority)) => (scheme == "https", authority),
            _ => return Err("this is the sandbox's proxy; ask it for a full http or https URL".to_owned()),
        };
        Ok(Self { target: Target::parse(without_user(authority), default_port(tls))?, tls })
    }

    /// As the `Host` header has it.
    pub fn authority(&self) -> String {
        match self.target.port == default_port(self.tls) {
            true => self.target.host.to_string(),
            false => self.target.to_string(),
        }
    }
}

fn default_port(tls: bool) -> u16 {
    if tls { 443 } else { 80 }
}

fn without_user(authority: &Authority) -> &str {
    authority.as_str().rsplit('@').next().unwrap_or_default()
}

/// The method as the policy knows it. Unlike a policy file, HTTP minds letter case.
pub fn method_of(head: &Parts) -> Option<Method> {
    // Some servers end a path at `;` or at an encoded `?`, and would route the rest as another POST.
    let is_git_fetch = head.uri.path().ends_with("/git-upload-pack")
        && !head.uri.path().replace("%20", " ").contains([';', '%', '\\'])
        && head.uri.query().is_none()
        && head.headers.get_all(header::CONTENT_TYPE).iter().eq(["application/x-git-upload-pack-request"]);
    match head.method.as_str().parse().ok()? {
        Method::Post if head.method == http::Method::POST && is_git_fetch => Some(Method::GitFetch),
        Method::GitFetch => None,
        method => Some(method).filter(|method| method.name() == head.method),
    }
}

/// Refuses what no rule can allow.
pub fn check(head: &Parts, origin: &RequestOrigin, method: Method, has_body: bool) -> Result<(), Rejection> {
    let in_uri = head.uri.authority().map(|authority| Some(without_user(authority)));
    let in_headers = head.headers.get_all(header::HOST).iter().map(|value| value.to_str().ok());
    let agrees =
        |named: &str| Target::parse(named, origin.target.port).is_ok_and(|named| named == origin.target);
    if !in_headers.chain(in_uri).all(|named| named.is_some_and(agrees)) {
        return Err(Rejection::Never("the request names another host than the one that it was sent to"));
    }
    if has_body && !method.sends_data() {
        return Err(Rejection::Never("a request that only reads may not carry a body"));
    }
    Ok(())
}

/// The path goes on byte for byte: npm's `%2f` must stay as it is.
pub fn for_upstream(head: &Parts, origin: &RequestOrigin) -> Result<Request<()>, http::Error> {
    let path = head.uri.path_and_query().map_or("/", PathAndQuery::as_str);
    let slash = if path.starts_with('/') { "" } else { "/" };
    let mut request = Request::builder()
        .method(&head.method)
        .uri(format!("{slash}{path}"))
        .header(header::HOST, origin.authority());
    for (name, value) in head.headers.iter().filter(|(name, _)| FORWARDED_HEADERS.contains(&name.as_str())) {
        request = request.header(name, value);
    }
    request.body(())
}

pub fn clean_answer(headers: &mut HeaderMap) {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    for name in DROPPED_FROM_ANSWERS {
        headers.remove(name);
    }
}

pub fn credential(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text.trim()).ok().filter(|value| !value.is_empty())?;
    value.set_sensitive(true);
    Some(value)
}
