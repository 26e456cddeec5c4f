//! Streams as the network delivers them: in any pieces, and cut anywhere.

use bytes::Bytes;
use futures_util::stream;
use serde_json::Value;

use super::wire::PROVIDERS;
use super::*;

/// For each provider, the events of a reply that says "é€" and calls a tool. The last one ends it.
fn events(provider: &str) -> Vec<Value> {
    let arguments = r#"{"command":"ls €"}"#;
    match provider {
        "anthropic" => vec![
            json!({ "type": "message_start", "message": { "content": [] } }),
            json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
            json!({ "type": "content_block_delta", "index": 0, "delta": { "text": "é€" } }),
            json!({ "type": "content_block_start", "index": 1, "content_block": { "type": "tool_use", "name": "run" } }),
            json!({ "type": "content_block_delta", "index": 1, "delta": { "partial_json": arguments } }),
            json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" } }),
        ],
        "openai" => vec![
            json!({ "type": "response.output_item.done", "item": { "type": "message", "content": [{ "text": "é€" }] } }),
            json!({ "type": "response.output_item.done", "item": { "type": "function_call", "name": "run", "arguments": arguments } }),
            json!({ "type": "response.completed", "response": { "status": "completed", "error": null } }),
        ],
        "gemini" => [
            (json!({ "text": "é" }), ""),
            (json!({ "text": "€" }), "FINISH_REASON_UNSPECIFIED"),
            (json!({ "functionCall": { "name": "run", "args": { "command": "ls €" } } }), "STOP"),
        ]
        .map(|(part, reason)| json!({ "candidates": [{ "content": { "parts": [part] }, "finishReason": reason }] }))
        .into(),
        _ => vec![
            json!({ "choices": [{ "delta": { "content": "é€" }, "finish_reason": "" }] }),
            json!({ "choices": [{ "delta": { "tool_calls": [{ "function": { "name": "run", "arguments": arguments } }] } }] }),
            json!({ "choices": [{ "delta": {}, "finish_reason": "tool_calls" }] }),
        ],
    }
}

async fn receive(wire: &dyn wire::WireFormat, bytes: &[u8], piece: usize) -> Option<Completion> {
    let chunks: Vec<_> = bytes.chunks(piece).map(|chunk| Ok(Bytes::copy_from_slice(chunk))).collect();
    let body = body::assemble(stream::iter(chunks), wire).await;
    let reply = body.and_then(|body| wire.read(body, &conversation(Role::Fix)));
    reply.inspect_err(|error| assert!(error.is_retryable, "{error:?}")).ok()
}

#[tokio::test]
async fn pieces_line_ends_and_a_byte_order_mark_change_nothing() {
    for provider in PROVIDERS {
        let wire = (provider.wire)(&BTreeMap::new());
        for (mark, end) in [("", "\n"), ("", "\r\n"), ("\u{FEFF}", "\r")] {
            let events = events(provider.name);
            let lines = events.iter().map(|event| format!("data: {event}{end}{end}: ping{end}"));
            let text = mark.to_owned() + &lines.collect::<String>();
            for piece in [1, 2, 3, 7, text.len()] {
                let reply = receive(&*wire, text.as_bytes(), piece).await.expect(provider.name);
                assert_eq!(
                    (reply.text.as_data(), calls(&reply)),
                    ("é€", vec![("run", r#"{"command":"ls €"}"#)])
                );
            }
        }
    }
}

#[tokio::test]
async fn a_stream_cut_at_any_byte_is_tried_again() {
    for provider in PROVIDERS {
        let wire = (provider.wire)(&BTreeMap::new());
        let text: String =
            events(provider.name).iter().map(|event| format!("data: {event}\r\n\r\n")).collect();
        for cut in 0..text.trim_end().len() {
            assert!(
                receive(&*wire, &text.as_bytes()[..cut], 4096).await.is_none(),
                "{} {cut}",
                provider.name
            );
        }
    }
}
