//! From a passed run to a pull request.
