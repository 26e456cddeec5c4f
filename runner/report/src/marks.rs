//! Which parts of a changed line differ from the line that it replaces.

/// Past this many words the comparison gets slow, and the marks would say little.
const MAX_WORDS: usize = 200;

/// `line` in pieces, each with whether `other` lacks it. One unmarked piece when the two have little in common.
pub fn pieces<'a>(line: &'a str, other: &str) -> Vec<(&'a str, bool)> {
    let (ours, theirs) = (words(line), words(other));
    if ours.len().max(theirs.len()) > MAX_WORDS {
        return vec![(line, false)];
    }
    // The bytes that ours[i..] and theirs[j..] have in common, at best.
    let mut common = vec![vec![0; theirs.len() + 1]; ours.len() + 1];
    for (i, word) in ours.iter().enumerate().rev() {
        for j in (0..theirs.len()).rev() {
            let matched = if *word == theirs[j] { common[i + 1][j + 1] + word.len() } else { 0 };
            common[i][j] = matched.max(common[i + 1][j]).max(common[i][j + 1]);
        }
    }
    let indent = line.len() - line.trim_start().len();
    if 2 * common[0][0].saturating_sub(indent) < line.trim_start().len().min(other.trim_start().len()) {
        return vec![(line, false)];
    }
    let (mut pieces, mut start, mut end, mut j) = (Vec::new(), 0, 0, 0);
    for (i, word) in ours.iter().enumerate() {
        while j < theirs.len() && *word != theirs[j] && common[i][j + 1] >= common[i + 1][j] {
            j += 1;
        }
        let is_new = theirs.get(j) != Some(word);
        j += usize::from(!is_new);
        if pieces.pop_if(|(_, was_new)| *was_new == is_new).is_none() {
            start = end;
        }
        end += word.len();
        pieces.push((&line[start..end], is_new));
    }
    pieces
}

/// Runs of letters and digits, and every other character alone.
fn words(mut line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = line.chars().next() {
        let length = line.find(|c: char| !c.is_alphanumeric()).unwrap_or(line.len()).max(first.len_utf8());
        let (word, rest) = line.split_at(length);
        words.push(word);
        line = rest;
    }
    words
}
