//! Requests: headers, redirects, retries, rate limits and pages.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, header};
use http_body_util::{BodyExt, Limited};
use runner_record::log::Log;
use runner_record::{Failure, ReasonCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use url::Url;

use super::GitAuth;
use super::endpoint::GitHubEndpoint;
use super::response::GitHubResponse;
use crate::{Secret, transport};

const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_REDIRECTS: usize = 5;
const MAX_RETRIES: u32 = 4;
/// For one request, over all its tries.
const MAX_RATE_LIMIT_WAIT: Duration = Duration::from_secs(300);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// GitHub asks for this much between writes.
const WRITE_SPACING: Duration = Duration::from_secs(1);

/// One GitHub server, as one person or as nobody. Cheap to clone.
#[derive(Clone)]
pub struct GitHub {
    /// It holds no token, so it also serves downloads from other hosts.
    pub(super) client: reqwest::Client,
    pub(super) endpoint: Arc<GitHubEndpoint>,
    pub(super) token: Option<Secret>,
    next_write: Arc<Mutex<Instant>>,
    log: Log,
}

/// Whether a request may be sent again when it is unknown if it took effect.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RetryPolicy {
    Safe,
    Never,
}

impl GitHub {
    /// `host` is the one in the or the repository's URL. Nothing is sent yet.
    pub async fn connect(
        env: &BTreeMap<String, String>,
        host: Option<&str>,
        log: &Log,
    ) -> Result<Self, Failure> {
        let endpoint = GitHubEndpoint::find(env, host)?;
        let token = endpoint.token(env).await?;
        let broken = |error: &dyn std::error::Error| {
            Failure::service(
                ReasonCode::GithubClient,
                format!("could not make an HTTP client: {}", root_cause(error)),
            )
        };
        let http = transport::client(&endpoint.api).timeout(REQUEST_TIMEOUT);
        let client = http.build().map_err(|error| broken(&error))?;
        let next_write = Arc::new(Mutex::new(Instant::now()));
        Ok(Self { client, endpoint: Arc::new(endpoint), token, next_write, log: log.clone() })
    }

    /// The host of the server's pages and repositories, such as `github.com`.
    pub fn host(&self) -> &str {
        self.endpoint.host()
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub fn git_auth(&self) -> Option<GitAuth> {
        self.token.clone().map(|token| GitAuth::new(token, &self.endpoint.web))
    }

    pub(super) async fn get(&self, path: &str) -> Result<GitHubResponse, Failure> {
        self.follow(Method::GET, self.endpoint.url(path), None, RetryPolicy::Safe).await
    }

    pub(super) async fn write(
        &self,
        method: Method,
        path: &str,
        body: Value,
        repeat: RetryPolicy,
    ) -> Result<GitHubResponse, Failure> {
        let mut next_write = self.next_write.lock().await;
        sleep_until(*next_write).await;
        let response = self.follow(method, self.endpoint.url(path), Some(&body), repeat).await;
        *next_write = Instant::now() + WRITE_SPACING;
        response
    }

    /// Up to `max_pages` of a list, which is the reply itself or its `field`. A list that the server
    /// does not have is empty.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        field: Option<&str>,
        max_pages: usize,
    ) -> Result<Vec<T>, Failure> {
        let doing = format!("read {}", path.split('?').next().unwrap_or(path));
        let mut url =
            self.endpoint.url(&format!("{path}{}per_page=100", if path.contains('?') { '&' } else { '?' }));
        let mut items = Vec::new();
        for _ in 0..max_pages {
            let response = self.follow(Method::GET, url, None, RetryPolicy::Safe).await?;
            if response.status == 404 {
                break;
            }
            let page: Value = response.parse(&doing)?;
            let page = field.map_or(&page, |field| &page[field]).as_array().into_iter().flatten();
            for item in page {
                items.push(T::deserialize(item).map_err(|error| {
                    Failure::service(ReasonCode::GithubUnreadable, format!("could not {doing}: {error}"))
                })?);
            }
            let Some(next) = response.next_page().and_then(|next| self.endpoint.api.join(next).ok()) else {
                break;
            };
            // Behind a proxy, links can name a host that must not see the token.
            url = self.endpoint.api.origin().ascii_serialization() + &next[url::Position::BeforePath..];
        }
        Ok(items)
    }

    async fn follow(
        &self,
        method: Method,
        mut url: String,
        body: Option<&Value>,
        repeat: RetryPolicy,
    ) -> Result<GitHubResponse, Failure> {
        for hops in 0..=MAX_REDIRECTS {
            let response = self.persist(&method, &url, body, repeat).await?;
            let Some(location) = response.header("location").filter(|_| response.status.is_redirection())
            else {
                return Ok(GitHubResponse { moved: hops > 0, ..response });
            };
            match Url::parse(&url).and_then(|url| url.join(location)) {
                Ok(next) if next.origin() == self.endpoint.api.origin() => url = next.into(),
                _ => break,
            }
        }
        Err(Failure::service(
            ReasonCode::GithubRedirect,
            "GitHub's API redirects to another host, or in a circle",
        )
        .hint("set GITHUB_API_URL to the API's present address"))
    }

    /// Waits out rate limits and passing faults, for a bounded time.
    pub(super) async fn persist(
        &self,
        method: &Method,
        url: &str,
        body: Option<&Value>,
        repeat: RetryPolicy,
    ) -> Result<GitHubResponse, Failure> {
        let (mut retries, mut patience) = (0, MAX_RATE_LIMIT_WAIT);
        loop {
            let answer = self.send(method, url, body).await;
            let limited = answer.as_ref().ok().and_then(|response| response.rate_limit_wait(retries));
            let passing =
                answer.as_ref().map_or(true, |response| matches!(response.status.as_u16(), 500 | 502..=504));
            match limited {
                Some(wait) if wait > patience || retries == MAX_RETRIES => {
                    return Err(self.rate_limited(wait));
                }
                Some(wait) => {
                    self.log.notice(format!("GitHub's rate limit was hit; waiting {} s", wait.as_secs()));
                    patience -= wait;
                    sleep(wait).await;
                }
                None if passing && repeat == RetryPolicy::Safe && retries < MAX_RETRIES => {
                    sleep(Duration::from_millis(250 << retries)).await;
                }
                None => return answer,
            }
            retries += 1;
        }
    }

    async fn send(
        &self,
        method: &Method,
        url: &str,
        body: Option<&Value>,
    ) -> Result<GitHubResponse, Failure> {
        let unreachable = |error: &dyn std::error::Error| {
            let message = format!("could not reach {}: {}", self.endpoint.api.authority(), root_cause(error));
            Failure::service(ReasonCode::GithubUnreachable, message)
                .hint("check the network, any proxy, and GITHUB_API_URL")
        };
        let mut request = self
            .client
            .request(method.clone(), url)
            .header(header::ACCEPT, "application/vnd.github+json")
            .header(header::USER_AGENT, concat!("runner/", env!("CARGO_PKG_VERSION")))
            .header("x-github-api-version", "2022-11-28");
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.expose()));
        }
        if let Some(body) = body {
            request = request.header(header::CONTENT_TYPE, "application/json").body(body.to_string());
        }
        let response = request.send().await.map_err(|error| unreachable(&error))?;
        let (head, body) = http::Response::from(response).into_parts();
        let stated =
            head.headers.get(header::CONTENT_LENGTH).and_then(|size| size.to_str().ok()?.parse().ok());
        if stated.is_some_and(|size: u64| size > MAX_REPLY_BYTES as u64) {
            let message =
                format!("a reply from {} passes the limit of 32 MiB", self.endpoint.api.authority());
            return Err(Failure::service(ReasonCode::GithubUnreachable, message).hint("check GITHUB_API_URL"));
        }
        let body =
            Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(|error| unreachable(&*error))?;
        let body = String::from_utf8_lossy(&body.to_bytes()).into_owned();
        // Servers quote bad tokens back.
        let body = if head.status.is_success() { body } else { self.scrub(&body) };
        Ok(GitHubResponse {
            status: head.status,
            headers: head.headers,
            body: body.into_bytes(),
            moved: false,
        })
    }

    /// The token may be quoted in an issue or a CI log, and must not go on from there to a model.
    pub(super) fn scrub(&self, text: &str) -> String {
        // A placeholder of a few letters would match ordinary words.
        let is_real = self.token.as_ref().is_some_and(|token| token.expose().len() >= 8);
        self.git_auth().filter(|_| is_real).map_or_else(|| text.to_owned(), |auth| auth.scrub(text))
    }

    fn rate_limited(&self, wait: Duration) -> Failure {
        let later = format!("try again in {} min", wait.as_secs().div_ceil(60).max(1));
        Failure::service(ReasonCode::GithubRateLimited, "GitHub's rate limit is spent").hint(
            match self.token {
                Some(_) => later,
                None => format!("set GH_TOKEN, which raises the limit, or {later}"),
            },
        )
    }
}

/// The innermost cause, which is the one that says what happened.
fn root_cause(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(source) => root_cause(source),
        None => error.to_string(),
    }
}
