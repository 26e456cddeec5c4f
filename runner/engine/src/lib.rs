//! The pipeline: agent loop, gates, project set-up and host git.
