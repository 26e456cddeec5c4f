//! pre-commit's hooks.

use super::*;

#[test]
fn a_hook_comes_from_its_package_at_its_revision_with_the_project_s_own_settings() {
    let config = "exclude: ^vendor/\nrepos:
- repo: https://forge.example/ruff-pre-commit\n  rev: 0123abc  # frozen: v0.6.9\n  hooks: [{id: ruff, args: [--fix], files: ^src/}]
- repo: https://forge.example/mirrors-mypy\n  rev: v1.8.0\n  hooks: [{id: mypy, additional_dependencies: [attrs]}, {id: black, stages: [manual]}]
- repo: https://forge.example/own\n  rev: v1.0\n  hooks: [{id: unheard-of}]
- repo: local\n  hooks: [{id: own, name: own, entry: ./own.sh, language: script}]";
    let ci = "on: pull_request\njobs: {a: {steps: [{run: pre-commit run --all-files}]}}";
    let plan = plan(&[
        (".pre-commit-config.yaml", config),
        (CI, ci),
        ("ruff.toml", ""),
        ("own.sh", "#!/bin/sh"),
        PYTEST,
    ]);
    assert_eq!(
        lint(&plan),
        ["ruff", "mypy", "own"].map(|id| format!("pre-commit run --all-files {id}")).join("\n")
    );
    let written = [
        r#"["ruff==0.6.9"]"#,
        r#""args":["--fix"]"#,
        r#""files":"^src/""#,
        r#""exclude":"^vendor/""#,
        r#"["mypy==1.8.0","attrs"]"#,
    ];
    assert_has(&setup(&plan), &written, &["black", "forge.example"]);
    assert_eq!(
        plan.not_checked.iter().map(|(_, one)| one.check.as_data()).collect::<Vec<_>>(),
        ["pre-commit run --all-files unheard-of"]
    );
    assert_eq!(plan.jobs[1].steps[2].scripts, ["own.sh"]);
}
