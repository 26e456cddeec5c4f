//! The HTTP side of the fake, and the checks that span requests.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Response, Uri};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::reply::Delivery;
use super::{Error, Item, KEY, Reply, Request, Respond, Wire, require};

pub(super) struct State {
    pub wire: Wire,
    script: Mutex<Box<dyn Respond>>,
    books: Mutex<Books>,
}

#[derive(Default)]
pub(super) struct Books {
    pub requests: Vec<Request>,
    pub violations: Vec<String>,
    pub busy: std::time::Duration,
    /// The turns that were sent, by the history that they answered.
    sent: HashMap<u64, Vec<Value>>,
    /// The histories that got a raw response.
    unchecked: HashSet<u64>,
    last_body: Bytes,
}

/// Serves until the sender is dropped.
pub(super) fn spawn(state: Arc<State>) -> (u16, oneshot::Sender<()>) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
    listener.set_nonblocking(true).expect("a socket can be non-blocking");
    let port = listener.local_addr().expect("it is bound").port();
    let (stop, stopped) = oneshot::channel();
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        let handle = move |uri, headers, body| state.clone().handle(uri, headers, body);
        let app =
            axum::Router::new().fallback(axum::routing::post(handle)).layer(DefaultBodyLimit::disable());
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).expect("a runtime is running");
            tokio::spawn(axum::serve(listener, app).into_future());
            let _ = stopped.await;
        });
        runtime.shutdown_background();
    });
    (port, stop)
}

impl State {
    pub fn new(wire: Wire, script: Box<dyn Respond>) -> Self {
        Self { wire, script: Mutex::new(script), books: Mutex::default() }
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock()
    }

    async fn handle(self: Arc<Self>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response<Body> {
        let key = headers.get(self.wire.format().names().key_header).and_then(|key| key.to_str().ok());
        if key.map(|key| key.trim_start_matches("Bearer ")) != Some(KEY) {
            return self.error(Error::BadKey);
        }
        let (state, started) = (self.clone(), std::time::Instant::now());
        // A script may block, or panic on a failed assertion.
        let outcome = tokio::task::spawn_blocking(move || {
            state.exchange(uri.path_and_query().map_or("", |path| path.as_str()), &headers, body)
        })
        .await;
        self.books().busy += started.elapsed();
        match outcome.unwrap_or_else(|panic| Err(panic.to_string())) {
            Ok((delay, response)) => {
                tokio::time::sleep(delay).await;
                response
            }
            Err(violation) => {
                let body = json!({ "error": { "type": "invalid_request_error", "message": violation } });
                self.books().violations.push(violation);
                respond(400, "application/json", body.to_string())
            }
        }
    }

    fn exchange(
        &self,
        path: &str,
        headers: &HeaderMap,
        bytes: Bytes,
    ) -> Result<(std::time::Duration, Response<Body>), String> {
        require(
            headers.get("content-type").is_some_and(|kind| kind == "application/json"),
            "not sent as JSON",
        )?;
        require(!String::from_utf8_lossy(&bytes).contains(KEY), "the key is in the conversation")?;
        let body = serde_json::from_slice(&bytes).map_err(|error| error.to_string())?;
        let mut request = self.wire.format().read(path, headers, body)?;
        request.check_pairing()?;
        let serial = self.books().admit(&mut request, bytes)?;
        let reply = self.script.lock().respond(&request);
        let reply = reply.ok_or_else(|| {
            format!("the script has no reply left for `{}`, after: {}", request.submit_tool(), request.news())
        })?;
        Ok((reply.delay, self.deliver(&reply, &request, serial)))
    }

    fn deliver(&self, reply: &Reply, request: &Request, serial: usize) -> Response<Body> {
        let format = self.wire.format();
        let answer = format.answer(reply, request, serial);
        let history = request.histories().pop().unwrap_or_default();
        let (mut whole, mut events) = (answer.whole.to_string(), answer.events);
        match &reply.delivery {
            Delivery::Error(error) => return self.error(*error),
            Delivery::Raw(status, body) => {
                self.books().unchecked.insert(history);
                return respond(*status, "text/plain", body.clone());
            }
            Delivery::Broken => {
                whole.truncate(whole.floor_char_boundary(whole.len() / 2));
                events.truncate(events.len() / 2);
            }
            Delivery::ErrorInside => {
                whole = format.error_event().to_string();
                events.splice(events.len() / 2.., [format.error_event()]);
            }
            Delivery::AsAsked | Delivery::Unstreamed => {
                self.books().sent.entry(history).or_default().push(answer.echo);
            }
        }
        if request.streamed && !matches!(reply.delivery, Delivery::Unstreamed) {
            respond(200, "text/event-stream", events.iter().map(event_text).collect())
        } else {
            respond(200, "application/json", whole)
        }
    }

    fn error(&self, error: Error) -> Response<Body> {
        let (status, body) = self.wire.format().error(error);
        let mut response = respond(status, "application/json", body.to_string());
        for (name, value) in self.wire.format().error_headers(error) {
            response.headers_mut().insert(*name, axum::http::HeaderValue::from_static(value));
        }
        let wait = if let Error::RetryAfter(seconds) = error { seconds } else { 0 };
        if self.wire != Wire::Gemini {
            response.headers_mut().insert("retry-after", wait.into());
        }
        response
    }
}

impl Books {
    fn admit(&mut self, request: &mut Request, bytes: Bytes) -> Result<usize, String> {
        for (item, history) in request.items.iter().zip(request.histories()) {
            let Item::Model { echo, .. } = item else { continue };
            match self.sent.get(&history) {
                _ if self.unchecked.contains(&history) => {}
                Some(sent) if sent.contains(echo) => {}
                Some(sent) => return Err(format!("a turn was altered: sent {}, got {echo}", json!(sent))),
                None => return Err(format!("the history before this turn was altered: {echo}")),
            }
        }
        request.repeated_bytes =
            bytes.iter().zip(&self.last_body).take_while(|(new, old)| new == old).count();
        self.last_body = bytes;
        self.requests.push(request.clone());
        Ok(self.requests.len())
    }
}

impl Reply {
    /// Input, the cached part of it, and output.
    pub(super) fn usage(&self, request: &Request) -> (u64, u64, u64) {
        let said = self.text.len() + self.calls.iter().map(|(_, arguments)| arguments.len()).sum::<usize>();
        let counted = || {
            (
                request.body.to_string().len() as u64 / 4,
                request.repeated_bytes as u64 / 4,
                said as u64 / 4 + 1,
            )
        };
        self.tokens.map_or_else(counted, |(input, output)| (input, 0, output))
    }
}

fn event_text(event: &Value) -> String {
    match (event.as_str(), event["type"].as_str()) {
        (Some(bare), _) => format!("data: {bare}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        _ => format!(": a comment\r\ndata: {event}\r\n\r\n"),
    }
}

fn respond(status: u16, content_type: &str, body: String) -> Response<Body> {
    let response = Response::builder().status(status).header("content-type", content_type);
    response.body(body.into()).expect("the status is valid")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{say, shell};
    use crate::schema::Spec;

    fn turn(signature: &str) -> Item {
        Item::Model { echo: json!({ "signature": signature }), call_ids: vec!["a".into()] }
    }

    fn result(call_id: &str) -> Item {
        Item::Result { call_id: call_id.into(), output: "ok".into() }
    }

    fn request(prompt: &str, later: &[Item]) -> Request {
        Request { items: [&[Item::User(prompt.into())], later].concat(), ..Request::default() }
    }

    #[test]
    fn each_call_needs_its_result_at_once() {
        let pairing = |later: &[Item]| request("go", later).check_pairing();
        assert_eq!(pairing(&[turn("s"), result("a")]), Ok(()));
        assert!(pairing(&[turn("s")]).is_err());
        assert!(pairing(&[turn("s"), result("b")]).is_err());
        assert!(pairing(&[turn("s"), Item::User("wait".into()), result("a")]).is_err());
        assert!(pairing(&[turn("s"), result("a"), result("a")]).is_err());
    }

    #[test]
    fn a_turn_must_come_back_unchanged_after_the_same_history() {
        let mut books = Books::default();
        books.sent.insert(request("go", &[]).histories()[1], vec![json!({ "signature": "s" })]);
        let mut admit =
            |prompt, signature| books.admit(&mut request(prompt, &[turn(signature)]), Bytes::new());
        assert!(admit("go", "s").is_ok());
        assert!(admit("go", "t").unwrap_err().contains("turn was altered"));
        assert!(admit("go!", "s").unwrap_err().contains("history"));
    }

    #[test]
    fn its_own_answers_fit_the_vendors_descriptions() {
        let table = [
            (Wire::Anthropic, Spec::Anthropic, "Message", "StreamEvent"),
            (Wire::OpenAi, Spec::OpenAi, "Response", "ResponseStreamEvent"),
            (
                Wire::Compatible,
                Spec::OpenAi,
                "CreateChatCompletionResponse",
                "CreateChatCompletionStreamResponse",
            ),
        ];
        for (wire, spec, whole, event) in table {
            let answer = wire.format().answer(&say("hi").and(shell("ls")), &request("go", &[]), 1);
            assert_eq!(spec.check(whole, &answer.whole), Ok(()));
            for sent in answer.events.iter().filter(|sent| sent.is_object() && sent["type"] != "ping") {
                assert_eq!(spec.check(event, sent), Ok(()), "{sent}");
            }
        }
    }
}
