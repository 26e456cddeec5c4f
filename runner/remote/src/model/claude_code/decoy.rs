//! A model server on loopback that gives Claude Code scripted tool calls, and keeps all that it is sent.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// The calls of each reply, as names and arguments. After the last, the model only says that it is done.
type Script = Vec<Vec<(String, Value)>>;

pub(super) struct Decoy {
    pub url: String,
    heard: Arc<Mutex<String>>,
    _server: JoinSet<()>,
}

impl Decoy {
    pub async fn start(script: Script) -> std::io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let (heard, mut server) = (Arc::<Mutex<String>>::default(), JoinSet::new());
        let (script, kept) = (Arc::new(script), Arc::clone(&heard));
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (script, kept) = (Arc::clone(&script), Arc::clone(&kept));
                let service =
                    hyper::service::service_fn(move |request| answer(request, script.clone(), kept.clone()));
                connections.spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        Ok(Self { url, heard, _server: server })
    }

    pub fn has_heard(&self, text: &str) -> bool {
        self.heard.lock().contains(text)
    }
}

async fn answer(
    request: Request<Incoming>,
    script: Arc<Script>,
    heard: Arc<Mutex<String>>,
) -> Result<Response<Full<Bytes>>, http::Error> {
    let is_for_a_reply = request.uri().path() == "/v1/messages";
    let body = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    heard.lock().push_str(&String::from_utf8_lossy(&body));
    if !is_for_a_reply {
        return Response::builder().status(404).body(Full::default());
    }
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let turn =
        body["messages"].as_array().into_iter().flatten().filter(|it| it["role"] == "assistant").count();
    let events = reply(turn, script.get(turn).map_or(&[], Vec::as_slice));
    let line =
        |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default());
    let stream: String = events.iter().map(line).collect();
    Response::builder().header("content-type", "text/event-stream").body(stream.into())
}

fn reply(turn: usize, calls: &[(String, Value)]) -> Vec<Value> {
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({
        "id": format!("msg_{turn}"), "type": "message", "role": "assistant", "model": "decoy", "content": [], "usage": usage,
    });
    let call = |(index, (name, input)): (usize, &(String, Value))| {
        let block =
            json!({ "type": "tool_use", "id": format!("toolu_{turn}_{index}"), "name": name, "input": {} });
        (block, json!({ "type": "input_json_delta", "partial_json": input.to_string() }))
    };
    let done = (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": "Done." }));
    let (blocks, stop) = match calls {
        [] => (vec![done], "end_turn"),
        _ => (calls.iter().enumerate().map(call).collect(), "tool_use"),
    };
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    for (index, (block, delta)) in blocks.into_iter().enumerate() {
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }));
    events.push(json!({ "type": "message_stop" }));
    events
}
