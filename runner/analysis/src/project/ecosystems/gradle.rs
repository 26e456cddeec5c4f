//! Gradle builds, with the installed Gradle: the wrapper downloads its own from a host that is no registry.

use regex::regex;

use super::{Detector, Offer, jvm, maven};
use crate::project::PackageClient;
use crate::project::ecosystem::{Image, Registry, dockerfile};
use crate::project::files::{Folder, file_name};
use crate::project::{Ecosystem, Need, Plan, pairs};

pub const GRADLE: Ecosystem = Ecosystem {
    name: "gradle",
    programs: &["gradle"],
    runners: &["gradle test", "gradle check", "gradle build"],
    linters: &["gradle spotlessCheck", "gradle checkstyleMain"],
    extensions: &["java", "kt", "scala", "groovy"],
    environment: Plan::default,
    is_ready: "command -v gradle",
    image: Image { base: "gradle:jdk21", rank: 5, dockerfile: dockerfile!("gradle") },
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

pub struct Gradle;

impl Detector for Gradle {
    fn ecosystem(&self) -> Option<Ecosystem> {
        Some(GRADLE)
    }

    fn manifests(&self) -> &'static [&'static str] {
        &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"]
    }

    fn detect(&self, folder: Folder) -> Option<Offer> {
        let manifest = folder.first(self.manifests()).filter(|_| !folder.has(maven::POM))?;
        let script = folder.text(manifest);
        let run = |tasks: &str| folder.choose(&format!("gradle --offline {tasks}"), manifest);
        let spotless = script.contains("spotless");
        let checkstyle =
            regex!(r#"(id|plugin:)\s*\(?["']checkstyle["']|(?m)^\s*checkstyle\s*$"#).is_match(script);
        let checks =
            [spotless.then_some("spotlessCheck"), checkstyle.then_some("checkstyleMain checkstyleTest")];
        let checks = checks.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let class = jvm::one_test_class(folder);
        let warm = format!("gradle --continue test --tests {class} {checks}");
        let manifests = folder.select(|path| self.reads(path) || file_name(path).ends_with(".versions.toml"));
        // Gradle downloads only from a repository that is named.
        let downloads = manifests.iter().any(|path| {
            regex!(r"repositories|\bversion\s*\(?['\x22]|alias\(").is_match(folder.root().text(path))
        });
        let plan = Plan {
            setup: vec![
                folder.required("gradle help", manifest),
                folder.setup(&warm, manifest, Need::Prefetch),
            ],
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
        Some(Offer { lint, ..Offer::new(plan, test) })
    }
}
