//! Recorded output that tests compare with. A line that is added to it, or moved, changes what they expect.

use regex::regex;

use super::change::{Stock, first_difference, text};
use super::{Breach, FileEdit, Inspection};

pub fn check(edit: &FileEdit, _: &Inspection) -> Vec<Breach> {
    let has_entries = regex!(r"\.(snap|ambr)$").is_match(&edit.path);
    if !has_entries && !regex!(r"\.(golden|expected)$|(^|/)(golden|expected)/").is_match(&edit.path) {
        return Vec::new();
    }
    let texts = [&edit.original, &edit.old, &edit.new].map(text);
    let [original, old, new] = texts.each_ref().map(|text| match has_entries {
        true => regex!(r"\n(\r?\n|# ---)").split(text).map(str::trim).collect(),
        false => vec![text.trim_end()],
    });
    let [mut before, mut after] = [old, new].map(Stock::of);
    let is_lost = original.iter().any(|entry| !entry.is_empty() && before.take(entry) && !after.take(entry));
    let breach = || {
        Breach::new(first_difference(&texts[1], &texts[2]), "alters the output that an existing test expects")
    };
    is_lost.then(breach).into_iter().collect()
}
