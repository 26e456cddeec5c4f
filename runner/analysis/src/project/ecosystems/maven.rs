//! Maven builds.

use super::{Detector, Offer, jvm};
use crate::project::PackageClient;
use crate::project::ecosystem::{Image, Registry, dockerfile};
use crate::project::files::{Folder, file_name};
use crate::project::{Ecosystem, Need, Plan, pairs};

pub const POM: &str = "pom.xml";

pub const JAVA: Ecosystem = Ecosystem {
    name: "java",
    programs: &["mvn", "java", "javac"],
    runners: &["mvn test", "mvn verify", "mvn package", "mvn install"],
    linters: &["mvn spotless:check", "mvn checkstyle:check"],
    extensions: &["java", "kt", "scala", "groovy"],
    environment: Plan::default,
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

    fn detect(&self, folder: Folder) -> Option<Offer> {
        folder.first(&[POM])?;
        let run = |goals: &str| folder.choose(&format!("mvn -B {goals}"), POM);
        let spotless = folder.text(POM).contains("spotless-maven-plugin");
        let checkstyle = folder.text(POM).contains("maven-checkstyle-plugin");
        let checks = [spotless.then_some("spotless:check"), checkstyle.then_some("checkstyle:check")];
        let checks = checks.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let one_test = format!(
            "mvn -B -q test -Dtest={} -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false \
             -Dmaven.test.failure.ignore=true",
            jvm::one_test_class(folder)
        );
        let mut setup =
            vec![folder.required("mvn -B -q validate", POM), folder.setup(&one_test, POM, Need::Prefetch)];
        setup.extend(
            (!checks.is_empty()).then(|| folder.setup(&format!("mvn -B -q {checks}"), POM, Need::Prefetch)),
        );
        let plan = Plan {
            setup,
            format: spotless.then(|| run("--offline spotless:apply")).into_iter().collect(),
            ecosystems: vec![JAVA],
            // Maven downloads even its compiler plug-in.
            registries: vec![JAVA],
            offline_env: pairs(&[("MAVEN_ARGS", "--offline")]),
            reports: vec!["**/target/surefire-reports/TEST-*.xml".to_owned()],
            manifests: folder.select(|path| file_name(path) == POM),
            ..Plan::default()
        };
        let lint = (!checks.is_empty()).then(|| run(&format!("--offline {checks}"))).into_iter().collect();
        Some(Offer {
            lint,
            ..Offer::new(plan, jvm::has_tests(folder).then(|| run("--offline --fail-at-end test")))
        })
    }
}
