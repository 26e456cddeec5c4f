use runner_record::event::ModelReply;
use runner_record::{ReasonCode, Untrusted};

use super::*;

async fn next(model: &dyn Model, role: Role) -> Result<Completion, ModelError> {
    model.reply(&conversation(role), &Log::unsaved()).await
}

#[tokio::test]
async fn each_role_gets_its_own_replies_in_order() {
    let recording = r#"
        # A comment.
        {"role": "review", "text": "Fine."}
        {"role": "triage", "name": "shell_run",
         "arguments": {"command": "ls"}}
        {"calls": [{"name": "a", "arguments": "{"}, {"name": "b", "arguments": {}}]}
    "#;
    let replay = Replay::from_recording("/home/me/demo.jsonl", recording).unwrap();
    assert_eq!((replay.name(), replay.is_replay()), ("replay/demo.jsonl", true));
    assert_eq!(calls(&next(&replay, Role::Triage).await.unwrap()), [("shell_run", r#"{"command":"ls"}"#)]);
    assert_eq!(calls(&next(&replay, Role::Triage).await.unwrap()), [("a", "{"), ("b", "{}")]);
    let exhausted = next(&replay, Role::Triage).await;
    assert!(
        matches!(exhausted, Err(ModelError::Failed(failure)) if failure.code == ReasonCode::RecordingExhausted)
    );
    assert_eq!(next(&replay, Role::Review).await.unwrap().text.as_data(), "Fine.");
}

#[test]
fn a_bad_recording_names_its_line() {
    let failure = Replay::from_recording("r", "# one\n{}\n{\"txet\": \"\"}").err().unwrap();
    assert!(failure.message.as_data().contains("line 3"), "{failure:?}");
    assert!(Replay::from_recording("r", "# nothing").is_err());
}

#[tokio::test]
async fn a_run_folder_replays_with_its_endings_and_at_no_cost() {
    let folder = tempfile::tempdir().unwrap();
    let log = Log::create(folder.path()).unwrap();
    let (model, system, prompt) = Default::default();
    log.append(Event::ConversationStarted { role: Role::Review, model, system, prompt });
    log.append(Event::ModelReplied(ModelReply {
        text: Untrusted::new("Half"),
        calls: Vec::new(),
        stop: Untrusted::new("MAX_TOKENS"),
        usage: runner_record::event::Usage { input: 9, ..Default::default() },
        dollars: Some(1.0),
        assumed_dollars: 0.0,
        duration_ms: 1,
    }));
    for path in [folder.path().to_owned(), folder.path().join("events.jsonl")] {
        let spec = format!("replay/{}", path.display());
        let model = connect(Some(&spec), &BTreeMap::new(), &ModelSettings::default()).unwrap();
        assert!(next(&*model, Role::Triage).await.is_err());
        let reply = next(&*model, Role::Review).await.unwrap();
        assert_eq!(
            (reply.text.as_data(), reply.finish_reason, reply.usage.total()),
            ("Half", FinishReason::CutOff, 0)
        );
    }
}
