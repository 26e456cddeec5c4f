//! Drops the states of a progress bar that were drawn over, as the output streams, so that they use up none
//! of what is kept.

use std::mem::take;

use memchr::{memchr3, memrchr};

use super::output::HeadAndTail;

const BACKSPACE: u8 = 8;
const ESCAPE: u8 = 0x1B;
/// How far back a program can redraw.
const WINDOW_BYTES: usize = 32 << 10;
/// States of one line whose words differ may be messages, so this many are kept.
const MAX_FRAMES: usize = 12;
const NOTE: &str = "\n[… text that was drawn over is left out; `| cat -v` shows it …]\n";

#[derive(Default)]
pub(super) struct Screen {
    /// The latest whole lines.
    lines: Vec<u8>,
    /// Earlier states of the last line, each ended by a carriage return.
    frames: Vec<Vec<u8>>,
    frame: Vec<u8>,
    dropped_text: bool,
}

impl Screen {
    pub fn push(&mut self, mut bytes: &[u8], kept: &mut HeadAndTail) {
        let plain = memchr3(b'\r', BACKSPACE, ESCAPE, bytes).unwrap_or(bytes.len());
        if self.frames.is_empty() && !self.frame.contains(&ESCAPE) {
            if let Some(end) = memrchr(b'\n', &bytes[..plain]) {
                self.lines.append(&mut self.frame);
                self.lines.extend_from_slice(&bytes[..=end]);
                self.frame.extend_from_slice(&bytes[end + 1..plain]);
            } else {
                self.frame.extend_from_slice(&bytes[..plain]);
            }
            bytes = &bytes[plain..];
        }
        bytes.iter().for_each(|&byte| self.draw(byte));
        if self.frame.len() > WINDOW_BYTES {
            self.end_line();
        }
        let scrolled_off = self.lines.len().saturating_sub(WINDOW_BYTES);
        kept.push(&self.lines[..scrolled_off]);
        self.lines.drain(..scrolled_off);
    }

    pub fn finish(mut self, kept: &mut HeadAndTail) {
        self.end_line();
        kept.push(&self.lines);
        if self.dropped_text {
            kept.push(&NOTE.as_bytes()[usize::from(self.lines.ends_with(b"\n"))..]);
        }
    }

    fn draw(&mut self, byte: u8) {
        match byte {
            b'\r' => self.end_frame(),
            b'\n' => {
                self.end_line();
                self.lines.push(byte);
            }
            BACKSPACE if !self.frame.is_empty() => {
                let starts_character = |byte: &u8| byte & 0xC0 != 0x80;
                self.frame.truncate(self.frame.iter().rposition(starts_character).unwrap_or(0));
                self.dropped_text = true;
            }
            // The cursor goes to a column, or up by some lines.
            b'G' | b'A' | b'F' => match (byte, self.take_escape()) {
                (b'G', Some(..=1)) => self.end_frame(),
                (b'G', Some(_)) => self.frame.push(b' '),
                (_, Some(count)) => self.erase_lines(count.max(1)),
                (_, None) => self.frame.push(byte),
            },
            _ => self.frame.push(byte),
        }
    }

    /// Takes `ESC [ NUMBER` off the end of the line, if it is there.
    fn take_escape(&mut self) -> Option<usize> {
        let digits = self.frame.iter().rev().take(4).take_while(|byte| byte.is_ascii_digit()).count();
        let (before, number) = self.frame.split_at(self.frame.len() - digits);
        let start = before.strip_suffix(b"\x1b[")?.len();
        let number = number.iter().fold(0, |number, digit| number * 10 + usize::from(digit - b'0'));
        self.frame.truncate(start);
        Some(number)
    }

    fn erase_lines(&mut self, count: usize) {
        let start = memchr::memrchr_iter(b'\n', &self.lines).nth(count).map_or(0, |end| end + 1);
        self.lines.truncate(start);
        self.frames.clear();
        self.frame.clear();
        self.dropped_text = true;
    }

    fn end_frame(&mut self) {
        let frame = take(&mut self.frame);
        if frame.is_empty() && !self.frames.is_empty() {
            return;
        }
        let is_full = self.frames.len() >= MAX_FRAMES;
        let is_replaced = |last: &Vec<u8>| is_full || last.is_empty() || letters(last).eq(letters(&frame));
        if self.frames.last().is_some_and(is_replaced) {
            self.dropped_text |= self.frames.pop().is_some_and(|last| !last.is_empty());
        }
        self.frames.push(frame);
    }

    fn end_line(&mut self) {
        let ends_in_return = self.frame.is_empty() && !self.frames.is_empty();
        self.end_frame();
        self.lines.extend(take(&mut self.frames).join(&b'\r'));
        self.lines.extend(ends_in_return.then_some(b'\r'));
    }
}

/// What stays the same while a bar grows and its figures change.
fn letters(frame: &[u8]) -> impl Iterator<Item = &u8> {
    frame.iter().filter(|byte| byte.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The same however the output is split.
    fn shown(output: &str) -> String {
        let [whole, bytewise] = [1 << 20, 1].map(|size| {
            let (mut screen, mut kept) = (Screen::default(), HeadAndTail::new(1 << 20));
            output.as_bytes().chunks(size).for_each(|bytes| screen.push(bytes, &mut kept));
            screen.finish(&mut kept);
            kept.into_text().as_data().to_owned()
        });
        assert_eq!(whole, bytewise);
        whole
    }

    #[test]
    fn a_bar_is_shown_in_its_last_state() {
        for (output, expected) in [
            ("a\n\r1% [#]\r2% [##]\nb", "a\n2% [##]\nb"),
            ("get 1\rwarning: stale\rget 2\rget 3", "get 1\rwarning: stale\rget 3"),
            ("wait ◐\x08◓\x08done", "wait done"),
            ("1 of 2\x1b[1G2 of 2", "2 of 2"),
            ("news\nx 1\ny 1\n\x1b[2Ax 2\ny 2", "news\nx 2\ny 2"),
        ] {
            assert_eq!(shown(output), format!("{expected}{NOTE}"));
        }
        let names: String = ('a'..='z').cycle().take(2000).map(|name| format!("\rbuild {name}")).collect();
        assert!(shown(&names).len() < 200);
    }

    #[test]
    fn other_output_is_left_as_it_is() {
        for output in ["a\r\n\r\na\r\n", "one\rtwo\r", "\x1b[32mA\x1b[0m F\n\nG", &"long line ".repeat(9000)]
        {
            assert_eq!(shown(output), output);
        }
    }
}
