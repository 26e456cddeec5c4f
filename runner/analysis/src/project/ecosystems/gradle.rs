//! Gradle builds.

use regex::regex;

use super::jvm;
use crate::project::detection::{Detection, Nested, ProjectCandidate};
use crate::project::ecosystem::{ImageSpec, Registry, dockerfile};
use crate::project::files::{RepoFolder, file_name};
use crate::project::toolchains::Quirks;
use crate::project::tooling::{TestRunner, Tooling};
use crate::project::{Ecosystem, HOME, KnownToolchain, Need, PackageClient, Plan, pairs};

pub const GRADLE: Ecosystem = Ecosystem {
    name: "gradle",
    programs: &["gradle"],
    extensions: jvm::EXTENSIONS,
    detection: &Detection {
        manifests: &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"],
        also_reads: |_| false,
        samples: |_| false,
        detectors: &[detect],
        nested: |_, _, _| Nested::Covered,
        package_names: |folder| {
            let name = regex!(r#"rootProject\.name\s*=\s*['"]([\w.-]+)"#);
            GRADLE.detection.manifests.iter().filter_map(|file| folder.find(file, name)).collect()
        },
        environment: Plan::default,
    },
    tooling: &Tooling {
        runners: &[task("gradle test"), task("gradle check"), task("gradle build")],
        linters: &["gradle spotlessCheck", "gradle checkstyleMain"],
        autofixes: &[],
        wrappers: &[],
        installs: &[],
        machine_changes: &[],
        uploads: &[],
        report_env: &[],
        install_tools: |_, _| Vec::new(),
    },
    toolchains: &[&jvm::JDK, &TOOLCHAIN],
    test_syntax: &jvm::TESTS,
    silencers: &jvm::SILENCERS,
    image: &ImageSpec {
        base: "gradle:jdk21",
        pinned: |wants| {
            let [java, gradle] = wants else { return None };
            let version = gradle.line(None).map(|line| format!("{line}-")).unwrap_or_default();
            let jdk = java.line(java.tool.usual())?;
            (java.is_unusual() || gradle.is_unusual()).then(|| format!("gradle:{version}jdk{jdk}"))
        },
        rank: 5,
        dockerfile: dockerfile!("gradle"),
        is_ready: "command -v gradle",
    },
    registry: Some(Registry {
        // One library from each of Gradle's two built-in repositories.
        probe: r#"echo '
            buildscript {
                repositories { gradlePluginPortal() }
                dependencies { classpath "org.gradle:test-retry-gradle-plugin:1.4.1" }
            }
            repositories { mavenCentral() }
            configurations { probe }
            dependencies { probe "junit:junit:4.13.2" }
            configurations.probe.resolve()' > build.gradle && gradle --no-daemon --quiet help"#,
        // Gradle's own settings are programs, and a company's mirror serves both tools.
        client: PackageClient::Maven,
    }),
};

const TOOLCHAIN: KnownToolchain = KnownToolchain {
    name: "gradle",
    aliases: &[],
    programs: &[],
    version_files: &[jvm::WRAPPER],
    pins: |folder| vec![(jvm::WRAPPER, jvm::wrapped_version(folder))],
    ranges: |_| Vec::new(),
    line_parts: 2,
    usual: None,
    version_command: "gradle --no-daemon --version | grep ^Gradle",
    package: "gradle",
    install_command: "mise use --global gradle@{}",
    image: "gradle:{}",
    // Gradle breaks builds only with a major version, and conda-forge has few of its releases.
    quirks: Quirks { runs_on: Some("java"), is_stable_within_major: true, ..Quirks::NONE },
};

const fn task(call: &'static str) -> TestRunner {
    TestRunner::new(call).dropping(&["--fail-fast"]).adding("--continue", &["--continue"])
}

/// The wrapper downloads its Gradle from a host that is no registry. Unless the policy allows that, it is given the
/// installed one, which is of the version that it pins or a near one. Either way, `gradle` then starts the same.
const FILL_WRAPPER: &str = r#"# ./gradlew --version
sh ./gradlew --version || for lock in ~/.gradle/wrapper/dists/*/*/*.lck; do
  installed=$(readlink -f "$(command -v gradle)")
  [ -e "${lock%.lck}.ok" ] || { ln -s "${installed%/bin/*}" "${lock%/*}/installed" && touch "${lock%.lck}.ok"; }
done
sh ./gradlew --version && mkdir -p ~/.gradle/bin && set -- ~/.gradle/wrapper/dists/*/*/*/bin/gradle &&
  ln -sf "$(readlink -f "$1")" ~/.gradle/bin/gradle"#;

fn detect(folder: RepoFolder) -> Option<ProjectCandidate> {
    let manifest = folder.first(GRADLE.detection.manifests).filter(|_| !folder.has(jvm::POM))?;
    let script = folder.text(manifest);
    let run = |tasks: &str| folder.choose(&format!("gradle --offline {tasks}"), manifest);
    let spotless = script.contains("spotless");
    let checkstyle =
        regex!(r#"(id|plugin:)\s*\(?["']checkstyle["']|(?m)^\s*checkstyle\s*$"#).is_match(script);
    let checks = [spotless.then_some("spotlessCheck"), checkstyle.then_some("checkstyleMain checkstyleTest")];
    let checks = checks.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let class = jvm::one_test_class(folder);
    let warm = format!("gradle --continue test --tests {class} {checks}");
    let manifests = folder.select(|path| {
        GRADLE.detection.reads(path)
            || file_name(path).ends_with(".versions.toml")
            || path.ends_with(jvm::WRAPPER)
    });
    // Gradle downloads only from a repository that is named.
    let downloads = manifests.iter().any(|path| {
        regex!(r"repositories|\bversion\s*\(?['\x22]|alias\(").is_match(folder.root().text(path))
    });
    let wrapped = folder.and_ancestors().find(|at| at.has("gradlew") && at.has(jvm::WRAPPER));
    let wrapper = wrapped.map(|at| at.setup(FILL_WRAPPER, jvm::WRAPPER, Need::Optional));
    let own = [folder.required("gradle help", manifest), folder.setup(&warm, manifest, Need::Prefetch)];
    let plan = Plan {
        setup: wrapper.into_iter().chain(own).collect(),
        path: wrapped.map(|_| format!("{HOME}/.gradle/bin")).into_iter().collect(),
        format: spotless.then(|| run("spotlessApply")).into_iter().collect(),
        ecosystems: vec![GRADLE],
        registries: downloads.then_some(GRADLE).into_iter().collect(),
        // Nothing outlives a command in the sandbox.
        env: pairs(&[("GRADLE_OPTS", "-Dorg.gradle.daemon=false -Dorg.gradle.console=plain")]),
        reports: vec!["**/build/test-results/**/TEST-*.xml".to_owned()],
        manifests,
        ..Plan::default()
    };
    let test = jvm::has_tests(folder).then(|| run("--no-build-cache --continue cleanTest test"));
    let lint = (!checks.is_empty()).then(|| run(&format!("--continue {checks}"))).into_iter().collect();
    Some(ProjectCandidate { lint, ..ProjectCandidate::new(plan, test) })
}
