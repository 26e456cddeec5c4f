use runner_policy::encoding::Encoding;

use super::*;

const GERMAN: &str = "# Größen\nsize = \"Maße\"\nmean = rounded\n";

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

fn said(original: impl AsRef<[u8]>, new: impl AsRef<[u8]>) -> String {
    let findings = damage("a.txt", original.as_ref(), new.as_ref());
    assert!(findings.iter().all(|one| one.blocks() && !one.auto_fixable));
    findings.iter().map(|one| one.message.as_data()).collect()
}

#[test]
fn text_that_went_through_the_wrong_encoding_is_found() {
    let (old, utf16) = (latin1(GERMAN), Encoding::Utf16Le.encode(GERMAN));
    let misread: String = GERMAN.bytes().map(char::from).collect();
    for (found, says) in [
        (said(&old, String::from_utf8_lossy(&old).as_bytes()), "U+FFFD"),
        (said(GERMAN, GERMAN.replace('ö', "\u{FFFD}")), "U+FFFD"),
        (said(&utf16, Encoding::Utf16Le.encode(&GERMAN.replace('ö', "\u{FFFD}"))), "U+FFFD"),
        (said(&old, GERMAN), "writes UTF-8"),
        (said(&old, [&old, "x = ungefähr\n".as_bytes()].concat()), "writes UTF-8"),
        (
            said(b"a = \x93\xFA\x96\x7B\n", [b"a = \x93\xFA\x96\x7B", "語\n".as_bytes()].concat()),
            "writes UTF-8",
        ),
        (said(GERMAN, &old), "another encoding into"),
        (said(GERMAN, misread), "garbles"),
        (said(&old, GERMAN.replace(['ö', 'ß'], "?")), "question marks"),
        (said("x = 1 # Größe\n", "x = 2 # Gr??e\n"), "question marks"),
        (said("a = '日本'\n", "a = '??'\n"), "question marks"),
        (said(&old, GERMAN.replace(['ö', 'ß'], "")), "strips"),
        (said(GERMAN, GERMAN.replace('ö', "o").replace('ß', "ss")), "strips"),
        (said(&utf16, GERMAN), "byte-order mark"),
        (said(GERMAN, &utf16), "byte-order mark"),
        (said(format!("\u{FEFF}{GERMAN}"), GERMAN), "byte-order mark"),
    ] {
        assert!(found.contains(says), "{says}: {found}");
    }
}

#[test]
fn to_edit_non_ascii_text_on_purpose_is_no_damage() {
    for new in [
        "mean = rounded\n",
        "# Größen\nmean = ungefähr\n",
        "# Sizes\nsize = \"Measures\"\nmean = rounded\n",
        "# Grüße\nsize = \"Masse\"\nmean = a ? b : c\n",
        "# Gr\\u00f6\\u00dfen\nsize = \"Ma\\u00dfe\"\nmean = rounded\n",
    ] {
        assert_eq!(said(GERMAN, new), "", "{new}");
        assert_eq!(said(latin1(GERMAN), latin1(new)), "", "{new}");
    }
    for (old, new) in [
        ("print('done ✅')\n", "print('done ')\n"),
        ("say “hello”\u{A0}now\n", "say \"hello\" now\n"),
        ("\u{441}ount = 1\n", "count = 1\n"),
        ("why？\n", "why?\n"),
        ("a\n日本語\n", "a\n\n"),
        ("é\n", "é\nbad = '\u{FFFD}', 'Ã©'\n"),
        ("GrÃ¶ÃŸe\n", "Größe\n"),
        ("a\n", "\u{FEFF}a\né\n"),
    ] {
        assert_eq!(said(old, new), "", "{new}");
    }
}

#[test]
fn flipped_line_ends_are_found_and_edited_lines_are_not() {
    let lines =
        |range: std::ops::Range<u32>, end: &str| range.map(|n| format!("{n}{end}")).collect::<String>();
    let mixed = lines(0..70, "\n") + &lines(70..100, "\r\n");
    for (old, new) in [
        (lines(0..3, "\r\n"), lines(0..3, "\n")),
        (lines(0..3, "\n"), lines(0..3, "\r\n") + "x\n"),
        (lines(0..3, "\r"), lines(0..3, "\n")),
        (lines(0..1, "\r\n"), lines(5..7, "\n")),
        (mixed.clone(), lines(0..100, "\n")),
    ] {
        assert!(said(&old, &new).contains("line ends"), "{new:?}");
        assert!(said(Encoding::Utf16Be.encode(&old), Encoding::Utf16Be.encode(&new)).contains("line ends"));
    }
    assert_eq!(said(&mixed, lines(0..70, "\n")), "");
    assert_eq!(said(&mixed, mixed.replace("70\r", "70")), "");
    assert_eq!(said("a", "a\r\nb\r\n"), "");
}

#[test]
fn the_other_guardrails_read_utf16() {
    let utf16 = |text: &str| Some(Encoding::Utf16Le.encode(text));
    let inspect = |original: Option<Vec<u8>>, new| {
        let edit = FileEdit { path: "a.ps1".into(), old: original.clone(), original, new: utf16(new) };
        inspect(&[edit], Author::FixRound)
    };
    assert_eq!(inspect(utf16("a\r\n"), "a\r\nb\r\n"), []);
    assert_eq!(inspect(None, "a\r\n"), []);
    let token = format!("a\r\nghp_{}\r\n", "q7Zp2Lk9Xw".repeat(4));
    for (new, says) in
        [(&*token, "secret"), ("a\r\nb\u{202E}\r\n", "U+202E"), ("a\r\nb # noqa", "suppression")]
    {
        let [finding] = &inspect(utf16("a\r\n"), new)[..] else { panic!("{says}") };
        assert!(finding.line == Some(2) && finding.message.as_data().contains(says), "{finding:?}");
    }
}
