//! The toolchains and packages that a project asks for.

use super::*;

const NODE: (&str, &str) = ("package.json", r#"{"scripts": {"test": "node --test"}}"#);
const WRAPPER: &str = "gradle/wrapper/gradle-wrapper.properties";

/// What conda is first asked for where the sandbox has `here`, or nothing if that serves.
fn spec(tree: &[(&str, &str)], tool: &str, here: &str) -> String {
    let (plan, here) = (plan(tree), Version::find(here));
    let want = plan.toolchains.iter().find(|want| want.tool.name == tool).unwrap();
    if want.is_met_by(here) { String::new() } else { want.specs(here).remove(0) }
}

fn job(matrix: &str, steps: &[&str]) -> String {
    let steps = steps.join("\n      - ");
    format!(
        "on: pull_request\njobs:\n  test:\n    runs-on: ubuntu-latest\n    strategy:\n      matrix: {{v: [{matrix}]}}\n    steps:\n      - {steps}\n"
    )
}

#[test]
fn a_version_file_pins_a_line() {
    for (file, text, expected) in [
        (".nvmrc", "v24.1.0\r\n", "nodejs=24"),
        (".nvmrc", "\u{feff}# why\nlts/hydrogen\n", "nodejs=18"),
        (".nvmrc", "20.0.0", ""),
        (".node-version", "lts/*", "nodejs=24"),
        (".tool-versions", "python 3.9.1\nnodejs 22.3.0 20.1.0\n", "nodejs=22"),
        ("mise.toml", "[tools]\nnode = { version = '22' }", "nodejs=22"),
        (".nvmrc", "evil::22", ""),
        (".nvmrc", "https://example.com/node-22.tgz", ""),
        (".nvmrc", "22; reboot", ""),
    ] {
        assert_eq!(spec(&[NODE, (file, text)], "node", "20.19.1"), expected, "{text}");
    }
    let cargo = ("Cargo.toml", "[package]\nrust-version = '1.70'");
    assert_eq!(
        spec(&[cargo, ("rust-toolchain.toml", "[toolchain]\nchannel = '1.80.1'")], "rust", "1.95.0"),
        "rust=1.80"
    );
    assert_eq!(spec(&[cargo, ("rust-toolchain", "nightly-2024-01-01")], "rust", "1.95.0"), "");
    assert_eq!(spec(&[("pom.xml", ""), (".sdkmanrc", "java=11.0.2-tem")], "java", "17.0.1"), "openjdk=11");
    assert_eq!(spec(&[("pom.xml", ""), (".java-version", "1.8")], "java", "17.0.1"), "openjdk=8");
}

#[test]
fn a_manifests_range_keeps_ours_if_it_can() {
    for (range, expected) in
        [(">=3.8", ""), (">=3.12", "python=3.13"), (">=3.14", "python=3.14"), (">=3.7,<3.11", "python=3.10")]
    {
        let manifest = format!("[project]\nname = 'p'\nrequires-python = '{range}'");
        assert_eq!(spec(&[("pyproject.toml", &manifest), PYTEST], "python", "3.11.7"), expected, "{range}");
    }
    let module = [("go.mod", "module a\n\ngo 1.22.5\n")];
    assert_eq!(["1.23.0", "1.22.4", ""].map(|here| spec(&module, "go", here)), ["", "go-nocgo", "go-nocgo"]);
    let pom = [("pom.xml", "<maven.compiler.release>21</maven.compiler.release>")];
    assert_eq!(["17.0.1", "25"].map(|here| spec(&pom, "java", here)), ["openjdk=21", ""]);
}

#[test]
fn ci_decides_where_no_file_does() {
    let steps = ["{uses: actions/setup-python@v5, with: {python-version: '${{ matrix.v }}'}}", "run: pytest"];
    for (matrix, requires, expected) in [
        ("3.9, 3.13", "", ""),
        ("3.13, 3.12", "", "python=3.12"),
        ("3.7, 3.8", "", "python=3.8"),
        ("3.8, 3.x", "", ""),
        ("3.13", "requires-python = '>=3.9'", ""),
        ("3.14", "requires-python = '>=3.12'", "python=3.14"),
    ] {
        let tree = [("pyproject.toml", &*format!("{PACKAGE}{requires}")), PYTEST, (CI, &job(matrix, &steps))];
        assert_eq!(spec(&tree, "python", "3.11.7"), expected, "{matrix} {requires}");
    }
}

#[test]
fn a_node_that_is_older_than_all_of_cis_does_not_serve() {
    let package = ("package.json", r#"{"engines": {"node": ">=12"}, "scripts": {"test": "node --test"}}"#);
    let steps = ["{uses: actions/setup-node@v4, with: {node-version: '${{ matrix.v }}'}}", "run: npm test"];
    for (matrix, expected) in [("22, 24", "nodejs=22"), ("18, 24", ""), ("16", ""), ("lts/*", "nodejs=24")] {
        assert_eq!(spec(&[package, (CI, &job(matrix, &steps))], "node", "20.19.1"), expected, "{matrix}");
    }
}

#[test]
fn the_wrapper_gives_gradle_and_a_jdk_that_it_runs_on() {
    let url = "distributionUrl=https\\://example.com/distributions/gradle-7.4.2-bin.zip";
    let tree = [("build.gradle", ""), (WRAPPER, url)];
    assert_eq!(
        ["4.4.1", "7.6", "9.0"].map(|here| spec(&tree, "gradle", here)),
        ["gradle=7.4", "", "gradle=7.4"]
    );
    assert_eq!(spec(&tree, "java", "21.0.1"), "openjdk=17");
    assert_eq!(plan(&tree).pinned_image("gradle").unwrap(), "gradle:7.4-jdk17");
}

#[test]
fn only_an_unusual_version_needs_an_image_of_its_own() {
    let image = |version| plan(&[NODE, (".nvmrc", version)]).pinned_image("node");
    assert_eq!([image("18"), image("24"), image("")], [Some("node:18-slim".to_owned()), None, None]);
    assert_eq!(plan(&[("go.mod", "module a\ngo 1.22\n")]).pinned_image("go"), None);
}

#[test]
fn a_go_that_is_too_old_may_fetch_a_newer_one() {
    let mut files = Files::new(vec!["go.mod".to_owned()]);
    files.contents.insert("go.mod".to_owned(), "module a\ngo 1.24\n".to_owned());
    let registries = |here: &str| {
        let machine = SandboxFacts { versions: [("go", here.to_owned())].into(), ..SandboxFacts::default() };
        detect(&files, None, &GivenCommands::default(), &machine).registries
    };
    assert_eq!([registries("1.22.1"), registries("1.24.0")], [vec![GO], vec![]]);
}

#[test]
fn a_file_of_a_toolchain_that_no_check_needs_is_ignored() {
    let plan = plan(&[("pyproject.toml", PACKAGE), PYTEST, (".nvmrc", "24"), (".ruby-version", "3.3")]);
    assert_eq!(plan.toolchains.iter().map(|want| want.tool.name).collect::<Vec<_>>(), ["python"]);
}

#[test]
fn packages_are_plain_names_that_ci_installs_or_its_checks_start() {
    let steps = [
        "run: sudo apt-get -q install -y -o A::B=1 libyaml-dev=1.0 libssl-dev gcc-12 ./own.deb evil::x $MORE",
        "run: cargo install --locked cargo-hack --version 1.0",
        "uses: acme/setup-frob@v1",
        "uses: acme/setup-unused@v1",
        "uses: taiki-e/install-action@nextest",
        "run: frob && cargo nextest run && shellcheck a.sh",
    ];
    let plan = plan(&[(CI, &job("1", &steps))]);
    let specs: Vec<_> = plan.packages.iter().map(|package| package.specs().join("|")).collect();
    assert_eq!(specs, ["frob", "cargo-nextest", "libyaml|yaml", "openssl", "cargo-hack", "shellcheck"]);
}

#[test]
fn one_version_suits_every_chosen_job() {
    let package = ("package.json", r#"{"scripts": {"test": "node --test"}}"#);
    let on = |versions: &str, command: &str| {
        job(versions, &["{uses: actions/setup-node@v4, with: {node-version: '${{ matrix.v }}'}}", command])
    };
    for (first, second, command, expected) in [
        ("20, 22", "22", "run: npx jest", "nodejs=22"),
        ("20", "22", "run: npx jest", "nodejs=22"),
        ("20, 22, 24", "22", "run: npx eslint .", "nodejs=22"),
        // A linter cannot take the tests off their versions, and the same steps are one more leg.
        ("18, 20", "22", "run: npx eslint .", ""),
        ("20", "22", "run: npm test", ""),
        ("18, 20, 22", "18", "run: npx jest", "nodejs=18"),
    ] {
        let (one, two) = (on(first, "run: npm test"), on(second, command));
        let tree = [package, (CI, &*one), (".github/workflows/more.yml", &*two)];
        assert_eq!(spec(&tree, "node", "20.19.1"), expected, "{first} and {second}: {command}");
    }
}

#[test]
fn go_is_as_new_as_the_toolchain_line_which_it_would_download() {
    let module = [("go.mod", "module a\n\ngo 1.21\n\ntoolchain go1.24.2\n")];
    assert_eq!(["1.22.0", "1.24.2"].map(|here| spec(&module, "go", here)), ["go-nocgo", ""]);
}

#[test]
fn only_a_ruby_project_is_told_to_name_its_tests() {
    let options = |step| plan(&[(CI, &job("1", &[step]))]).check_env.remove("TESTOPTS");
    assert_eq!([options("run: bundle exec rake"), options("run: make test")], [Some("-v".to_owned()), None]);
}

/// The stand-in keeps the wrapper's own files: a lock from its first try, and a mark once it has a Gradle.
#[cfg(unix)]
#[test]
fn a_wrapper_that_cannot_download_starts_the_installed_gradle() {
    let plan = plan(&[("build.gradle", ""), ("gradlew", ""), (WRAPPER, "")]);
    let script = format!(
        r#"mkdir -p own/bin && echo 'echo Gradle 8.5' >own/bin/gradle && chmod +x own/bin/gradle
           echo 'd=~/.gradle/wrapper/dists/g/hash; mkdir -p $d; touch $d/g.zip.lck
                 test -e $d/g.zip.ok && exec $d/*/bin/gradle' >gradlew
           (PATH=$PWD/own/bin:$PATH; {}) >/dev/null; sh gradlew && ~/.gradle/bin/gradle"#,
        plan.setup[0].check.script
    );
    let home = tempfile::tempdir().unwrap();
    let mut bash = std::process::Command::new("bash");
    let output = bash.args(["-c", &script]).env("HOME", home.path()).current_dir(&home).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "Gradle 8.5\nGradle 8.5\n");
}
