//! Any output of tests or lint can be read, a failing command is never green, and nothing vanishes
//! or turns up when it is compared with itself.
#![no_main]

use runner_analysis::project::Check;
use runner_analysis::results::{Exit, Transcript, check_run};
use runner_analysis::verdict::{Verdict, judge};
use runner_record::event::{CheckEnd, CheckEvidence, CommandKind};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut transcript = Transcript::default();
    transcript.push(bytes);
    let (output, cut) = transcript.finish();
    let reports = bytes.starts_with(b"<").then(|| output.clone()).into_iter().collect();
    let exit = Exit { code: (bytes.len() % 2) as i32, output, reports, cut, ..Exit::default() };
    for kind in [CommandKind::Test, CommandKind::Lint] {
        let run = check_run(&Check { keeps_going: true, ..Check::plain(kind, "", "") }, &exit);
        assert!(exit.code == 0 || run.end != CheckEnd::Passed);
        let (check, origin, source, command, rewritten) = Default::default();
        let (base, head) = (vec![run.clone(), run.clone()], vec![run]);
        let evidence = CheckEvidence {
            kind,
            check,
            origin,
            source,
            command,
            base,
            head,
            rewritten,
            base_version: false,
        };
        assert!(!matches!(judge(&evidence).verdict, Verdict::Worse(_)));
    }
});
