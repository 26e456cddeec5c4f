//! Maven and Gradle builds.
//!
//! Both fetch a test framework's launcher only when a test runs, so set-up runs one test class.

use super::{Detector, Offer, Standing};
use crate::pattern::regex;
use crate::project::files::{Folder, file_name};
use crate::project::sources::Sources;
use crate::project::{Ecosystem, Plan, bash, pairs};

const POM: &str = "pom.xml";

pub struct Java;

impl Detector for Java {
    fn manifests(&self) -> &'static [&'static str] {
        &[POM, "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"]
    }

    fn detect(&self, folder: Folder, sources: &Sources) -> Option<Offer> {
        let manifest = folder.first(self.manifests())?;
        let test_class =
            regex!(r"(?:^|/)src/\w*[tT]est/(?:.*/)?(Test\w+|\w+(?:Tests?|Spec))\.(?:java|kt|groovy|scala)$");
        let classes: Vec<_> =
            folder.paths().filter_map(|path| Some(test_class.captures(path)?.get(1)?.as_str())).collect();
        let class =
            classes.iter().find(|name| !regex!("Abstract|Base|^Test").is_match(name)).or(classes.first());
        let class = bash::quote(class.unwrap_or(&"None"));
        let mut plan =
            if manifest == POM { maven(folder, sources, &class) } else { gradle(folder, manifest, &class) };
        if !folder.paths().any(|path| regex!(r"(^|/)(src/\w*[tT]est|tests?)/").is_match(path)) {
            (plan.load, plan.test) = (None, None);
        }
        plan.ecosystems = vec![Ecosystem::Java];
        plan.manifests =
            folder.select(|path| self.reads(path) || file_name(path).ends_with(".versions.toml"));
        // Maven downloads even its compiler plug-in. Gradle downloads only from a repository that is named.
        let downloads = |path: &String| {
            regex!(r"repositories|\bversion\s*\(?['\x22]|alias\(").is_match(folder.root().text(path))
        };
        if manifest == POM || plan.manifests.iter().any(downloads) {
            plan.registries = vec![Ecosystem::Java];
        }
        Some(Offer { plan, standing: Standing::Declared })
    }
}

fn maven(folder: Folder, sources: &Sources, class: &str) -> Plan {
    let pom = folder.text(POM);
    let run = |goals: &str| folder.choose(&format!("mvn -B {goals}"), POM);
    let spotless = pom.contains("spotless-maven-plugin");
    let checkstyle = sources.uses("mvn", None).any(|(step, _)| step.text.contains("checkstyle:check"));
    let checks = [spotless.then_some("spotless:check"), checkstyle.then_some("checkstyle:check")];
    let checks = checks.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let mut setup = vec![format!(
        "mvn -B -q test -Dtest={class} -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false \
         -Dmaven.test.failure.ignore=true"
    )];
    setup.extend((!checks.is_empty()).then(|| bash::optional(&format!("mvn -B -q {checks}"))));
    Plan {
        setup: Some(folder.choose(&bash::chain(setup), POM)),
        test: Some(run("--offline --fail-at-end test")),
        lint: (!checks.is_empty()).then(|| run(&format!("--offline {checks}"))),
        format: spotless.then(|| run("--offline spotless:apply")),
        offline_env: pairs(&[("MAVEN_ARGS", "--offline")]),
        reports: vec!["**/target/surefire-reports/TEST-*.xml".to_owned()],
        ..Plan::default()
    }
}

/// The installed Gradle, since the wrapper downloads its own from a host that is no package registry.
fn gradle(folder: Folder, manifest: &str, class: &str) -> Plan {
    let script = folder.text(manifest);
    let run = |tasks: &str| folder.choose(&format!("gradle --offline {tasks}"), manifest);
    let spotless = script.contains("spotless");
    let checkstyle =
        regex!(r#"(id|plugin:)\s*\(?["']checkstyle["']|(?m)^\s*checkstyle\s*$"#).is_match(script);
    let checks = [spotless.then_some("spotlessCheck"), checkstyle.then_some("checkstyleMain checkstyleTest")];
    let checks = checks.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let warm = bash::optional(&format!("gradle --continue test --tests {class} {checks}"));
    Plan {
        setup: Some(folder.choose(&bash::chain(["gradle testClasses", &warm]), manifest)),
        test: Some(run("--no-build-cache --continue cleanTest test")),
        lint: (!checks.is_empty()).then(|| run(&format!("--continue {checks}"))),
        format: spotless.then(|| run("spotlessApply")),
        // Nothing outlives a command in the sandbox.
        env: pairs(&[("GRADLE_OPTS", "-Dorg.gradle.daemon=false -Dorg.gradle.console=plain")]),
        reports: vec!["**/build/test-results/**/TEST-*.xml".to_owned()],
        ..Plan::default()
    }
}
