//! The host side of a sandbox: launchers, the channel and the egress proxy.
