//! Finds a project's own commands, with no model.
