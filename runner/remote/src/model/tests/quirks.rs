//! Servers that stray from the contract, and corners of single vendors.

use fake::{raw, say};
use runner_record::ReasonCode;
use serde_json::Value;

use super::wire::{PROVIDERS, RequestParams};
use super::*;

fn whole(message: Value) -> fake::Reply {
    raw(200, &json!({ "choices": [{ "message": message, "finish_reason": "stop" }] }).to_string())
}

fn stream(deltas: &[Value]) -> fake::Reply {
    let events =
        deltas.iter().map(|delta| format!("data:{}\n\n", json!({ "choices": [{ "delta": delta }] })));
    raw(200, &(events.collect::<String>() + "data: [DONE]"))
}

#[tokio::test]
async fn calls_with_no_id_or_one_id_get_their_own() {
    let call = |id: Value| json!({ "id": id, "function": { "name": "shell_run", "arguments": { "command": "ls" } } });
    let sloppy = whole(json!({ "tool_calls": [call(Value::Null), call("a".into()), call("a".into())] }));
    let legacy = whole(json!({ "function_call": { "name": "shell_run", "arguments": "{}" } }));
    let mut chat = TestChat::new(Wire::Compatible, vec![sloppy, legacy, whole(json!({})), say("Done.")]);
    let reply = chat.step().await;
    assert_eq!(calls(&reply), [("shell_run", r#"{"command":"ls"}"#); 3]);
    assert_eq!(reply.calls.iter().map(|call| &call.id).collect::<std::collections::BTreeSet<_>>().len(), 3);
    assert_eq!(calls(&chat.step().await), [("shell_run", "{}")]);
    chat.step().await;
    chat.step().await;
    assert!(reply.usage.input > 0 && reply.usage.output > 0);
    assert_eq!(chat.notices().iter().filter(|notice| notice.contains("estimated")).count(), 1);
}

#[tokio::test]
async fn streamed_calls_may_share_an_index_or_have_none() {
    for index in [json!(0), Value::Null] {
        let part = |id: &str, name: &str, arguments: &str| json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] });
        let deltas = [part("a", "one", "{"), part("", "", "}"), part("b", "two", "{"), part("b", "two", "}")];
        let mut chat = TestChat::new(Wire::Compatible, vec![stream(&deltas)]);
        assert_eq!(calls(&chat.step().await), [("one", "{}"), ("two", "{}")]);
    }
}

#[tokio::test]
async fn openrouters_reasoning_goes_back_in_one_piece() {
    let detail = |text, signature| json!({ "reasoning_details": [{ "type": "reasoning.text", "index": 0, "text": text, "signature": signature }] });
    let first = stream(&[detail("a", ""), detail("b", ""), detail("", "sig"), json!({ "content": "Hi." })]);
    let mut chat = TestChat::new(Wire::Compatible, vec![first, say("Done.")]);
    chat.step().await;
    chat.step().await;
    let echoed = &chat.server.requests()[1].body["messages"][2];
    assert_eq!(echoed["reasoning_details"], detail("ab", "sig")["reasoning_details"]);
}

#[tokio::test]
async fn a_server_that_knows_less_gets_less() {
    let table = [
        (Wire::Compatible, "unknown field stream_options", "stream_options"),
        (
            Wire::Compatible,
            "maximum context length is 4096 (900 in the messages, 32000 in the completion)",
            "max_tokens",
        ),
        (Wire::Anthropic, "cache_control: Extra inputs are not permitted", "cache_control"),
        (Wire::OpenAi, "Encrypted content is not supported with this model.", "include"),
    ];
    for (wire, complaint, feature) in table {
        let refusal = raw(400, &json!({ "error": { "message": complaint } }).to_string());
        let mut chat = TestChat::new(wire, vec![refusal.clone(), say("Fine."), refusal]);
        chat.step().await;
        chat.error().await;
        let sent: Vec<_> = chat.server.requests().iter().map(|it| it.body.get(feature).is_some()).collect();
        assert_eq!(sent, [true, false, false]);
    }
}

#[tokio::test]
async fn a_turn_that_ends_in_thought_is_not_sent_back() {
    let table = [
        (
            Wire::Anthropic,
            json!({ "content": [{ "type": "thinking", "thinking": "x" }], "stop_reason": "max_tokens" }),
        ),
        (
            Wire::OpenAi,
            json!({ "output": [{ "type": "reasoning", "encrypted_content": "x" }], "status": "incomplete" }),
        ),
        (Wire::Gemini, json!({ "candidates": [{ "finishReason": "MAX_TOKENS" }] })),
    ];
    for (wire, body) in table {
        let mut chat = TestChat::new(wire, vec![raw(200, &body.to_string()), say("Done.")]);
        assert_eq!(chat.step().await.finish_reason, FinishReason::CutOff);
        chat.step().await;
        assert_eq!(chat.server.requests()[1].step(), 0);
    }
}

#[tokio::test]
async fn final_errors_inside_a_200_are_not_retried() {
    let failed = json!({ "status": "failed", "error": { "code": "context_length_exceeded", "message": "" } });
    let event = format!("data: {}\n\n", json!({ "type": "response.failed", "response": failed }));
    let chat = TestChat::new(Wire::OpenAi, vec![raw(200, &event)]);
    assert!(matches!(chat.error().await, ModelError::Overflow(_)));

    let chat =
        TestChat::new(Wire::Compatible, vec![raw(200, r#"{"error":{"code":402,"message":"no credit"}}"#)]);
    assert_eq!(chat.failure().await.code, ReasonCode::ModelQuota);
    let chat = TestChat::new(Wire::Compatible, vec![raw(200, "<html>Sign in</html>")]);
    assert_eq!(chat.failure().await.code, ReasonCode::ModelUnreadable);
    let mut chat =
        TestChat::new(Wire::Gemini, vec![raw(200, r#"data: {"promptFeedback":{"blockReason":"OTHER"}}"#)]);
    assert_eq!(chat.step().await.finish_reason, FinishReason::Refused);
}

#[tokio::test]
async fn a_server_that_drops_old_messages_is_noticed() {
    let mut chat =
        TestChat::new(Wire::Compatible, vec![say(&"word ".repeat(20_000)), say("Eh?").tokens(4096, 2)]);
    chat.step().await;
    assert!(chat.notices().is_empty());
    chat.step().await;
    assert!(chat.notices()[0].contains("OLLAMA_CONTEXT_LENGTH"));
}

#[tokio::test]
async fn input_includes_cached_tokens_even_if_the_server_leaves_them_out() {
    let usage = json!({ "prompt_tokens": 5, "prompt_tokens_details": { "cached_tokens": 90 } });
    let body = json!({ "choices": [{ "message": { "content": "Hi." } }], "usage": usage });
    let usage = TestChat::new(Wire::Compatible, vec![raw(200, &body.to_string())]).step().await.usage;
    assert_eq!((usage.input, usage.cache_read), (95, 90));
}

#[test]
fn gemini_aliases_go_to_the_beta_api() {
    let path = |model, version: Option<&str>| {
        let env = version.map(|it| ("GOOGLE_GENAI_API_VERSION".into(), it.into())).into_iter().collect();
        let gemini = PROVIDERS.iter().find(|provider| provider.name == "gemini").unwrap();
        let (settings, conversation) = (&ModelSettings::default(), &conversation(Role::Fix));
        (gemini.wire)(&env)
            .request(&RequestParams {
                model,
                key: None,
                settings,
                conversation,
                refused: &Default::default(),
            })
            .path
    };
    assert!(path("models/gemini-4-neon", None).starts_with("/v1/models/gemini-4-neon:"));
    assert!(path("gemini-flash-latest", None).starts_with("/v1beta/"));
    assert!(path("gemini-flash-latest", Some("v1alpha")).starts_with("/v1alpha/"));
    assert!(path("gemini-4-neon", Some("beta")).starts_with("/v1beta/"));
}

#[tokio::test]
async fn a_refusal_keeps_its_details_streamed_or_not() {
    let details = json!({ "type": "refusal", "category": "cyber", "explanation": "It asks for malware." });
    let end = json!({ "stop_reason": "refusal", "stop_details": details });
    let events = [
        json!({ "type": "message_start", "message": { "content": [] } }),
        json!({ "type": "message_delta", "delta": end }),
    ];
    let whole = json!({ "content": [], "stop_reason": "refusal", "stop_details": details });
    for body in [events.map(|event| format!("data: {event}\n\n")).concat(), whole.to_string()] {
        let reply = TestChat::new(Wire::Anthropic, vec![raw(200, &body)]).step().await;
        assert_eq!(
            (reply.finish_reason, reply.text.as_data()),
            (FinishReason::Refused, "(cyber: It asks for malware.)")
        );
    }
}

/// JSON made of the vendors' own words, in any arrangement.
fn nonsense(random: &mut fastrand::Rng, depth: u32) -> Value {
    const WORDS: &str = "type index delta message content content_block choices tool_calls function arguments id \
        name usage output item response candidates parts functionCall text input message_start message_delta \
        content_block_start content_block_delta tool_use function_call response.output_item.done \
        response.completed reasoning_details finishReason CONTINUATION continuationToken partial_json";
    let words: Vec<_> = WORDS.split_whitespace().collect();
    let word = |random: &mut fastrand::Rng| random.choice(&words).unwrap().to_string();
    match random.u32(..if depth == 0 { 3 } else { 7 }) {
        0 => random.choice([json!(0), json!(u64::MAX), json!(-1), Value::Null]).unwrap(),
        1 | 2 => word(random).into(),
        3 => (0..random.u32(..3)).map(|_| nonsense(random, depth - 1)).collect(),
        _ => (0..random.u32(..14)).map(|_| (word(random), nonsense(random, depth - 1))).collect(),
    }
}

#[test]
fn no_shape_of_answer_makes_a_client_panic() {
    let mut random = fastrand::Rng::with_seed(6);
    let mut replies = 0;
    for _ in 0..400 {
        let events: Vec<_> = (0..4).map(|_| nonsense(&mut random, 4)).collect();
        for provider in PROVIDERS {
            let wire = (provider.wire)(&BTreeMap::new());
            let mut body = events[0].clone();
            events[1..].iter().for_each(|event| _ = wire.fold(&mut body, event.clone()));
            let mut conversation = conversation(Role::Fix);
            let Ok(reply) = wire.read(body, &conversation) else { continue };
            conversation.push(Turn::Model(reply));
            let settings = &ModelSettings::default();
            wire.request(&RequestParams {
                model: "m",
                key: None,
                settings,
                conversation: &conversation,
                refused: &Default::default(),
            });
            replies += 1;
        }
    }
    assert!(replies > 20, "only {replies} answers got as far as a reply");
}
