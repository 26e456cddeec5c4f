//! One model at one server: the only place that sends a request, and the only one that retries.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use runner_record::event::Usage;
use runner_record::log::Log;
use runner_record::{Failure, ReasonCode, Untrusted};
use serde_json::Value;

use super::api_error::{ApiError, ApiErrorKind};
use super::endpoint::ModelEndpoint;
use super::key::SHORTEST_REAL_KEY;
use super::wire::{OptionalFeature, RequestParams, WireFormat};
use super::{Completion, Conversation, FinishReason, Model, ModelError, ModelSettings, bill, body, headers};
use crate::Secret;

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A server that has never answered is more likely mistyped or off than briefly away.
const RETRIES_UNTIL_REACHED: u32 = 2;
const BYTES_PER_TOKEN: usize = 4;

pub(super) struct ModelClient {
    name: String,
    endpoint: ModelEndpoint,
    wire: Box<dyn WireFormat>,
    settings: ModelSettings,
    reached: AtomicBool,
    refused: Mutex<BTreeSet<OptionalFeature>>,
    warned_of_usage: AtomicBool,
}

#[async_trait]
impl Model for ModelClient {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_local(&self) -> bool {
        self.endpoint.is_loopback()
    }

    async fn reply(&self, conversation: &Conversation, log: &Log) -> Result<Completion, ModelError> {
        let mut waits = RetryBudget { retries: 0, left: Duration::from_secs(self.settings.max_wait_seconds) };
        let (mut begun, mut is_renewed) = (0, false);
        loop {
            let key = self.endpoint.server.key.current().await.map_err(ModelError::Failed)?;
            let refused = self.refused().clone();
            let mut error = match self.attempt(conversation, key.as_ref(), &refused, &mut begun).await {
                Ok(reply) => {
                    let reply = Completion { broken_attempts: begun.saturating_sub(1), ..reply };
                    return Ok(self.with_usage(reply, conversation, log));
                }
                Err(error) => error,
            };
            error.message = self.scrub(&error.message);
            // A token may have expired, but not twice in a row.
            is_renewed = error.kind == ApiErrorKind::Key
                && !is_renewed
                && self.endpoint.server.key.expire(key.as_ref()).await;
            if is_renewed {
                continue;
            }
            let features_refused = self.features_refused(&error);
            error.message = self.without_headers(&error.message);
            if error.kind == ApiErrorKind::BadSample {
                log.notice(format!(
                    "{} could not read its model's reply: {}",
                    self.name,
                    error.brief().one_line(200).as_data()
                ));
                return Ok(garbled(conversation));
            }
            if !features_refused.is_subset(&refused) {
                self.refused().extend(features_refused);
                let complaint = error.brief();
                log.notice(format!(
                    "{} gets plainer requests from now on: {}",
                    self.name,
                    complaint.as_data()
                ));
                continue;
            }
            let allowed = if self.reached.load(Relaxed) { u32::MAX } else { RETRIES_UNTIL_REACHED };
            let Some(wait) = waits.next(&error, allowed.min(self.settings.retries)) else {
                return Err(self.give_up(&error, waits.retries));
            };
            let (why, seconds) = (error.brief().one_line(200), wait.as_secs_f64());
            log.notice(format!("{}: {}; trying again in {seconds:.0} s", self.name, why.as_data()));
            tokio::time::sleep(wait).await;
        }
    }
}

impl ModelClient {
    pub fn new(endpoint: ModelEndpoint, wire: Box<dyn WireFormat>, settings: ModelSettings) -> Self {
        let name = format!("{}/{}", endpoint.server.name, endpoint.model);
        let (reached, refused, warned_of_usage) = Default::default();
        Self { name, endpoint, wire, settings, reached, refused, warned_of_usage }
    }

    /// `begun` counts the attempts that the server took on.
    async fn attempt(
        &self,
        conversation: &Conversation,
        key: Option<&Secret>,
        refused: &BTreeSet<OptionalFeature>,
        begun: &mut u32,
    ) -> Result<Completion, ApiError> {
        let (key, added) = (key.map(Secret::expose), &self.endpoint.server.headers);
        let request = self.wire.request(&RequestParams {
            model: &self.endpoint.model,
            key: key.filter(|_| !headers::place_the_key(added)),
            settings: &self.settings,
            conversation,
            refused,
        });
        let sent = headers::for_request(&request.headers, added, key)
            .ok_or_else(|| ApiError::new(ApiErrorKind::Key, "the key cannot be sent in a header"))?;
        let post = self.endpoint.post(&request.path).headers(sent);
        let response = post.body(request.body.to_string()).send().await.map_err(body::broken)?;
        self.reached.store(true, Relaxed);
        *begun += u32::from(response.status().is_success());
        let headers = response.headers().clone();
        let body = body::read(response, &*self.wire).await?;
        let billed_dollars = bill::dollars(&headers, &body);
        let mut reply = Completion { billed_dollars, ..self.wire.read(body, conversation)? };
        // Only now, since a stream may have split the key between events.
        let calls =
            reply.calls.iter_mut().flat_map(|call| [&mut call.id, &mut call.name, &mut call.arguments]);
        for text in calls.chain([&mut reply.text, &mut reply.stop]) {
            *text = Untrusted::new(self.scrub(text.as_data()));
        }
        self.scrub_all(&mut reply.echo);
        Ok(reply)
    }

    fn refused(&self) -> MutexGuard<'_, BTreeSet<OptionalFeature>> {
        self.refused.lock()
    }

    /// The optional features that the server's complaint names.
    fn features_refused(&self, error: &ApiError) -> BTreeSet<OptionalFeature> {
        let complaint = error.message.to_lowercase();
        let is_refusal =
            matches!(error.kind, ApiErrorKind::Rejected | ApiErrorKind::Overflow | ApiErrorKind::NotFound);
        let named =
            self.wire.optional_features().iter().filter(|(words, _)| is_refusal && complaint.contains(words));
        named.map(|&(_, feature)| feature).collect()
    }

    fn scrub(&self, text: &str) -> String {
        self.endpoint.server.key.scrub(text)
    }

    /// For errors only: an added header may be a gateway's key, but may as well be a word that a patch holds.
    fn without_headers(&self, message: &str) -> String {
        let words = headers::texts(&self.endpoint.server.headers).flat_map(|(_, value)| value.split(' '));
        let secrets = words.filter(|word| word.len() >= SHORTEST_REAL_KEY).filter_map(Secret::new);
        secrets.fold(message.to_owned(), |message, secret| secret.scrub(&message))
    }

    fn scrub_all(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.scrub(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub_all(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.scrub_all(field));
                *fields = std::mem::take(fields)
                    .into_iter()
                    .map(|(key, field)| (self.scrub(&key), field))
                    .collect();
            }
            _ => {}
        }
    }

    /// Budgets must bound a server that counts no tokens, too.
    fn with_usage(&self, mut reply: Completion, conversation: &Conversation, log: &Log) -> Completion {
        // Some gateways leave cached tokens out of the input.
        let cached = reply.usage.cache_read.saturating_add(reply.usage.cache_write);
        if cached > reply.usage.input {
            reply.usage.input = reply.usage.input.saturating_add(cached);
        }
        let estimate = (conversation.size() / BYTES_PER_TOKEN) as u64;
        let doubt = if reply.usage.total() == 0 {
            reply.usage.input = estimate;
            reply.usage.output = reply.size().div_ceil(BYTES_PER_TOKEN) as u64;
            "reports no token counts, so they are estimated from the size of the text"
        } else if (2000..estimate / 2).contains(&reply.usage.input) {
            "counts far fewer tokens than were sent, so its server may be dropping old messages; \
             raise its context (Ollama: OLLAMA_CONTEXT_LENGTH) or lower `context_tokens`"
        } else {
            return reply;
        };
        if !self.warned_of_usage.swap(true, Relaxed) {
            log.notice(format!("{} {doubt}", self.name));
        }
        reply
    }

    fn give_up(&self, error: &ApiError, retries: u32) -> ModelError {
        let (keys, base) = (&self.endpoint.server.key_setting, &self.endpoint.server.base_setting);
        let later = "try again later with --resume, or configure a fallback model";
        let (code, hint) = match error.kind {
            ApiErrorKind::Overflow => return ModelError::Overflow(error.brief()),
            ApiErrorKind::Key => {
                (ReasonCode::ModelKeyRefused, format!("check {keys}, and that the key may use this model"))
            }
            ApiErrorKind::Quota => (
                ReasonCode::ModelQuota,
                "add credit or raise the account's limit, or use another --model".into(),
            ),
            ApiErrorKind::NotFound => {
                (ReasonCode::ModelNotFound, format!("check the model's name, and {base}"))
            }
            ApiErrorKind::Rejected | ApiErrorKind::BadSample => {
                (ReasonCode::ModelRejected, "check that the model takes tools, and the settings named".into())
            }
            ApiErrorKind::History => (ReasonCode::ModelHistoryRefused, later.into()),
            ApiErrorKind::RateLimit => (ReasonCode::ModelRateLimited, later.into()),
            ApiErrorKind::Unavailable => (ReasonCode::ModelUnavailable, later.into()),
            ApiErrorKind::Unreachable => {
                (ReasonCode::ModelUnreachable, format!("check the network, the server, and {base}"))
            }
            ApiErrorKind::Unreadable => {
                (ReasonCode::ModelUnreadable, format!("check that {base} points at the API itself"))
            }
        };
        let mut message = format!("{} at {}: {}", self.name, self.endpoint.origin(), error.brief().as_data());
        if retries > 0 {
            message += &format!(" (tried {} times)", retries + 1);
        }
        if let Some(wait) = error.wait.filter(|_| error.is_retryable) {
            message += &format!("; the server asks for a wait of {} s", wait.as_secs());
        }
        ModelError::Failed(Failure::service(code, message).hint(hint))
    }
}

/// Stands for a reply that the server threw away. It was generated, so its input is charged for.
fn garbled(conversation: &Conversation) -> Completion {
    let usage = Usage { input: (conversation.size() / BYTES_PER_TOKEN) as u64, ..Usage::default() };
    // A recording keeps only this word, so it is one that `FinishReason::of` reads back.
    let stop = Untrusted::new("malformed_function_call");
    Completion { finish_reason: FinishReason::Garbled, stop, usage, ..Completion::default() }
}

/// What one call has used of its retries and its time to wait.
struct RetryBudget {
    retries: u32,
    left: Duration,
}

impl RetryBudget {
    fn next(&mut self, error: &ApiError, allowed: u32) -> Option<Duration> {
        if !error.is_retryable || self.retries >= allowed {
            return None;
        }
        let backoff = Duration::from_secs(1 << self.retries.min(16)).min(LONGEST_BACKOFF);
        let wait = error.wait.unwrap_or_else(|| backoff.mul_f64(0.5 + fastrand::f64() / 2.0));
        self.left = self.left.checked_sub(wait)?;
        self.retries += 1;
        Some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_waits(error: &ApiError, allowed: u32, seconds: u64) -> Vec<f64> {
        let mut waits = RetryBudget { retries: 0, left: Duration::from_secs(seconds) };
        std::iter::from_fn(|| waits.next(error, allowed)).map(|wait| wait.as_secs_f64()).collect()
    }

    #[test]
    fn waits_double_up_to_a_ceiling() {
        let waits = all_waits(&ApiError::new(ApiErrorKind::Unavailable, ""), 7, 300);
        assert_eq!(waits.len(), 7);
        for (wait, most) in waits.iter().zip([1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0]) {
            assert!((most / 2.0..=most).contains(wait), "{waits:?}");
        }
    }

    #[test]
    fn the_servers_wait_is_obeyed_or_not_begun() {
        let asking = |seconds| ApiError {
            wait: Some(Duration::from_secs(seconds)),
            ..ApiError::new(ApiErrorKind::RateLimit, "")
        };
        assert_eq!(all_waits(&asking(120), 6, 300), [120.0, 120.0]);
        assert!(all_waits(&asking(3600), 6, 300).is_empty());
    }
}
