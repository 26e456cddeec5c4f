//! Whatever a guest says, the channel ends in a failure of the sandbox.
#![no_main]

use runner_guest::protocol::{self, FromGuest};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // With no line feed no request is ever whole, so nothing here rests on the proxy's refusing it.
    let bytes: Vec<u8> = bytes.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }).collect();
    if let Ok(message) = protocol::decode::<FromGuest>(&bytes) {
        let frame = protocol::encode(&message);
        assert_eq!(protocol::encode(&protocol::read::<FromGuest>(&mut &frame[..]).unwrap()), frame);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let failure = runtime.block_on(runner_sandbox::fuzzing::receive(bytes));
    assert!(failure.code.to_string().starts_with("sandbox_"), "{failure:?}");
});
