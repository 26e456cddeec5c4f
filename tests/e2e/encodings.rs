//! Files that are not plain UTF-8 with line feeds come through a fix whole, or the run is not verified.

use runner_fakes::model::{FakeModel, Reply, Script, edit, read, shell, write};
use runner_policy::encoding::Encoding;

use crate::harness::{Ran, World};
use crate::sample;

const LATIN1: &[u8] = b"size=Gr\xF6\xDFe\nmean=rounded\n";

/// The right fix and `more`, on the sample with `files`.
fn fix(files: &[(&str, &[u8])], more: Vec<Reply>) -> (World, FakeModel, Ran) {
    let mut world = World::new();
    sample::plant(&world);
    // One commit each, so that a later `.gitattributes` finds the earlier files as they are.
    for (name, bytes) in files {
        world.write(format!("repo/{name}"), bytes);
        world.git(&["add", name]);
        world.git(&["commit", "-qm", name]);
    }
    let model = world.model(Script::fixing(sample::fix_and(more)));
    let ran = world.fix(&[]);
    (world, model, ran)
}

#[test]
fn the_file_tools_keep_what_a_read_does_not_show_and_the_reviewer_reads_it() {
    let (utf16, marked) = (Encoding::Utf16Le, Encoding::Utf8WithMark);
    let (world, model, ran) = fix(
        &[
            ("a.rc", &utf16.encode("é\r\nold\r\n")),
            ("b.cs", &marked.encode("a\r\nb\nc\r\n")),
            ("c.ini", LATIN1),
        ],
        vec![
            read("a.rc"),
            edit("a.rc", "é\nold", "é\nnöw"),
            write("b.cs", "a\nb\nC\n"),
            read("c.ini"),
            write("c.ini", "size=Gr\u{FFFD}\u{FFFD}e\nmean=exact\n"),
            edit("c.ini", "rounded", "ungefähr"),
            edit("c.ini", "rounded", "exact"),
        ],
    );
    world.git(&["apply", ran.verified().run_dir().join("fix.patch").to_str().unwrap()]);
    let stored = |name| std::fs::read(world.path("repo").join(name)).unwrap();
    assert_eq!(stored("a.rc"), utf16.encode("é\r\nnöw\r\n"));
    assert_eq!(stored("b.cs"), marked.encode("a\r\nb\nC\r\n"));
    assert_eq!(stored("c.ini"), b"size=Gr\xF6\xDFe\nmean=exact\n");

    let told = model.requests_for("submit_fix").pop().unwrap().told();
    assert!(told.contains("The file is UTF-16LE") && told.contains("The file is not UTF-8"), "{told}");
    assert_eq!(told.matches("iconv -f").count(), 4, "{told}");
    let review = model.requests_for("submit_review").pop().unwrap();
    let diff = review.prompt();
    assert!(
        diff.contains("+nöw") && diff.contains("Gr\\xf6\\xdfe") && !diff.contains("GIT binary"),
        "{diff}"
    );
}

#[test]
fn damage_done_with_the_shell_is_a_blocker_unless_git_s_attributes_ask_for_it() {
    let crlf = b"a\r\nb\r\n";
    let attributes = b"old.txt text\n*.bat eol=crlf\n";
    let (_world, _model, ran) = fix(
        &[
            ("c.ini", LATIN1),
            ("dos.txt", crlf),
            ("old.txt", crlf),
            (".gitattributes", attributes),
            ("a.bat", crlf),
        ],
        vec![
            shell(
                "LC_ALL=C sed -i 's/[^ -~]/?/g' c.ini; sed -i 's/\\r//' dos.txt; printf 'a\\nc\\n' > a.bat",
            ),
            edit("old.txt", "b", "c"),
        ],
    );
    let result = ran.ends("needs_human", "guardrails_failed").json();
    let files: Vec<_> = result["findings"].as_array().unwrap().iter().map(|it| &it["file"]).collect();
    assert_eq!(files, ["c.ini", "dos.txt"], "{result}");
}
