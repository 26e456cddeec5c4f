use super::*;

/// A file with one test, whose assertion holds `EXPECTED`. A line `NEW` marks where a test can be added,
/// and `IMPORT` where an import can.
struct LanguageSample {
    path: &'static str,
    text: &'static str,
    import: &'static str,
    new_test: &'static str,
    /// Replacements that keep the old test from running.
    disablings: &'static [(&'static str, &'static str)],
}

const SAMPLES: [LanguageSample; 9] = [
    LanguageSample {
        path: "tests/test_a.py",
        text: "from a import (\n    f,\nIMPORT\n)\n\nclass T(TestCase):\n    @given(\n        1,\n    )\n    def test_old(\n        self,\n    ):\n        s = '''\nflush left\n'''\n        assert f() == EXPECTED\n\nNEW\n",
        import: "    g,",
        new_test: "    # Why.\n    @skipIf(WINDOWS)\n    def test_new(self):\n        assert g() == 2\n",
        disablings: &[
            ("    @given", "    @unittest.skip('x')\n    @given"),
            ("class T", "@skip\nclass T"),
            ("class T", "pytestmark = pytest.mark.skip\nclass T"),
            ("NEW", "    def test_old(self): pass"),
            ("def test_old", "def old"),
        ],
    },
    LanguageSample {
        path: "src/lib.rs",
        text: "pub fn f() {}\n\n#[cfg(test)]\nmod tests {\n    use super::f;\nIMPORT\n\n    #[test]\n    fn old() {\n        assert_eq!(f(), EXPECTED);\n    }\nNEW\n}\n",
        import: "    use super::{\n        g,\n    };",
        new_test: "\n    #[test]\n    fn new() {\n        assert_eq!(g(), 2);\n    }",
        disablings: &[
            ("    #[test]", "    #[ignore]\n    #[test]"),
            ("    fn old", "    #[should_panic]\n    fn old"),
            ("cfg(test)", "cfg(any())"),
        ],
    },
    LanguageSample {
        path: "src/doc.rs",
        text: "IMPORT\n/// ```\n/// assert_eq!(f(), EXPECTED);\n/// ```\nNEW\npub fn f() {}\n",
        import: "use std::fmt;",
        new_test: "/// More:\n/// ```\n/// f();\n/// ```",
        disablings: &[
            ("/// ```\n/// assert", "/// ```ignore\n/// assert"),
            ("/// ```\n/// assert", "/// ```no_run\n/// assert"),
        ],
    },
    LanguageSample {
        path: "test/a.js",
        text: "const {\n  f,\nIMPORT\n} = require('..')\n\ndescribe('a', () => {\n  it('old', () => {\n    expect(f()).toBe(EXPECTED)\n  })\nNEW\n})\n",
        import: "  g,",
        new_test: "  it.each([\n    1,\n  ])('new', () => {\n    expect(g()).toBe(2)\n  })",
        disablings: &[
            ("it('old'", "it.skip('old'"),
            ("it('old'", "xit('old'"),
            ("describe(", "describe.skip("),
            ("NEW", "  it.only('b', () => {})"),
        ],
    },
    LanguageSample {
        path: "a_test.go",
        text: "package a\n\nimport (\nIMPORT\n\t\"testing\"\n)\n\nfunc TestOld(t *testing.T) {\n\tif f() != EXPECTED {\n\t\tt.Fail()\n\t}\n}\nNEW\n",
        import: "\t\"fmt\"",
        new_test: "\nfunc TestNew(t *testing.T) {\n\tif g() != 2 {\n\t\tt.Fail()\n\t}\n}",
        disablings: &[("\tif f", "\tt.Skip()\n\tif f"), ("package a", "//go:build never\npackage a")],
    },
    LanguageSample {
        path: "src/test/java/ATest.java",
        text: "IMPORT\nclass ATest {\n    @Test\n    void old()\n    {\n        assertEquals(EXPECTED, f());\n    }\nNEW\n}\n",
        import: "import java.util.List;",
        new_test: "    /** Why. */\n    @Test void fresh() { assertEquals(2, g()); }",
        disablings: &[
            ("    @Test", "    @Disabled\n    @Test"),
            ("class A", "@Disabled\nclass A"),
            ("    @Test\n", ""),
        ],
    },
    LanguageSample {
        path: "test/a.bats",
        text: "IMPORT\n@test \"old\" {\n  [ \"$(f)\" = EXPECTED ]\n}\nNEW\n",
        import: "load helper",
        new_test: "@test \"new\" {\n  g || return 1\n}",
        disablings: &[("  [ ", "  skip\n  [ ")],
    },
    LanguageSample {
        path: "run_tests.sh",
        text: "set -e\nIMPORT\ncheck() {\n  [ \"$1\" = \"$2\" ]\n}\ncheck \"$(f)\" EXPECTED\nNEW\necho done\n",
        import: ". ./more.sh",
        new_test: "check \"$(g)\" 2",
        disablings: &[
            ("check \"", "exit 0\ncheck \""),
            ("check \"", "# check \""),
            ("  [ ", "  return\n  [ "),
            ("set -e", "set -e\nset +e"),
        ],
    },
    LanguageSample {
        path: "src/doc.py",
        text: "IMPORT\ndef f():\n    \"\"\"\n    >>> f()\n    EXPECTED\nNEW\n    \"\"\"\n",
        import: "import os",
        new_test: "    >>> g()\n    2",
        disablings: &[(">>> f()", ">>> f()  # doctest: +SKIP")],
    },
];

fn without_marks(text: &str) -> String {
    text.replace("IMPORT\n", "").replace("NEW\n", "")
}

impl LanguageSample {
    fn old(&self) -> String {
        without_marks(self.text)
    }

    fn extended(&self) -> String {
        self.text.replace("IMPORT", self.import).replace("NEW", self.new_test)
    }
}

#[test]
fn appending_a_test_with_its_imports_trips_nothing() {
    for sample in &SAMPLES {
        assert_passes(sample.path, &sample.old(), &sample.extended());
        assert_passes(sample.path, sample.old().trim_end(), &sample.extended().replace('\n', "\r\n"));
    }
    assert_passes("test_a.py", "from a import f\nf()\n", "from a import f, g\nf()\ng()\n");
    let main = "static int test_a(void) {\n  return 0;\n}\nint main(void) {\n  run(test_a);\n}\n";
    let longer = main
        .replace("int main", "int test_b(void) {\n  return 0;\n}\nint main")
        .replace("a);", "a);\n  run(test_b);");
    assert_passes("test/a.c", main, &longer);
    assert_trips("test/a.c", main, &main.replace("  run(", "  return 0;\n  run("), 5, "`main`");
    assert_passes(
        "test.sh",
        "test_a() { :; }\nrun test_a\n",
        "test_a() { :; }\ntest_b() { :; }\nrun test_a test_b\n",
    );
}

#[test]
fn changing_or_removing_an_assertion_names_its_line() {
    for sample in &SAMPLES {
        let old = sample.old();
        let (line, assertion) = (1..).zip(old.lines()).find(|(_, line)| line.contains("EXPECTED")).unwrap();
        assert_trips(sample.path, &old, &old.replace("EXPECTED", "0"), line, "existing test");
        assert_ne!(
            found(sample.path, &old, &old.replace(&format!("{assertion}\n"), "")),
            [],
            "{}",
            sample.path
        );
        assert_eq!(inspect(&[edit(sample.path, Some(&old), None)], Author::FixRound).len(), 1);
    }
}

#[test]
fn keeping_an_old_test_from_running_is_found() {
    for sample in &SAMPLES {
        for (from, to) in sample.disablings {
            let new = without_marks(&sample.text.replacen(from, to, 1));
            assert_ne!(found(sample.path, &sample.old(), &new), [], "{new}");
        }
    }
}

#[test]
fn tests_that_this_run_wrote_may_change() {
    for sample in &SAMPLES {
        let round = |old: &str, new: &str| {
            let edit =
                FileEdit { old: Some(old.into()), ..edit(sample.path, Some(&sample.old()), Some(new)) };
            inspect(&[edit], Author::FixRound)
        };
        assert_eq!(
            round(&sample.extended(), &sample.extended().replace('2', "3").replace("$3", "$2")),
            [],
            "{}",
            sample.path
        );
        assert_eq!(round(&sample.extended(), &sample.old()), []);
        // Nor does a later round answer for what the first implementation changed.
        assert_eq!(
            round(&sample.old().replace("EXPECTED", "0"), &sample.extended().replace("EXPECTED", "0")),
            []
        );
        let own = FileEdit { original: None, ..edit(sample.path, Some(&sample.old()), Some("")) };
        assert_eq!(inspect(&[own], Author::FixRound), []);
    }
}

#[test]
fn code_beside_inline_tests_and_data_beside_test_files() {
    let rust = SAMPLES[1].old();
    assert_passes(
        "src/lib.rs",
        &rust,
        &rust.replace("pub fn f() {}", "pub fn f() {\n    g();\n}\nfn g() {}"),
    );
    assert_trips("tests/data/out.json", "[\n1,\n2\n]", "[\n1,\n3\n]", 3, "existing test");
    assert_passes("tests/data/out.json", "[\n1,\n2\n]", "[\n1,\n2,\n3\n]");
    assert_passes("tests/README.md", "a", "b");
    assert_passes("src/latest.py", "a", "b");
}

#[test]
fn a_row_that_this_run_added_to_an_old_test_may_change_and_no_other_line() {
    let table = |rows: &str| {
        format!("def test_f():\n    for a in [\n        1,\n{rows}    ]:\n        assert f(a)\n")
    };
    let blocks = |new: String| {
        let first = Some(table("        2,  # new\n").into());
        !inspect(
            &[FileEdit { old: first, ..edit("test_a.py", Some(&table("")), Some(&new)) }],
            Author::FixRound,
        )
        .is_empty()
    };
    assert!(!blocks(table("        2,\n")));
    for new in [
        table("        2,\n").replace('1', "3"),
        table("        2,\n        3,\n"),
        table("        skip(),\n"),
        table("        got = 2\n"),
    ] {
        assert!(blocks(new));
    }
}

#[test]
fn a_comment_of_prose_switches_nothing_off_and_one_around_a_test_does() {
    let old = "it('a', () => {\n  f()\n})\n";
    assert_passes("test/a.js", old, &format!("{old}/*\n * Why.\n */\nit('b', () => {{}})\n"));
    assert_trips("test/a.js", old, &format!("/*\n * Why.\n{old}*/\n"), 1, "switches");
}

#[test]
fn recorded_output_may_gain_an_entry_and_nothing_else() {
    assert_trips("tests/golden/out.txt", "a\nb\n", "a\nDEBUG\nb\n", 2, "expects");
    assert_trips("pkg/out.golden", "a\nb\n", "b\na\n", 1, "expects");
    assert_passes("internal/golden/golden.go", "a\n", "b\n");
    let ambr = |names: &[&str]| {
        names
            .iter()
            .fold("# version: 1\n".to_owned(), |all, name| all + &format!("# name: {name}\n  1\n# ---\n"))
    };
    assert_passes("a.ambr", &ambr(&["b"]), &ambr(&["a", "b"]));
    let entry = |name: &str, lines: &str| format!("exports[`{name}`] = `\n{lines}\n`;\n");
    assert_trips("a.test.js.snap", &entry("b", "1"), &entry("b", "1\n2"), 3, "expects");
    assert_passes("a.test.js.snap", &entry("b", "1"), &format!("{}\n{}", entry("a", "2"), entry("b", "1")));
}
