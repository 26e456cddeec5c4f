//! Git on the host, in a repository that no sandbox ever sees.
