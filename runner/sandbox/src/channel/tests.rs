//! A guest that lies.

use runner_guest::protocol::{MAX_TUNNELS, TunnelEvent};
use runner_record::ReasonCode;

use super::scripted::replaying;
use super::*;

fn frames(messages: impl IntoIterator<Item = FromGuest>) -> Vec<u8> {
    messages.into_iter().flat_map(|message| protocol::encode(&message)).collect()
}

#[tokio::test]
async fn a_reply_may_be_only_as_large_as_was_asked_for() {
    let large = || frames([FromGuest::Reply(0, Ok(GuestReply::File(vec![0; 1 << 20].into())))]);
    assert_eq!(replaying(large()).reply().await.unwrap_err().code, ReasonCode::SandboxBroken);
    assert_eq!(replaying(vec![0xFF; 4]).reply().await.unwrap_err().code, ReasonCode::SandboxBroken);

    let mut channel = replaying([large(), large()].concat());
    channel.allow_reply_of(1 << 20);
    assert!(matches!(channel.reply().await, Ok(GuestReply::File(_))));
    assert_eq!(channel.reply().await.unwrap_err().code, ReasonCode::SandboxBroken);
}

#[tokio::test]
async fn a_guest_cannot_make_the_host_hold_endless_connections_or_data() {
    let open = |id| FromGuest::Tunnel(id, TunnelEvent::Open);
    let data = || FromGuest::Tunnel(0, TunnelEvent::Data(vec![0; 100].into()));
    for flood in [
        frames((0..=MAX_TUNNELS as u64).map(open)),
        frames([open(0)].into_iter().chain(std::iter::repeat_with(data).take(1000))),
        frames([open(0), FromGuest::Tunnel(0, TunnelEvent::Taken)]),
    ] {
        assert_eq!(replaying(flood).reply().await.unwrap_err().code, ReasonCode::SandboxBroken);
    }
}

#[tokio::test]
async fn damaged_frames_are_failures_and_never_panics() {
    let whole = frames([
        FromGuest::Tunnel(1, TunnelEvent::Open),
        FromGuest::Output { request: 0, stderr: false, bytes: b"text".to_vec().into() },
        FromGuest::Reply(0, Ok(GuestReply::Service(Some(1)))),
    ]);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut bytes = whole.clone();
        (0..3).for_each(|_| bytes[random.usize(..whole.len())] = random.u8(..));
        let mut channel = replaying(bytes);
        let failure = loop {
            if let Err(failure) = channel.receive().await {
                break failure;
            }
        };
        assert!(failure.code.to_string().starts_with("sandbox_"), "{failure:?}");
    }
}
