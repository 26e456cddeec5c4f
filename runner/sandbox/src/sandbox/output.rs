//! The head and tail of a command's output, in flat memory.

use std::collections::VecDeque;

use runner_record::Untrusted;

pub(super) struct HeadAndTail {
    max: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    cut: u64,
}

impl HeadAndTail {
    pub fn new(max: usize) -> Self {
        Self { max, head: Vec::new(), tail: VecDeque::new(), cut: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (for_head, rest) = bytes.split_at(bytes.len().min(self.max / 2 - self.head.len()));
        self.head.extend_from_slice(for_head);
        let excess = (self.tail.len() + rest.len()).saturating_sub(self.max.div_ceil(2));
        let from_tail = excess.min(self.tail.len());
        self.tail.drain(..from_tail);
        self.tail.extend(&rest[excess - from_tail..]);
        self.cut += excess as u64;
    }

    pub fn is_cut(&self) -> bool {
        self.cut > 0
    }

    /// A character that the cut would split goes with the cut.
    pub fn into_text(mut self) -> Untrusted {
        let mut tail = &*self.tail.make_contiguous();
        if self.cut > 0 {
            let unfinished = self.head.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            let unstarted = tail.iter().take(3).take_while(|&&byte| byte & 0xC0 == 0x80).count();
            self.head.truncate(self.head.len() - unfinished);
            tail = &tail[unstarted..];
            self.head.extend(
                format!("\n[… {} bytes cut …]\n", self.cut + (unfinished + unstarted) as u64).bytes(),
            );
        }
        self.head.extend_from_slice(tail);
        String::from_utf8(self.head)
            .map_or_else(|error| Untrusted::from_bytes(error.as_bytes()), Untrusted::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_falls_between_characters_and_counts_what_it_took() {
        for (padding, chunk) in [(0, 7), (1, 1000), (2, 200_000)] {
            let whole = "a".repeat(padding) + &"€".repeat(40_000);
            let mut kept = HeadAndTail::new(1001);
            whole.as_bytes().chunks(chunk).for_each(|bytes| kept.push(bytes));
            let text = kept.into_text();
            let (head, rest) = text.as_data().split_once("\n[… ").unwrap();
            let (cut, tail) = rest.split_once(" bytes cut …]\n").unwrap();
            assert!(whole.starts_with(head) && whole.ends_with(tail) && head.len() + tail.len() > 990);
            assert_eq!(head.len() + cut.parse::<usize>().unwrap() + tail.len(), whole.len());
        }
    }

    #[test]
    fn output_that_fits_is_whole() {
        let mut kept = HeadAndTail::new(9);
        kept.push("€€€".as_bytes());
        assert_eq!(kept.into_text().as_data(), "€€€");
    }
}
