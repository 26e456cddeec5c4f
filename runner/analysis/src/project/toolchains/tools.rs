//! The toolchains whose versions are read, and where each can be had.

use super::Version;

#[derive(Debug, PartialEq, Eq)]
pub struct Tool {
    pub name: &'static str,
    /// What CI's actions and version managers call it.
    pub(super) aliases: &'static [&'static str],
    /// The ecosystems that cannot do without it.
    pub(super) ecosystems: &'static [&'static str],
    /// A check that starts one of these needs it too.
    pub(super) programs: &'static [&'static str],
    /// Each holds nothing but its version.
    pub(super) version_files: &'static [&'static str],
    /// How many numbers name a line of releases, any of which serves for another.
    pub(super) line_parts: usize,
    /// The line for a project that names none. `None` where the newest builds old code too.
    pub(super) usual: Option<&'static str>,
    /// Bash whose first number is the version.
    pub version_command: &'static str,
    /// Its name on conda-forge.
    pub(super) package: &'static str,
    /// Bash, run in conda's prefix, that makes that build more like the official one.
    pub after_install: &'static str,
    /// The variable that names its folder, and where that is under conda's prefix.
    pub home: Option<(&'static str, &'static str)>,
    /// The variable by which its usual version manager picks among the installed versions.
    pub selector: Option<&'static str>,
    /// Bash that prints that manager's default, for one that fails where a version file names what it lacks.
    pub default_selection: Option<&'static str>,
    /// Installs the line `{}` on the host.
    pub(super) install_command: &'static str,
    /// The official image of the line `{}`.
    pub(super) image: &'static str,
}

const PLAIN: Tool = Tool {
    name: "",
    aliases: &[],
    ecosystems: &[],
    programs: &[],
    version_files: &[],
    line_parts: 2,
    usual: None,
    version_command: "",
    package: "",
    after_install: ":",
    home: None,
    selector: None,
    default_selection: None,
    install_command: "",
    image: "",
};

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "python",
        ecosystems: &["python"],
        programs: &["python", "python3"],
        version_files: &[".python-version"],
        usual: Some("3.13"),
        version_command: "python3 --version 2>&1 | grep ^Python",
        package: "python",
        selector: Some("PYENV_VERSION"),
        default_selection: Some("pyenv version-name"),
        install_command: "pyenv install {}",
        image: "python:{}-slim",
        ..PLAIN
    },
    Tool {
        name: "node",
        aliases: &["nodejs"],
        ecosystems: &["node"],
        programs: &["node"],
        version_files: &[".nvmrc", ".node-version"],
        line_parts: 1,
        usual: Some("24"),
        version_command: "node --version",
        package: "nodejs",
        selector: Some("NODENV_VERSION"),
        default_selection: Some("nodenv version-name"),
        install_command: "nvm install {}",
        image: "node:{}-slim",
        ..PLAIN
    },
    Tool {
        name: "rust",
        ecosystems: &["rust"],
        programs: &["rustc"],
        version_files: &["rust-toolchain"],
        version_command: "RUSTUP_AUTO_INSTALL=0 rustc --version",
        package: "rust",
        // It links with the system's C compiler, and the one that comes with it is most of its size.
        after_install: "rm -rf *-conda-* bin/*-conda-* {lib,libexec}/gcc",
        selector: Some("RUSTUP_TOOLCHAIN"),
        install_command: "rustup toolchain install {}",
        image: "rust:{}-slim",
        ..PLAIN
    },
    Tool {
        name: "go",
        aliases: &["golang"],
        ecosystems: &["go"],
        programs: &["gofmt"],
        version_files: &[".go-version"],
        version_command: "go version",
        // The other build brings a C compiler of its own.
        package: "go-nocgo",
        after_install: "command -v gcc && go env -w CGO_ENABLED=1 CC=gcc CXX=g++",
        home: Some(("GOROOT", "go")),
        install_command: "mise use --global go@{}",
        image: "golang:{}",
        ..PLAIN
    },
    Tool {
        name: "java",
        aliases: &["jdk"],
        ecosystems: &["java", "gradle"],
        programs: &["java", "javac"],
        version_files: &[".java-version"],
        line_parts: 1,
        usual: Some("21"),
        version_command: r"javac -version 2>&1 | sed -nE 's/^javac (1\.)?//p'",
        package: "openjdk",
        home: Some(("JAVA_HOME", "lib/jvm")),
        install_command: "mise use --global java@temurin-{}",
        image: "maven:3-eclipse-temurin-{}",
        ..PLAIN
    },
    Tool {
        name: "maven",
        ecosystems: &["java"],
        version_command: "mvn --batch-mode --version | grep -o 'Apache Maven.*'",
        package: "maven",
        install_command: "mise use --global maven@{}",
        image: "maven:{}",
        ..PLAIN
    },
    Tool {
        name: "gradle",
        ecosystems: &["gradle"],
        version_command: "gradle --no-daemon --version | grep ^Gradle",
        package: "gradle",
        install_command: "mise use --global gradle@{}",
        image: "gradle:{}",
        ..PLAIN
    },
    Tool {
        name: "ruby",
        programs: &["ruby", "rake", "bundle", "gem", "rspec"],
        version_files: &[".ruby-version"],
        usual: Some("3.4"),
        version_command: "ruby --version",
        package: "ruby",
        selector: Some("RBENV_VERSION"),
        default_selection: Some("rbenv version-name"),
        install_command: "mise use --global ruby@{}",
        image: "ruby:{}",
        ..PLAIN
    },
    Tool {
        name: "php",
        programs: &["php", "composer"],
        version_files: &[".php-version"],
        version_command: "php --version",
        package: "php",
        install_command: "mise use --global php@{}",
        image: "php:{}",
        ..PLAIN
    },
];

impl Tool {
    pub fn named(name: &str) -> Option<&'static Self> {
        TOOLS.iter().find(|tool| tool.name == name || tool.aliases.contains(&name))
    }

    /// Whether conda installs a JDK with it, which must then be the wanted one.
    pub fn runs_on_java(&self) -> bool {
        matches!(self.name, "maven" | "gradle")
    }

    pub fn usual(&self) -> Option<Version> {
        Version::find(self.usual?)
    }
}
