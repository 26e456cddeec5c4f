//! Maven builds.

use super::{Detector, Offer, Standing, jvm};
use crate::project::PackageClient;
use crate::project::ecosystem::{Image, Registry, dockerfile};
use crate::project::files::{Folder, file_name};
use crate::project::sources::Sources;
use crate::project::{Ecosystem, Plan, bash, pairs};

pub const POM: &str = "pom.xml";

pub const JAVA: Ecosystem = Ecosystem {
    name: "java",
    programs: &["mvn", "java", "javac"],
    is_ready: "mvn --version",
    image: Image { base: "maven:3-eclipse-temurin-21", rank: 6, dockerfile: dockerfile!("java") },
    registry: Some(Registry {
        probe: "mvn -B -q -Dmaven.repo.local=repository dependency:get -Dartifact=junit:junit:4.13.2",
        client: PackageClient::Maven,
    }),
};

pub struct Maven;

impl Detector for Maven {
    fn ecosystem(&self) -> Option<Ecosystem> {
        Some(JAVA)
    }

    fn manifests(&self) -> &'static [&'static str] {
        &[POM]
    }

    fn detect(&self, folder: Folder, sources: &Sources) -> Option<Offer> {
        folder.first(&[POM])?;
        let run = |goals: &str| folder.choose(&format!("mvn -B {goals}"), POM);
        let spotless = folder.text(POM).contains("spotless-maven-plugin");
        let checkstyle = sources.uses("mvn", None).any(|(step, _)| step.text.contains("checkstyle:check"));
        let checks = [spotless.then_some("spotless:check"), checkstyle.then_some("checkstyle:check")];
        let checks = checks.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let mut setup = vec![format!(
            "mvn -B -q test -Dtest={} -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false \
             -Dmaven.test.failure.ignore=true",
            jvm::one_test_class(folder)
        )];
        setup.extend((!checks.is_empty()).then(|| bash::optional(&format!("mvn -B -q {checks}"))));
        let plan = Plan {
            setup: Some(folder.choose(&bash::chain(setup), POM)),
            test: jvm::has_tests(folder).then(|| run("--offline --fail-at-end test")),
            lint: (!checks.is_empty()).then(|| run(&format!("--offline {checks}"))),
            format: spotless.then(|| run("--offline spotless:apply")),
            ecosystems: vec![JAVA],
            // Maven downloads even its compiler plug-in.
            registries: vec![JAVA],
            offline_env: pairs(&[("MAVEN_ARGS", "--offline")]),
            reports: vec!["**/target/surefire-reports/TEST-*.xml".to_owned()],
            manifests: folder.select(|path| file_name(path) == POM),
            ..Plan::default()
        };
        Some(Offer { plan, standing: Standing::Declared })
    }
}
