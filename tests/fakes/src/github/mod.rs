//! A stateful GitHub with real git repositories behind it.
