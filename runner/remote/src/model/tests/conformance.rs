//! What every provider must do. The fake fails a test that breaks its vendor's rules.

use runner_record::ReasonCode;
use std::time::{Duration, Instant};

use fake::{Error, KEY, call_verbatim, error, say, shell};
use futures_util::future::join_all;

use super::*;

async fn on_every_wire(test: impl AsyncFn(Wire)) {
    join_all(Wire::ALL.map(|wire| test(wire))).await;
}

#[tokio::test]
async fn words_and_parallel_calls_arrive_and_go_back_with_their_reasoning() {
    on_every_wire(async |wire| {
        for stream in [true, false] {
            let first = say("Looking… ünï€ode").and(shell("ls €")).and(shell("pwd"));
            let script = vec![first, shell("id"), say("Hmm."), say("Done.")];
            let mut chat = TestChat::with(wire, &ModelSettings { stream, ..Default::default() }, script);
            let reply = chat.step().await;
            assert_eq!(
                (reply.text.as_data(), reply.finish_reason),
                ("Looking… ünï€ode", FinishReason::Complete)
            );
            let expected = [("shell_run", r#"{"command":"ls €"}"#), ("shell_run", r#"{"command":"pwd"}"#)];
            assert_eq!(calls(&reply), expected, "{wire:?}");
            for _ in 0..3 {
                chat.step().await;
            }
            let requests = chat.server.requests();
            assert_eq!((requests[0].system.as_str(), requests[0].prompt()), ("Be careful.", "Fix it."));
            assert_eq!((requests[0].streamed, requests[3].step()), (stream, 3));
            assert_eq!(requests[1].news().replace("\n\n", "\n"), "result 0\nresult 1\nGo on.");
        }
    })
    .await;
}

#[tokio::test]
async fn a_server_may_answer_a_streaming_request_with_plain_json() {
    on_every_wire(async |wire| {
        let mut chat = TestChat::new(wire, vec![shell("ls").unstreamed(), say("Done.")]);
        assert_eq!(chat.step().await.calls.len(), 1);
        assert_eq!(chat.step().await.text.as_data(), "Done.");
    })
    .await;
}

#[tokio::test]
async fn tokens_and_cache_hits_are_counted_alike() {
    on_every_wire(async |wire| {
        let mut chat = TestChat::new(wire, vec![shell("ls").tokens(1001, 77), shell("pwd")]);
        let usage = chat.step().await.usage;
        assert_eq!((usage.input, usage.output, usage.cache_read), (1001, 77, 0), "{wire:?}");
        let usage = chat.step().await.usage;
        assert!(0 < usage.cache_read && usage.cache_read < usage.input, "{wire:?} {usage:?}");
    })
    .await;
}

#[tokio::test]
async fn each_ending_is_told_and_the_conversation_stays_valid() {
    on_every_wire(async |wire| {
        let mut table = vec![
            (
                call_verbatim("shell_run", r#"{"command":"rm"#).ending(fake::Ending::CutOff),
                FinishReason::CutOff,
            ),
            (say("No.").ending(fake::Ending::Refused), FinishReason::Refused),
        ];
        if matches!(wire, Wire::Anthropic | Wire::Gemini) {
            table.push((shell("ls").ending(fake::Ending::Garbled), FinishReason::Garbled));
            table.push((say("First,").ending(fake::Ending::Paused), FinishReason::Paused));
        }
        table.extend([(shell("ls"), FinishReason::Complete), (say("Done."), FinishReason::Complete)]);
        let mut chat = TestChat::new(wire, table.iter().map(|(reply, _)| reply.clone()).collect::<Vec<_>>());
        for (_, finish_reason) in table {
            let reply = chat.step().await;
            assert_eq!(reply.finish_reason, finish_reason, "{wire:?}");
            assert!(finish_reason != FinishReason::Garbled || reply.calls.is_empty());
        }
    })
    .await;
}

#[tokio::test]
async fn malformed_arguments_reach_the_caller_as_written() {
    for wire in [Wire::Compatible, Wire::Anthropic, Wire::OpenAi] {
        let written = [r#"{"command":"#, "null", "[]"];
        let reply = written.iter().fold(say(""), |reply, text| reply.and(call_verbatim("shell_run", text)));
        let mut chat = TestChat::new(wire, vec![reply, say("Sorry.")]);
        assert_eq!(calls(&chat.step().await), written.map(|text| ("shell_run", text)));
        chat.step().await;
    }
}

#[tokio::test]
async fn failures_that_may_pass_are_retried_with_the_same_request() {
    on_every_wire(async |wire| {
        let failures = [429, 429, 500, 529, 408].map(|status| error(Error::Status(status)));
        let mut chat = TestChat::new(wire, [&failures[..], &[shell("ls")]].concat());
        assert_eq!(chat.step().await.calls.len(), 1);
        let requests = chat.server.requests();
        assert!(requests.iter().all(|request| request.body == requests[0].body));
        assert_eq!((requests.len(), chat.notices().len()), (6, 5));
    })
    .await;
}

#[tokio::test]
async fn half_a_reply_is_never_used() {
    on_every_wire(async |wire| {
        let half = || say("Now:").and(shell("rm -r src")).and(shell("ls"));
        let cases = [
            (true, half().broken()),
            (true, half().then_error()),
            (false, half().broken()),
            (false, half().then_error()),
        ];
        join_all(cases.map(async |(stream, first)| {
            let settings = ModelSettings { stream, ..Default::default() };
            let mut chat = TestChat::with(wire, &settings, vec![first, say("Whole.")]);
            let reply = chat.step().await;
            assert_eq!((reply.text.as_data(), reply.calls.len()), ("Whole.", 0), "{wire:?}");
        }))
        .await;
    })
    .await;
}

#[tokio::test]
async fn the_servers_wait_is_obeyed() {
    on_every_wire(async |wire| {
        let mut chat = TestChat::new(wire, vec![error(Error::RetryAfter(2)), say("Now.")]);
        let started = Instant::now();
        chat.step().await;
        assert!(started.elapsed() >= Duration::from_secs(2));
    })
    .await;
}

#[tokio::test]
async fn waiting_is_bounded_and_final_errors_are_not_retried() {
    on_every_wire(async |wire| {
        let table = [
            (Error::Status(429), ReasonCode::ModelRateLimited, 7),
            (Error::RetryAfter(86_400), ReasonCode::ModelRateLimited, 1),
            (Error::Quota, ReasonCode::ModelQuota, 1),
            (Error::BadKey, ReasonCode::ModelKeyRefused, 1),
            (Error::Status(404), ReasonCode::ModelNotFound, 1),
            (Error::Status(400), ReasonCode::ModelRejected, 1),
        ];
        for (sent, code, attempts) in table {
            let chat = TestChat::new(wire, move |_: &fake::Request| error(sent));
            let failure = chat.failure().await;
            assert_eq!((failure.code, chat.server.requests().len()), (code, attempts), "{wire:?}");
            assert!(failure.hint.is_some() && failure.blame.exit_code() == 3);
        }
    })
    .await;
}

#[tokio::test]
async fn an_overflow_is_told_apart() {
    on_every_wire(async |wire| {
        let chat = TestChat::new(wire, vec![error(Error::Overflow)]);
        assert!(matches!(chat.error().await, ModelError::Overflow(_)), "{wire:?}");
    })
    .await;
}

#[tokio::test]
async fn a_key_that_the_server_quotes_goes_no_further() {
    on_every_wire(async |wire| {
        let busy = fake::raw(503, &format!("{} {KEY}", "x".repeat(170)));
        let mut chat = TestChat::new(wire, vec![error(Error::BadKey), busy, say(KEY).and(shell(KEY))]);
        let seen = format!("{:?} {:?} {:?}", chat.failure().await, chat.step().await, chat.notices());
        assert!(seen.contains("[redacted]") && !seen.contains(&KEY[..10]), "{seen}");
    })
    .await;
}

#[tokio::test]
async fn a_silent_server_is_given_up_on() {
    on_every_wire(async |wire| {
        let settings = ModelSettings { silence_seconds: Some(1), retries: 0, ..Default::default() };
        let chat = TestChat::with(wire, &settings, vec![say("Late.").after(Duration::from_secs(60))]);
        assert!(chat.failure().await.message.as_data().contains("silence_seconds"));
    })
    .await;
}

#[tokio::test]
async fn effort_goes_where_each_vendor_reads_it() {
    let table = [
        (Wire::Compatible, "/reasoning_effort", "high"),
        (Wire::Anthropic, "/output_config/effort", "high"),
        (Wire::OpenAi, "/reasoning/effort", "high"),
        (Wire::Gemini, "/generationConfig/thinkingConfig/thinkingLevel", "HIGH"),
    ];
    for (wire, pointer, word) in table {
        let settings = ModelSettings { effort: Some("high".into()), ..Default::default() };
        let mut chat = TestChat::with(wire, &settings, vec![say("Yes.")]);
        chat.step().await;
        assert_eq!(chat.server.requests()[0].body.pointer(pointer).unwrap(), word);
    }
}
