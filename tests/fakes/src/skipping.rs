//! How a test says that it cannot run here.

use std::io::Write;

/// Fails instead where `RUNNER_TEST_REQUIRE` is set.
pub fn skip(what: &str) {
    assert!(std::env::var_os("RUNNER_TEST_REQUIRE").is_none(), "may not skip: {what}");
    // The test runner hides `eprintln!` from a test that passes.
    let _ =
        writeln!(std::io::stderr(), "SKIPPED {}: {what}", std::thread::current().name().unwrap_or_default());
}
