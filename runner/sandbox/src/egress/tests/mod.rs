//! The proxy, driven with exact bytes. Every server is the test's own, on loopback.

mod registries;
mod requests;
mod rig;
mod rules;
mod servers;
