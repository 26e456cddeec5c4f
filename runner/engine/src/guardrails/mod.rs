//! The standing orders, enforced in code.
