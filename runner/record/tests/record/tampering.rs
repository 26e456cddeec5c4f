//! Edits to a sealed folder.

use runner_record::attestation::SigningKey;
use runner_record::folder::*;
use runner_record::observer::{ObserverRule, RuleStatus};

use crate::sample::{self, Sample, alone, assert_fails, failures, verify};

#[test]
fn a_good_folder_leaves_unknown_only_what_was_not_given() {
    let sample = Sample::fixed();
    let dir = sample.seal();
    let not_passed = |options| {
        let rule_results = verify(&dir, &options);
        assert_eq!(rule_results.iter().map(|verdict| verdict.check).collect::<Vec<_>>(), ObserverRule::ALL);
        assert_eq!(rule_results.require(), Ok(()));
        rule_results.iter().filter(|it| it.status != RuleStatus::Pass).map(|it| it.check).collect::<Vec<_>>()
    };
    assert_eq!(not_passed(alone()), [ObserverRule::Base, ObserverRule::Signature, ObserverRule::Rerun]);
    assert_eq!(not_passed(sample.options()), [ObserverRule::Signature, ObserverRule::Rerun]);
}

#[test]
fn any_edit_to_any_sealed_file_fails_signed_or_not() {
    let sample = Sample::fixed();
    let key_file = sample.root.path().join("key.pem");
    SigningKey::generate(&key_file).unwrap();
    for key in [None, Some(SigningKey::load(&key_file).unwrap())] {
        let dir = sample.folder();
        sample::seal(&dir, &sample.events, key);
        for name in DIGESTED.into_iter().chain([EVENTS, ATTESTATION]) {
            let check = match name {
                EVENTS => "chain",
                ATTESTATION => "attestation",
                _ => "files",
            };
            let path = dir.join(name);
            let good = std::fs::read(&path).unwrap();
            let mut flipped = good.clone();
            flipped[good.len() / 2] ^= 1;
            for bad in [flipped, [&good[..], b"\n"].concat(), good[..good.len() - 1].to_vec(), Vec::new()] {
                std::fs::write(&path, bad).unwrap();
                assert_fails(&dir, &alone(), check, name);
            }
            std::fs::remove_file(&path).unwrap();
            assert_fails(&dir, &alone(), check, name);
            std::fs::write(&path, good).unwrap();
        }
        assert_eq!(failures(&dir, &alone()), "");
    }
}

#[test]
fn a_log_that_is_cut_reordered_or_respelled_fails() {
    let sample = Sample::fixed();
    let dir = sample.seal();
    let good = std::fs::read_to_string(dir.join(EVENTS)).unwrap();
    let lines: Vec<_> = good.split_inclusive('\n').collect();
    let mut swapped = lines.clone();
    swapped.swap(4, 5);
    for (bad, why) in [
        (lines[..lines.len() - 1].concat(), "not closed"),
        (lines[1..].concat(), "line 1"),
        ([&lines[..7], &lines[8..]].concat().concat(), "line 8"),
        (swapped.concat(), "line 5"),
        (good.replace('\n', "\r\n"), "line 1"),
        (good.replace("\"passed\":false", "\"passed\":true"), "hash does not follow"),
        (good.clone() + lines[3], "hash does not follow"),
    ] {
        std::fs::write(dir.join(EVENTS), bad).unwrap();
        assert_fails(&dir, &alone(), "chain", why);
    }
}

#[test]
fn an_edited_result_names_its_field() {
    let sample = Sample::fixed();
    let dir = sample.seal();
    let good = std::fs::read_to_string(dir.join(RESULT)).unwrap();
    for (from, to, field) in
        [("\"passed\": 41", "\"passed\": 42", "`tests`"), ("\"waived\"", "\"other\"", "`waived`")]
    {
        std::fs::write(dir.join(RESULT), good.replace(from, to)).unwrap();
        assert_fails(&dir, &alone(), "result", field);
    }
}

#[test]
fn new_files_are_welcome_but_not_under_a_sealed_name_or_as_a_link() {
    let mut sample = Sample::new(runner_record::event::RunKind::Fix);
    sample.decide(runner_record::event::Outcome::NoChange, Vec::new());
    let dir = sample.seal();
    std::fs::write(dir.join("publication.json"), "{}").unwrap();
    assert_eq!(failures(&dir, &alone()), "");

    std::fs::write(dir.join(PATCH), "diff --git a/x b/x\n").unwrap();
    assert_fails(&dir, &alone(), "files", "fix.patch was changed");
    std::fs::write(dir.join(PATCH), "").unwrap();

    std::fs::write(dir.join(BUNDLE), "").unwrap();
    assert_fails(&dir, &alone(), "files", &format!("{BUNDLE} was added"));
    std::fs::remove_file(dir.join(BUNDLE)).unwrap();

    std::fs::rename(dir.join(SUMMARY), dir.join("elsewhere")).unwrap();
    std::os::unix::fs::symlink("elsewhere", dir.join(SUMMARY)).unwrap();
    assert_fails(&dir, &alone(), "files", "not a plain file");
}
