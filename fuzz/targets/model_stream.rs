//! A reply does not depend on how the network cuts it, and its calls have distinct ids. The first byte
//! chooses the provider and the size of the pieces.
#![no_main]

use std::collections::BTreeSet;

use runner_remote::model::fuzzing::receive;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, response)) = bytes.split_first() else { return };
    let (provider, piece) = (usize::from(choice), usize::from(choice / 4) + 1);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let [whole, cut] = [usize::MAX, piece].map(|piece| runtime.block_on(receive(provider, response, piece)));
    // Bytes that are not UTF-8 may lie past the stream's end, where only a large piece reaches.
    if str::from_utf8(response).is_ok() {
        assert_eq!(format!("{whole:?}"), format!("{cut:?}"));
    }
    for reply in whole.iter().chain(&cut) {
        let ids: BTreeSet<_> = reply.calls.iter().map(|call| call.id.as_data()).collect();
        assert!(ids.len() == reply.calls.len() && !ids.contains(""));
    }
});
