//! The evidence of a run: event log, report, observer and attestation.
