//! Scripted models that speak each vendor's wire format.
