//! The queue of messages to the guest, which the channel and its tunnels share.

use runner_guest::protocol::{self, ToGuest};
use tokio::sync::mpsc;

/// Queues messages for the guest.
#[derive(Clone)]
pub(crate) struct Outbox(pub(super) mpsc::Sender<Vec<u8>>);

impl Outbox {
    /// A dead guest is noticed by whoever waits for its reply.
    pub async fn send(&self, message: ToGuest) {
        let _ = self.0.send(protocol::encode(&message)).await;
    }
}
