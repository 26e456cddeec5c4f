use serde_json::{Value, json};

use super::*;

fn with_scripts(scripts: Value) -> Plan {
    plan(&[("package.json", &json!({ "scripts": scripts }).to_string())])
}

#[test]
fn the_test_script_loses_its_lint_and_network_steps() {
    for (scripts, test) in [
        (json!({"test": "standard && tap -b test.js"}), "tap test.js"),
        (
            json!({"test": "npm run lint && npm run unit", "lint": "x", "unit": "nyc tape t.js | tap-spec"}),
            "nyc tape t.js",
        ),
        (json!({"test": "run-s test:*", "test:types": "tsc && tsd", "test:unit": "ava"}), "ava --tap"),
        (
            json!({"pretest": "eslint . && tsc", "test": "jest --watch", "posttest": "codecov"}),
            "tsc && jest --verbose",
        ),
        (
            json!({"test": "nyc --reporter=text mocha -R dot --bail t"}),
            "nyc --reporter=text mocha t --reporter tap",
        ),
        (json!({"test": "pnpm lint && vitest", "lint": "eslint ."}), "vitest --run --reporter=verbose"),
        (json!({"test": "vitest --watch=false --bail 1"}), "vitest --run --reporter=verbose"),
        (json!({"test": "jest --bail 1 src"}), "jest src --verbose"),
        (json!({"test": "npm run u -- -c", "u": "node test.js"}), "node test.js -c"),
        (json!({"test": "echo \"Error: no test specified\" && exit 1"}), ""),
        (json!({"test": "npm run a", "a": "npm test && npm test"}), ""),
    ] {
        assert_eq!(command(&with_scripts(scripts).test), test);
    }
}

#[test]
fn lint_checks_and_format_rewrites() {
    let plan = with_scripts(json!({"test": "x", "lint": "eslint --fix src && prettier -w src"}));
    assert_has(&plan.lint, &["eslint src ", "prettier --check src"], &["--fix"]);
    assert_has(&plan.format, &["eslint src --fix", "prettier --write src"], &[]);
    assert_eq!(command(&with_scripts(json!({"test": "standard | snazzy && tap"})).lint), "standard");
    assert_eq!(with_scripts(json!({"test": "tap"})).lint, None);
}

#[test]
fn the_lock_file_picks_the_package_manager() {
    let package = ("package.json", r#"{"scripts": {"test": "jest"}, "devDependencies": {"jest": "1"}}"#);
    for (lock, text, install) in [
        ("README", "", "npm install"),
        ("package-lock.json", "", "npm ci"),
        ("pnpm-lock.yaml", "lockfileVersion: '6.0'", "pnpm@8"),
        ("yarn.lock", "# yarn lockfile v1", "yarn@1"),
        ("yarn.lock", "__metadata:\n  version: 8", "@yarnpkg/cli-dist@4"),
    ] {
        let plan = plan(&[package, (lock, text)]);
        assert_has(&plan.setup, &[install], &[]);
        assert_eq!(command(&plan.test), "PATH=\"$PWD/node_modules/.bin:$PATH\" jest --verbose");
    }
}

#[test]
fn a_package_without_dependencies_installs_nothing() {
    let plan = plan(&[("package.json", "{}"), ("test/a.js", "require('node:test')")]);
    assert_eq!((command(&plan.test), &plan.setup, &plan.registries), ("node --test", &None, &vec![]));
}

#[test]
fn a_workspace_is_installed_once_at_its_top() {
    let member = r#"{"scripts": {"test": "tap"}, "dependencies": {"a": "1"}}"#;
    let top = ("package.json", r#"{"workspaces": ["packages/*"]}"#);
    let plan = plan(&[top, ("packages/a/package.json", member), ("packages/b/package.json", member)]);
    assert_eq!(command(&plan.setup).matches("npm rebuild").count(), 1);
    assert_has(&plan.setup, &[], &["cd "]);
    assert_has(&plan.test, &["cd packages/a", "cd packages/b", "$PWD/../../node_modules/.bin"], &[]);
}

#[test]
fn a_compiled_entry_point_is_built_without_its_documentation() {
    let scripts =
        json!({"test": "mocha", "build": "run-s bundle docs", "bundle": "rollup", "docs": "typedoc"});
    let package = json!({"main": "dist/a.js", "scripts": scripts}).to_string();
    assert_eq!(command(&plan(&[("package.json", &package)]).build), "rollup");
    assert_eq!(plan(&[("package.json", &package), ("dist/a.js", "")]).build, None);
    let package = json!({"exports": {".": {"import": "./dist/a.js"}}, "scripts": scripts}).to_string();
    assert_eq!(command(&plan(&[("package.json", &package)]).build), "rollup");
}

#[test]
fn a_runner_that_is_set_to_bail_is_noted() {
    for (settings, stops) in [
        ((".mocharc.yml", "bail: true\n"), true),
        (("test/mocha.opts", "--ui bdd\n--bail\n"), true),
        (("jest.config.js", "module.exports = { bail: 1 };"), true),
        (("jest.config.js", "module.exports = {\n  // bail: 1,\n};"), false),
        (("demo/.mocharc.yml", "bail: true\n"), false),
    ] {
        let package = ("package.json", r#"{"scripts": {"test": "mocha --bail"}}"#);
        assert_eq!(plan(&[package, settings]).stops_at_a_failure(), stops, "{settings:?}");
    }
    for (test, stops) in [("npm test", true), ("npx mocha --no-bail", false)] {
        let given = crate::project::CommandOverrides { test: Some(test.into()), ..Default::default() };
        let detected =
            plan(&[("package.json", r#"{"scripts": {"test": "mocha"}, "mocha": {"bail": true}}"#)]);
        assert_eq!(detected.overridden(&given, "").stops_at_a_failure(), stops, "{test}");
    }
}
