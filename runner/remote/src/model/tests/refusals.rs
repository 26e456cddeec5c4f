//! What vendors are reported to refuse, beyond what their schemas say.

use std::collections::BTreeSet;

use fake::{raw, say, shell};
use serde_json::Value;

use super::wire::{OptionalFeature, PROVIDERS, RequestParams};
use super::*;

fn refusal(status: u16, message: &str) -> fake::Reply {
    raw(status, &json!({ "error": { "message": message } }).to_string())
}

/// The request that follows `answer`.
async fn request_after(wire: Wire, answer: Value) -> Value {
    let mut chat = TestChat::new(wire, vec![raw(200, &answer.to_string()), say("Done.")]);
    chat.step().await;
    chat.step().await;
    chat.server.requests()[1].body.clone()
}

#[tokio::test]
async fn blank_text_goes_back_only_where_it_parts_two_thoughts() {
    let thought = json!({ "type": "thinking", "thinking": "", "signature": "s" });
    let sealed = json!({ "type": "redacted_thinking", "data": "d" });
    let call = json!({ "type": "tool_use", "id": "a", "name": "shell_run", "input": {} });
    let text = |text| json!({ "type": "text", "text": text });
    let content =
        json!([text(""), thought, text(""), sealed, text("\n"), thought, text(""), call, sealed, text("")]);
    let body =
        request_after(Wire::Anthropic, json!({ "content": content, "stop_reason": "max_tokens" })).await;
    assert_eq!(
        body["messages"][1]["content"],
        json!([thought, text(" "), sealed, text("\n"), thought, call])
    );
}

#[tokio::test]
async fn items_whose_reasoning_cannot_go_back_lose_their_ids() {
    let output = json!([
        { "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": null },
        { "type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": "commentary",
          "content": [{ "type": "output_text", "text": "Looking." }] },
        { "type": "function_call", "id": "fc_1", "call_id": "a", "name": "shell_run", "arguments": "{}" },
    ]);
    let body = request_after(Wire::OpenAi, json!({ "output": output, "status": "completed" })).await;
    let message =
        json!({ "type": "message", "role": "assistant", "phase": "commentary", "content": "Looking." });
    let call = json!({ "type": "function_call", "call_id": "a", "name": "shell_run", "arguments": "{}" });
    assert_eq!((&body["input"][1], &body["input"][2]), (&message, &call));
}

#[tokio::test]
async fn only_what_a_server_refuses_is_given_up() {
    let script = vec![
        refusal(400, "Unsupported parameter: 'max_tokens'"),
        refusal(400, "Your organization must be verified to stream this model."),
        say("Fine."),
    ];
    let mut chat = TestChat::new(Wire::Compatible, script);
    chat.step().await;
    let sent = chat.server.requests();
    assert!(sent[1].body.get("max_tokens").is_none() && sent[1].body["stream_options"].is_object());
    assert!(!sent[2].streamed && sent[2].body.get("stream_options").is_none());

    let mut chat =
        TestChat::new(Wire::OpenAi, vec![refusal(400, "must be verified to stream"), say("Fine.")]);
    chat.step().await;
    let sent = chat.server.requests();
    assert!(!sent[1].streamed && sent[1].body["include"].is_array());
}

#[tokio::test]
async fn an_older_gateway_still_caches_the_conversation() {
    for complaint in ["anthropic-version is not valid", "cache_control: Extra inputs are not permitted"] {
        let mut chat =
            TestChat::new(Wire::Anthropic, vec![refusal(400, complaint), shell("ls"), shell("pwd")]);
        chat.step().await;
        assert!(chat.step().await.usage.cache_read > 0, "{complaint}");
    }
}

#[tokio::test]
async fn the_cache_is_found_again_after_many_parallel_calls() {
    let many = (0..12).fold(say(""), |reply, _| reply.and(shell("ls")));
    let mut chat = TestChat::new(Wire::Anthropic, vec![many, shell("ls"), say("Done.")]);
    for _ in 0..3 {
        chat.step().await;
    }
    let is_marked = |it: &fake::Request| it.body["messages"][0]["content"][0]["cache_control"].is_object();
    assert_eq!(chat.server.requests().iter().map(is_marked).collect::<Vec<_>>(), [false, true, false]);
}

#[tokio::test]
async fn gemini_turns_to_the_beta_api_for_what_v1_lacks() {
    for (status, complaint) in [
        (400, r#"Unknown name "parametersJsonSchema": Cannot find field."#),
        (404, "models/m is not found for API version v1, or is not supported"),
    ] {
        TestChat::new(Wire::Gemini, vec![refusal(status, complaint), say("Fine.")]).step().await;
    }
    let path = |base: &str, refused: &BTreeSet<OptionalFeature>| {
        let env = BTreeMap::from([("GOOGLE_GEMINI_BASE_URL".into(), base.into())]);
        let gemini = PROVIDERS.iter().find(|provider| provider.name == "gemini").unwrap();
        let (settings, conversation) = (&ModelSettings::default(), &conversation(Role::Fix));
        (gemini.wire)(&env)
            .request(&RequestParams { model: "m", key: None, settings, conversation, refused })
            .path
    };
    assert!(path("http://localhost", &[OptionalFeature::ApiVersion].into()).starts_with("/v1beta/"));
    assert!(path("http://localhost/v1beta/", &BTreeSet::new()).starts_with("/v1beta/"));
}
