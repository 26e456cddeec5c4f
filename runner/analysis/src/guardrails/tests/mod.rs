//! Each guardrail, through `check`.

mod damage;
mod old_tests;

use runner_record::event::Severity;

use super::*;

fn edit(path: &str, old: Option<&str>, new: Option<&str>) -> FileEdit {
    let bytes = |text: Option<&str>| text.map(|text| text.as_bytes().to_vec());
    FileEdit { path: path.to_owned(), original: bytes(old), old: bytes(old), new: bytes(new) }
}

fn inspect(edits: &[FileEdit], author: Author) -> Vec<Finding> {
    check(&GuardrailInput { edits, author, policy: &Policy::default() })
}

/// The line and message of each finding against a fix round.
fn found(path: &str, old: &str, new: &str) -> Vec<(u32, String)> {
    let findings = inspect(&[edit(path, Some(old), Some(new))], Author::FixRound);
    for finding in &findings {
        assert!(finding.blocks() && !finding.auto_fixable);
        assert_eq!(finding.file.as_ref().unwrap().as_data(), path);
    }
    findings.into_iter().map(|one| (one.line.unwrap_or(0), one.message.as_data().to_owned())).collect()
}

#[track_caller]
fn assert_trips(path: &str, old: &str, new: &str, line: u32, says: &str) {
    let found = found(path, old, new);
    assert!(found.iter().any(|one| one.0 == line && one.1.contains(says)), "{found:?} for {path}:\n{new}");
}

#[track_caller]
fn assert_passes(path: &str, old: &str, new: &str) {
    assert_eq!(found(path, old, new), [], "{path}:\n{new}");
}

#[test]
fn the_author_decides_how_much_a_weakened_check_weighs() {
    let edits = [edit("a.py", Some("x\n"), Some("x  # noqa\n")), edit("CODEOWNERS", None, Some("* @a\n"))];
    let severities = |author| inspect(&edits, author).iter().map(|one| one.severity).collect::<Vec<_>>();
    assert_eq!(severities(Author::First), [Severity::Blocker, Severity::Warning]);
    assert_eq!(severities(Author::FixRound), [Severity::Blocker, Severity::Blocker]);
}

#[test]
fn a_protected_path_may_only_be_put_back() {
    assert_trips(".github/workflows/ci.yml", "a\nb\n", "a\nc\n", 2, "protected path");
    assert_eq!(inspect(&[edit("docs/CODEOWNERS", Some("a"), None)], Author::First).len(), 1);
    let restored = FileEdit { old: Some(b"b".to_vec()), ..edit(".runner.toml", Some("a"), Some("a")) };
    assert_eq!(inspect(&[restored], Author::FixRound), []);
}

#[test]
fn what_a_protected_link_leads_to_is_protected() {
    let links = [
        ("CLAUDE.md", "docs/current"),
        ("docs/current", "./guide.md"),
        (".github/workflows", "../ci/"),
        ("AGENTS.md", "../README.md"),
        ("src/loop", "."),
    ];
    let links = Links::new(links.map(|(path, target)| (path.to_owned(), target.to_owned())));
    let is_protected = |path| protected_by_link(path, &links, &Policy::default()).is_some();
    assert!(is_protected("docs/guide.md") && is_protected("ci/test.yml"));
    assert!(!is_protected("circle.py") && !is_protected("README.md") && !is_protected("src/a.py"));
}

#[test]
fn secrets_are_found_and_never_repeated() {
    let random = "q7Zp2Lk9Xw4Rt6Bn8Vc3Md5Hs1Jf0Gy7Ua2E";
    for line in [
        format!("t = 'ghp_{random}'"),
        format!("t = 'ghp_{random}EXAMPLE'"),
        format!("id: AKIA{}", random[..16].to_uppercase()),
        format!("key = \"sk-ant-api03-{random}\""),
        format!("-----BEGIN RSA {} KEY-----", "PRIVATE"),
        format!("DB_PASSWORD={random}"),
        format!("url = 'postgres://me:{random}@example.com'"),
    ] {
        assert_trips("a.py", "x\n", &format!("x\n{line}\n"), 2, "secret");
        assert!(!found("a.py", "", &line)[0].1.contains(&random[..8]));
        assert_passes("a.py", &line, &format!("  {line}"));
    }
    for line in [
        "password = 'not-a-real-password-123'",
        "token = parse_base64_token_v2",
        "api_key = os.environ['KEY']",
        &format!("id = '{}IOSFODNN7EXAMPLE'", "AKIA"),
    ] {
        assert_passes("a.py", "", line);
    }
    let header = format!("'-----BEGIN EC {} KEY-----'", "PRIVATE");
    assert_passes("a.py", "", &format!("if pem.startswith({header}):"));
    assert_trips("a.py", "", &format!("pem = [{header},\n'{random}{random}']"), 1, "private key");
    let with_body = |body: &str| format!("pem = [{header},\n'{body}']");
    let body_alone = FileEdit {
        old: Some(with_body("fake").into()),
        ..edit("a.py", None, Some(&with_body(&random.repeat(2))))
    };
    assert_eq!(inspect(&[body_alone], Author::FixRound).len(), 1);
    assert_passes("a.py", "", &format!("sha = '{random}'"));
}

#[test]
fn invisible_characters_are_found_unless_they_were_there() {
    for (c, code) in
        [('\u{202E}', "U+202E"), ('\u{200B}', "U+200B"), ('\u{E0041}', "U+E0041"), ('\r', "U+000D")]
    {
        assert_trips("a.js", "x\n", &format!("x\na{c}b\n"), 2, code);
        assert_passes("a.js", &format!("a{c}b"), &format!("a{c}c"));
    }
    assert_passes(
        "a.js",
        "",
        "\u{FEFF}é 日本 \u{2139}\u{FE0F} 1\u{FE0F}\u{20E3} \u{2764}\u{FE0F} \u{1F469}\u{200D}\u{1F4BB}\r\n\tx",
    );
    assert_eq!(inspect(&[edit("a\u{202E}.js", None, Some("x"))], Author::First).len(), 1);
}

#[test]
fn binaries_that_would_pass_unread_are_found() {
    assert_eq!(inspect(&[edit("tests/blob.bin", None, Some("\0"))], Author::First).len(), 1);
    assert_trips("a.py", "x", "x\0", 0, "into a binary");
    assert_trips("logo.png", "\0a", "\0b", 0, "rewrites a binary");
    assert!(!inspect(&[edit("logo.png", Some("\0a"), Some("\0b"))], Author::First)[0].blocks());
}

#[test]
fn size_counts_what_changed_and_not_the_files_that_hold_it() {
    let large = "a line of some length\n".repeat(60_000);
    assert_passes("a.txt", &large, &format!("one more\n{large}"));
    assert_trips("a.txt", "", &large, 0, "patch.max_bytes");
    let many: Vec<_> = (0..=100).map(|n| edit(&format!("f{n}"), None, Some("x"))).collect();
    assert!(inspect(&many, Author::First)[0].message.as_data().contains("patch.max_files"));
    assert_eq!(inspect(&many[1..], Author::First), []);
}

#[test]
fn suppressions_are_found_in_every_language() {
    for line in [
        "x  # noqa: E501",
        "x  # type: ignore",
        "x  # pragma: no cover",
        "#[allow(dead_code)]",
        "#![cfg_attr(test, allow(unused))]",
        "// eslint-disable-next-line",
        "/* istanbul ignore next */",
        "// @ts-ignore",
        "x() //nolint:errcheck",
        "@SuppressWarnings(\"all\")",
        "# shellcheck disable=SC2086",
        "x(); // NOLINT",
    ] {
        assert_trips("src/a", "a\n", &format!("a\n{line}\n"), 2, "suppression");
        assert_passes("src/a", line, &format!("  {line}"));
        assert_passes("README.md", "", line);
    }
    assert_trips("a.py", "x  # noqa: E501", "x  # noqa: E501,F401", 1, "suppression");
    let allowed = "#![allow(\n    dead_code, // Why.\n)]\n";
    assert_trips("a.rs", allowed, &allowed.replace("\n)", "\n    unused,\n)"), 3, "the lint unused");
    assert_trips("a.rs", "#![deny(missing_docs)]\nx", "x", 1, "the lint missing_docs");
    assert_passes("a.rs", "#![warn(missing_docs)]", "#![deny(missing_docs)]");
    let flags = "CFLAGS = -Wall\nCFLAGS += -Werror\n";
    assert_trips("Makefile", flags, &flags.replace("CFLAGS +", "# CFLAGS +"), 2, "the lint -Werror");
    assert_trips("Makefile", flags, &flags.replace("-Wall", "-Wall -Wno-unused"), 1, "the lint -Wno-unused");
    assert_passes("Makefile", flags, &flags.replace("-Wall", "-Wextra -Wall"));
    assert_passes("a.rs", "", "let x = y.expect(\"allow(it)\");");
}

#[test]
fn only_the_test_and_lint_parts_of_a_manifest_are_guarded() {
    for (path, old, harmless, harmful, line) in [
        (
            "pyproject.toml",
            "[project]\nversion = 'A'\n[tool.pytest.ini_options]\naddopts = 'B'\n",
            "A",
            "B",
            4,
        ),
        ("web/package.json", "{\"version\": \"A\",\n\"scripts\": {\"test\": \"B\"}}", "A", "B", 2),
        ("Cargo.toml", "[dependencies]\na = 'A'\n[lints.clippy]\nall = 'B'\n", "A", "B", 4),
        ("setup.cfg", "[flake8]\n\nignore = B\n[metadata]\nname = A\n", "A", "B", 3),
        ("Makefile", "all:\n\tcc A\ntest: all\n\t./B\n", "A", "B", 4),
        ("CMakeLists.txt", "add_test(Q q)\nset_tests_properties(q PROPERTIES WILL_FAIL 0)", "Q", "0", 2),
        ("pom.xml", "<version>A</version>\n<skipTests>B</skipTests>", "A", "B", 2),
        ("build.gradle", "version = 'A'\ntest {\n  include 'B'\n}\n", "A", "B", 3),
    ] {
        let changed = old.replace(harmless, "other");
        assert_passes(path, old, &changed);
        assert_trips(path, old, &changed.replace(harmful, "other"), line, "configuration");
    }
    for path in [
        "tests/conftest.py",
        ".eslintignore",
        "jest.config.js",
        "ruff.toml",
        ".shellcheckrc",
        "eslint-suppressions.json",
    ] {
        assert_eq!(inspect(&[edit(path, None, Some(""))], Author::FixRound).len(), 1, "{path}");
    }
}

#[test]
fn a_byte_order_mark_hides_no_secret() {
    let line = format!("key = AKIA{}\n", "Q7".repeat(8));
    let utf16 = runner_policy::encoding::Encoding::Utf16Le.encode(&line);
    for bytes in [utf16, [b"\xFF\xFE\n", line.as_bytes()].concat()] {
        let edit = FileEdit { path: "a.sh".into(), new: Some(bytes), ..FileEdit::default() };
        let findings = inspect(&[edit], Author::First);
        assert!(findings.iter().any(|it| it.message.as_data().contains("a secret")), "{findings:?}");
    }
}

#[test]
fn a_joiner_passes_only_where_its_script_needs_it() {
    for word in ["فایل\u{200C}ها", "PDF\u{200C}ها", "क्\u{200D}ष", "അവന്\u{200D}", "ශ්\u{200D}රී", "ไป\u{200B}มา"]
    {
        assert_passes("a.json", "", &format!("\"{word}\""));
    }
    for word in ["fi\u{200C}les", "фа\u{200C}йл", "فایل\u{200C}", "فایل\u{200C}\u{200C}ها", "ها x\u{200C}y"]
    {
        assert_trips("a.json", "", &format!("\"{word}\""), 1, "U+200C");
    }
}
