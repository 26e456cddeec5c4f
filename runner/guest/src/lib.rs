//! The static program that runs as PID 1 inside every sandbox.
