//! Output that is too long to keep whole.

use super::*;

fn streamed(pieces: &[&str], code: i32) -> (CheckRun, usize) {
    let mut transcript = Transcript::default();
    pieces.iter().flat_map(|piece| piece.as_bytes().chunks(4099)).for_each(|bytes| transcript.push(bytes));
    let (output, cut) = transcript.finish();
    let kept = output.as_data().len();
    (check_run(&runner(), &Exit { code, output, cut, ..Exit::default() }), kept)
}

#[test]
fn no_runner_loses_a_result_between_floods_of_output() {
    let lines = format!("{}\n", "x".repeat(99)).repeat(12_000);
    let (flood, one_line) = (lines.repeat(2), format!("{}\n", "x".repeat(1 << 20)));
    let all =
        SUITES.iter().map(|(name, ..)| *name).filter(|name| !name.contains("junit") && *name != "go-json");
    let samples: Vec<_> = all.map(sample).collect();
    let (noise, mut pieces) = (&lines[..100_000], vec![&*flood, &one_line]);
    samples.iter().for_each(|sample| pieces.extend([sample, noise]));
    let (loud, kept) = streamed(&pieces, 1);
    assert!(kept < flood.len(), "{kept}");
    assert_eq!((loud.tests, loud.cut), (read(&samples.join(&lines[..100]), 1).tests, false));
}

#[test]
fn results_past_the_limit_are_known_to_be_missing() {
    let mut transcript = Transcript::default();
    let line = format!("ok 1 - {}\n", "x".repeat(3000));
    (0..PARSED_BYTES / 2500).for_each(|_| transcript.push(line.as_bytes()));
    let (output, cut) = transcript.finish();
    assert!(cut && output.as_data().len() < PARSED_BYTES + 100_000);
    let green = CheckRun { cut, ..run("+a") };
    assert_eq!(compare(&green, &green), "?");
}
