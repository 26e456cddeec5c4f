//! The one loop that serves every role.
