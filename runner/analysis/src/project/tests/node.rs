use serde_json::{Value, json};

use super::*;

fn with_scripts(scripts: Value) -> Plan {
    plan(&[("package.json", &json!({ "scripts": scripts }).to_string())])
}

#[test]
fn a_test_script_runs_through_npm_and_gains_only_what_names_each_test() {
    for (scripts, script, keeps_going) in [
        (json!({"test": "node --test"}), "npm test", true),
        (json!({"test": "nyc jest src"}), "npm test -- --verbose", true),
        (json!({"test": "npm run unit", "unit": "vitest"}), "npm test -- -- --reporter=verbose", true),
        (json!({"test": "jest --bail"}), "npm test", false),
        (json!({"test": "standard && tap"}), "npm test", false),
        (json!({"pretest": "tsc", "test": "jest"}), "npm test", false),
    ] {
        let plan = with_scripts(scripts);
        assert_eq!((first_test(&plan).script.as_str(), first_test(&plan).keeps_going), (script, keeps_going));
    }
    assert_eq!(tests(&with_scripts(json!({"test": "echo \"Error: no test specified\" && exit 1"}))), "");
    assert_eq!(tests(&with_scripts(json!({"test": "npm run a", "a": "npm test && npm test"}))), "npm test");
}

#[test]
fn no_part_of_a_script_is_dropped_for_its_name() {
    let scripts = json!({
        "pretest": "node bundle.js", "test": "run-s test:* && node smoke.js", "posttest": "codecov",
        "test:format": "node --test format.js", "test:types": "tsc && tsd", "test:unit": "tape t.js | tap-spec",
    });
    let expected =
        ["B node bundle.js", "T npm run test:format", "L tsc", "L tsd", "T tape t.js", "T node smoke.js"];
    assert_eq!(leaves(first_test(&with_scripts(scripts))), expected);
}

#[test]
fn a_part_that_stops_at_a_failure_is_made_to_go_on() {
    for (test, settings, part) in [
        ("nyc --reporter=text mocha -R dot --bail t", "", "nyc --reporter=text mocha t --reporter tap"),
        ("vitest --watch=false --bail 1", "", "vitest --reporter=verbose"),
        ("jest --bail 1 src", "module.exports = { bail: 1 };", "jest src --verbose --bail=0"),
        ("tap -b", "module.exports = {\n  // bail: 1,\n};", "tap"),
    ] {
        let package = json!({"scripts": {"test": test}}).to_string();
        let plan = plan(&[("package.json", &package), ("jest.config.js", settings)]);
        let leaf = first_test(&plan).leaves()[0];
        assert_eq!((&leaf.script, leaf.keeps_going), (&format!("npx -c {}", bash::quote(part)), true));
    }
}

#[test]
fn scripts_that_only_lint_are_checks_and_mend_with_their_own_arguments() {
    let plan = with_scripts(json!({
        "test": "tap", "lint": "eslint src && prettier -c src", "lint:js": "eslint src", "lint:fix": "eslint --fix src",
        "types": "tsc --noEmit", "start": "node .",
    }));
    assert_eq!(lint(&plan), "npm run lint\nnpm run types");
    let fixes: Vec<_> = plan.jobs[1].leaves().filter_map(|leaf| leaf.fix.clone()).collect();
    assert_eq!(fixes, ["npx -c 'eslint src --fix'", "npx -c 'prettier --write src'"]);
    assert_eq!(lint(&with_scripts(json!({"test": "tap"}))), "");
}

#[test]
fn the_lock_file_picks_the_package_manager() {
    let package = ("package.json", r#"{"scripts": {"test": "jest"}, "devDependencies": {"jest": "1"}}"#);
    for (lock, text, install, test) in [
        ("README", "", "npm install", "npm test -- --verbose"),
        ("package-lock.json", "", "npm ci", "npm test -- --verbose"),
        ("pnpm-lock.yaml", "lockfileVersion: '6.0'", "pnpm@8", "pnpm test --verbose"),
        ("yarn.lock", "# yarn lockfile v1", "yarn@1", "yarn test --verbose"),
        ("yarn.lock", "__metadata:\n  version: 8", "@yarnpkg/cli-dist@4", "yarn test --verbose"),
    ] {
        let plan = plan(&[package, (lock, text)]);
        assert_has(&setup(&plan), &[install], &[]);
        assert_eq!(first_test(&plan).script, test);
    }
}

#[test]
fn a_package_without_dependencies_installs_nothing() {
    let plan = plan(&[("package.json", "{}"), ("test/a.js", "require('node:test')")]);
    assert_eq!((tests(&plan), plan.setup, plan.registries), ("node --test".into(), vec![], vec![]));
}

#[test]
fn a_workspace_is_installed_once_at_its_top() {
    let member = r#"{"scripts": {"test": "tap"}, "dependencies": {"a": "1"}}"#;
    let top = ("package.json", r#"{"workspaces": ["packages/*"]}"#);
    let plan = plan(&[top, ("packages/a/package.json", member), ("packages/b/package.json", member)]);
    assert_eq!(setup(&plan).matches("npm rebuild").count(), 1);
    assert_has(&setup(&plan), &[], &["cd "]);
    assert_has(&tests(&plan), &["cd packages/a", "cd packages/b"], &[]);
}

#[test]
fn tests_never_load_a_build_of_the_base() {
    let package = json!({"main": "dist/a.js", "scripts": {"test": "mocha", "build": "rollup"}}).to_string();
    let tree = [("package.json", &*package), ("src/a.js", ""), ("dist/a.js", "")];
    for ci in ["", "on: pull_request\njobs: {t: {steps: [{run: npm test}]}}"] {
        let plan = plan(&[&tree[..], &[(CI, ci)]].concat());
        let steps: Vec<_> = plan.jobs[0].steps.iter().map(|step| step.shown.as_data()).collect();
        assert_eq!(
            (steps, plan.build[0].shown.as_data()),
            (vec!["npm run build", "npm test"], "npm run build")
        );
    }
}

#[test]
fn a_pattern_of_pnpm_scripts_has_a_part_for_each() {
    let scripts =
        json!({"test": "pnpm run /^test:/", "test:lint": "oxlint", "test:unit": "tape t.js", "dev": "vite"});
    assert_eq!(leaves(first_test(&with_scripts(scripts))), ["L pnpm run test:lint", "T pnpm run test:unit"]);
}

#[test]
fn what_an_install_would_make_is_made_before_the_tests() {
    for (name, script, expected) in [
        ("prepare", "node gen.js", "npm run prepare"),
        ("postinstall", "node gen.js", "npm run postinstall"),
        ("prepare", "husky", ""),
    ] {
        let plan = with_scripts(json!({"test": "node --test", name: script}));
        assert_eq!(commands(&plan, CommandKind::Build), expected);
    }
}

#[test]
fn the_manifest_names_its_manager_and_another_of_that_line_stands_by() {
    let with = |key: &str, value: Value| {
        let package = json!({key: value, "scripts": {"test": "jest"}, "devDependencies": {"jest": "1"}});
        plan(&[("package.json", &package.to_string()), ("package-lock.json", "")])
    };
    let berry = with("packageManager", json!("yarn@3.8.4+sha512.0a"));
    assert_has(&berry.setup[0].check.script, &["cli-dist@3.8.4)", "cli-dist@3)", "(cd / && npm config"], &[]);
    assert_has(&setup(&berry), &["--mode=skip-build", "yarn rebuild"], &["npm ci"]);
    assert_has(&setup(&with("packageManager", json!("yarn@2.4.3"))), &["--skip-builds"], &[]);
    assert_eq!(tests(&with("packageManager", json!("bun@1.3.0"))), "bun run test");

    let strict = with("devEngines", json!({"packageManager": {"name": "yarn", "version": "^4.9.0"}}));
    assert_has(&setup(&strict), &["cli-dist@^4.9.0"], &[]);
    assert_eq!([&strict, &berry].map(|plan| plan.env.contains_key("npm_config_force")), [true, false]);
}

#[test]
fn cis_install_runs_once_and_brings_the_packages_of_another_folder() {
    let package = r#"{"scripts": {"test": "tap"}, "devDependencies": {"tap": "1"}}"#;
    let ci = "on: pull_request\njobs: {t: {steps: [{run: npm i -g pnpm}, {run: pnpm install --frozen-lockfile}, \
        {run: cd docs && npm ci}, {run: pnpm test}]}}";
    let docs = ("docs/package.json", r#"{"dependencies": {"a": "1"}}"#);
    let setup = setup(&plan(&[("package.json", package), ("pnpm-lock.yaml", ""), docs, (CI, ci)]));
    assert_eq!(setup.lines().filter(|line| line.starts_with("pnpm install")).count(), 1, "{setup}");
    assert_has(&setup, &["pnpm@10", "cd docs && npm install"], &["npm i -g"]);
}

#[test]
fn a_manager_that_a_script_starts_is_installed_though_there_is_no_package_to_install() {
    assert_has(&setup(&with_scripts(json!({"test": "bun test"}))), &["bun@1"], &[]);
}

#[test]
fn a_build_that_ci_runs_with_variables_of_its_own_is_not_run_twice() {
    let package = r#"{"main": "dist/a.js", "scripts": {"build": "tsup", "test": "node --test"}}"#;
    let ci = "on: pull_request\njobs: {a: {env: {A: b}, steps: [{run: npm run build}, {run: npm test}]}}";
    let plan = plan(&[("package.json", package), (CI, ci)]);
    assert_eq!(plan.jobs[0].steps.len(), 2);
}

#[test]
fn the_script_that_ci_runs_is_no_fallback_for_itself() {
    let package = ("package.json", r#"{"scripts": {"test": "node --test"}}"#);
    let fallbacks = |env: &str| {
        let ci = format!("on: pull_request\njobs: {{a: {{steps: [{{run: npm test, env: {{{env}}}}}]}}}}");
        plan(&[package, (CI, &ci)]).fallbacks.len()
    };
    assert_eq!([fallbacks("CI: true"), fallbacks("BROWSER: chrome")], [0, 1]);
}
