//! The ids of git's trees and commits, as types, so that one cannot be passed for the other.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

macro_rules! object_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            /// A stored run may hold any text here, so its form is checked where it is given to git.
            pub fn new(hex: impl Into<String>) -> Self {
                Self(hex.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

object_id! {
    /// Names the contents of every file in a repository. Gates pass or fail a tree, never a commit.
    TreeId
}

object_id! {
    /// Names a commit: a tree, with its parents, author and message.
    CommitId
}
