//! What Maven and Gradle builds have in common.

use regex::regex;

use crate::project::files::RepoFolder;
use crate::project::silencers::{Silencers, matches_of};
use crate::project::toolchains::{Quirks, Range, VersionStatements};
use crate::project::{Blocks, KnownToolchain, TestSyntax, Version, bash};

pub const EXTENSIONS: &[&str] = &["java", "kt", "scala", "groovy"];
pub const POM: &str = "pom.xml";
pub const WRAPPER: &str = "gradle/wrapper/gradle-wrapper.properties";
const GRADLE_BUILDS: [&str; 2] = ["build.gradle", "build.gradle.kts"];

/// The first Gradle that runs on each newer JDK.
const GRADLE_FOR_JAVA: [(&str, u8); 9] = [
    ("9.1", 25),
    ("8.14", 24),
    ("8.10", 23),
    ("8.8", 22),
    ("8.5", 21),
    ("7.6", 19),
    ("7.3", 17),
    ("5.0", 11),
    ("0", 8),
];

pub const JDK: KnownToolchain = KnownToolchain {
    name: "java",
    aliases: &["jdk"],
    programs: &["java", "javac"],
    version_files: &[".java-version"],
    // Gradle looks for this very JDK, and cannot download it here.
    pins: |folder| {
        let toolchain = regex!(r"(?:JavaLanguageVersion\.of|jvmToolchain)\s*\(\s*([0-9]+)");
        GRADLE_BUILDS.map(|file| (file, folder.find(file, toolchain))).into()
    },
    ranges,
    line_parts: 1,
    usual: Some("21"),
    version_command: r"javac -version 2>&1 | sed -nE 's/^javac (1\.)?//p'",
    package: "openjdk",
    install_command: "mise use --global java@temurin-{}",
    image: "maven:3-eclipse-temurin-{}",
    quirks: Quirks {
        home: Some(("JAVA_HOME", "lib/jvm")),
        // A JDK is named with its vendor, and up to 8 with a 1 in front.
        plain_version: |text| {
            let version = regex!(r"^(?:[a-z][a-z0-9]*-)*(?:1\.)?([0-9]+)(?:[.+_-][\w.+-]*)?$");
            Some(version.captures(text)?[1].to_owned())
        },
        ..Quirks::NONE
    },
};

pub(super) const SILENCERS: Silencers = Silencers {
    settings_files: r"checkstyle[\w-]*\.xml | checkstyle/suppressions\.(xml|json) | junit-platform\.properties | \.mvn/maven\.config",
    manifest_settings: |name, text| match name {
        "pom.xml" => matches_of(
            regex!(
                r"(?s)<artifactId>[\w-]*(surefire|failsafe|checkstyle|spotless|pmd|jacoco)[\w-]*plugin<.*?</plugin>|<(skipTests|[\w.]+\.skip|maven\.test\.[\w.]+)>[^<]*"
            ),
            text,
        ),
        "build.gradle" | "build.gradle.kts" => matches_of(
            regex!(
                r"(?ms)^(test|checkstyle|spotless|pmd|jacoco\w*|tasks\.[^\n{]*[tT]est[^\n{]*)\s*\{.*?^\}|\b(ignoreFailures|test\.(enabled|onlyIf|exclude))[^\n]*"
            ),
            text,
        ),
        _ => Vec::new(),
    },
    suppressions: r"(//|/\*)\s*( NOSONAR | NOPMD | CHECKSTYLE[:.]OFF | spotless:off ) | @Suppress(FB)?(Warnings)?\b",
};

pub const TESTS: TestSyntax = TestSyntax {
    extensions: &["java", "kt", "groovy"],
    block: || {
        regex!(
            r"^\s*(?:@\w+(?:\([^)]*\))? )*(?:(?:public|protected|private|static|final) )*(?:void|fun|def) (\w+|`[^`]*`)\s*\(|^\s*(?:public|protected|private|static) [\w<>\[\], .?]+ (\w+)\(.*\{$"
        )
    },
    group: || regex!(r"^\s*(?:@\w+ )*(?:(?:public|private|static|final|abstract) )*class (\w+)"),
    decorator: || regex!(r"^\s*@"),
    harmless: || regex!(r"^\s*(import |//|/\*\*|\* |\*/?$)"),
    switch: || regex!(r"^\s*/\*[^*]*$"),
    blocks: Blocks::Brackets,
    ..TestSyntax::DATA
};

fn ranges(folder: RepoFolder) -> VersionStatements {
    let release = regex!(
        r"<(?:maven\.compiler\.(?:release|source|target)|java\.version|release)>\s*(?:1\.)?([0-9]+)\s*<"
    );
    let source =
        regex!(r#"(?:source|target)Compatibility\s*=?\s*(?:JavaVersion\.VERSION_|["'])?(?:1[._])?([0-9]+)"#);
    let from = |file, pattern| (file, folder.find(file, pattern).map(|version| format!(">={version}")));
    [[from(POM, release), (WRAPPER, java_for_gradle(folder))], GRADLE_BUILDS.map(|file| from(file, source))]
        .concat()
}

/// The version of Gradle that the wrapper in this folder pins.
pub fn wrapped_version(folder: RepoFolder) -> Option<String> {
    folder.find(WRAPPER, regex!(r"(?m)^\s*distributionUrl\b.*/gradle-([0-9.]+)-"))
}

/// The JDKs that the wrapper's Gradle runs on.
fn java_for_gradle(folder: RepoFolder) -> Option<String> {
    let gradle = Version::find(&folder.and_ancestors().find_map(wrapped_version)?)?;
    let is_from =
        |first: &str| Version::find(first).is_some_and(|first| Range::at_least(first).admits(gradle));
    let (_, newest) = GRADLE_FOR_JAVA.iter().find(|(first, _)| is_from(first))?;
    Some(format!(">={} <={newest}", if is_from("9") { 17 } else { 8 }))
}

pub fn has_tests(folder: RepoFolder) -> bool {
    folder.paths().any(|path| regex!(r"(^|/)(src/\w*[tT]est|tests?)/").is_match(path))
}

/// For set-up to run, since both tools fetch a test framework's launcher only when a test runs.
pub fn one_test_class(folder: RepoFolder) -> String {
    let test_class =
        regex!(r"(?:^|/)src/\w*[tT]est/(?:.*/)?(Test\w+|\w+(?:Tests?|Spec))\.(?:java|kt|groovy|scala)$");
    let classes: Vec<_> =
        folder.paths().filter_map(|path| Some(test_class.captures(path)?.get(1)?.as_str())).collect();
    let class = classes.iter().find(|name| !regex!("Abstract|Base|^Test").is_match(name)).or(classes.first());
    bash::quote(class.unwrap_or(&"None"))
}
