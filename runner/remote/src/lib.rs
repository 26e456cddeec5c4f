//! Model providers and GitHub, and the credentials for both.
