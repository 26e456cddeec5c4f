//! The toolchains that detection knows.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ecosystem {
    Python,
    Rust,
    Node,
    Go,
    Java,
    /// C and C++.
    C,
    Shell,
}

impl Ecosystem {
    pub const ALL: [Self; 7] =
        [Self::Python, Self::Rust, Self::Node, Self::Go, Self::Java, Self::C, Self::Shell];

    pub fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Rust => "rust",
            Self::Node => "node",
            Self::Go => "go",
            Self::Java => "java",
            Self::C => "c",
            Self::Shell => "shell",
        }
    }

    /// A bash command that fetches one well-known package, and so shows which hosts the package manager
    /// uses. It runs in an empty folder that the repository has not entered.
    pub fn registry_probe(self) -> Option<&'static str> {
        match self {
            Self::Python => Some(
                "if python3 -m pip --version; then python=python3; \
                 else python3 -m venv probe && python=probe/bin/python; fi && \
                 $python -m pip download --no-deps --no-cache-dir --dest . six",
            ),
            Self::Rust => Some("cargo init --vcs none --name probe && cargo add itoa@1 && cargo fetch"),
            Self::Node => Some("npm pack --ignore-scripts --cache ./cache is-number@7.0.0"),
            Self::Go => Some("go mod init probe && GOFLAGS=-modcacherw go get github.com/google/uuid@v1.6.0"),
            Self::Java => {
                Some("mvn -B -q -Dmaven.repo.local=repository dependency:get -Dartifact=junit:junit:4.13.2")
            }
            Self::C | Self::Shell => None,
        }
    }
}
