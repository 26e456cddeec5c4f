use fake::{Ending, Error, error};

use super::*;

#[tokio::test]
async fn a_filling_context_restarts_from_the_models_notes() {
    for wire in Wire::ALL {
        let script = |request: &Request| match request.news() {
            news if news.contains("The number is 42") => submit(42),
            news if news.contains("restart from your notes") => say("The number is 42."),
            _ => shell(&format!("print {}", 8000 + request.step())),
        };
        let mut fixture = AgentFixture::with(wire, script, |settings| settings.tuning.context_tokens = 8000);
        assert_eq!(fixture.run().await.unwrap(), 42);
        let last = fixture.server.requests().pop().unwrap();
        assert!(last.step() == 0 && last.prompt().starts_with("Find the number."));
        assert!(last.prompt().contains("<untrusted what=\"your notes\">\nThe number is 42."));
        assert!(last.prompt().contains("-> ran print 8000"));
    }
}

#[tokio::test]
async fn an_overflow_restarts_from_a_summary_that_fits() {
    for wire in Wire::ALL {
        let script = |request: &Request| match request.step() {
            _ if request.told().len() > 3000 => error(Error::Overflow),
            _ if request.prompt().contains("earlier conversation") => submit(1),
            0 => shell("touch made"),
            _ => shell("print 50000"),
        };
        let mut fixture = AgentFixture::with(wire, script, |_| {});
        fixture.run().await.unwrap();
        let requests = fixture.server.requests();
        assert!(requests.len() == 4 && requests[3].prompt().contains("touch made"));
    }
}

#[tokio::test]
async fn a_prompt_that_cannot_fit_fails_once() {
    let mut fixture = AgentFixture::new(|_: &Request| error(Error::Overflow));
    assert_eq!(fixture.stop().await, "prompt_too_large");
    assert_eq!(fixture.server.requests().len(), 1);
}

#[tokio::test]
async fn restarts_are_bounded() {
    let mut serial = 0;
    let script = move |request: &Request| {
        serial += 1;
        if request.step() == 0 { shell(&format!("print {serial}")) } else { error(Error::Overflow) }
    };
    let mut fixture =
        AgentFixture::with(Wire::Compatible, script, |settings| settings.tuning.max_restarts = 2);
    assert_eq!(fixture.stop().await, "stuck");
    assert_eq!(fixture.logged("conversation_started"), 3);
}

#[tokio::test]
async fn the_fallback_restarts_the_phase_and_keeps_the_later_ones() {
    let spare = FakeModel::start(Wire::Gemini, vec![submit(1), submit(2), error(Error::Quota)]);
    let script = vec![shell("touch made"), error(Error::Quota)];
    let mut fixture =
        AgentFixture::with(Wire::Anthropic, script, |settings| settings.fallback = Some(model(&spare)));
    assert_eq!((fixture.run().await.unwrap(), fixture.run().await.unwrap()), (1, 2));
    assert_eq!(fixture.stop().await, "model_quota");
    let requests = spare.requests();
    assert!(requests[0].step() == 0 && requests[0].prompt().contains("touch made"));
    assert!(requests[1].prompt().starts_with("Find the number.\n\nModel calls left"));
}

#[tokio::test]
async fn a_refusal_runs_nothing_and_is_never_a_submission() {
    for wire in Wire::ALL {
        let mut fixture =
            AgentFixture::with(wire, vec![shell("a").and(submit(1)).ending(Ending::Refused)], |_| {});
        assert_eq!(fixture.stop().await, "model_refused");
        assert!(fixture.commands.is_empty());
    }
}

#[tokio::test]
async fn reasoning_that_the_server_will_not_take_back_is_left_behind() {
    let refusal = || fake::raw(400, "Invalid `signature` in `thinking` block");
    let mut fixture =
        AgentFixture::with(Wire::Anthropic, vec![shell("touch made"), refusal(), submit(1)], |_| {});
    fixture.run().await.unwrap();
    let last = fixture.server.requests().pop().unwrap();
    assert!(last.step() == 0 && last.prompt().contains("touch made"));

    let script = vec![shell("a"), refusal(), shell("b"), refusal()];
    let mut fixture =
        AgentFixture::with(Wire::Anthropic, script, |settings| settings.tuning.max_restarts = 1);
    assert_eq!(fixture.stop().await, "model_history_refused");
}

#[tokio::test]
async fn summary_bytes_bounds_what_a_restart_carries_over() {
    let mut sizes = Vec::new();
    for bytes in [1000, 12_000] {
        let work = (0..40).map(|step| shell(&format!("print {}", 500 + step)));
        let refusal = fake::raw(400, "Invalid `signature` in `thinking` block");
        let script: Vec<_> = work.chain([refusal, submit(1)]).collect();
        let mut fixture =
            AgentFixture::with(Wire::Anthropic, script, |settings| settings.tuning.summary_bytes = bytes);
        fixture.run().await.unwrap();
        sizes.push(fixture.server.requests().pop().unwrap().prompt().len());
    }
    assert!(sizes[0] < 1500 && sizes[1] > 2 * sizes[0], "{sizes:?}");
}
