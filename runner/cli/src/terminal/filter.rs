//! What a sandbox's terminal may do to the real one: draw, and nothing else.
//!
//! No byte is passed on as it came. The output is parsed, and what is on the lists here is written anew, so the
//! real terminal cannot read a sequence differently than we did.

use std::collections::BTreeSet;

use anstyle_parse::{Params, Parser, Perform};

/// The parser keeps an unfinished string, so it starts afresh after this much input that drew nothing.
const MAX_UNDRAWN: usize = 1 << 20;

/// Bell, backspace, tab, and those that end a line. Not ENQ, which a terminal answers.
const CONTROLS: &[u8] = b"\x07\x08\t\n\x0b\x0c\r";
/// After `ESC`: save and restore the cursor, scroll by a line, and switch the keypad.
const ESCAPES: &[u8] = b"78DEM=>";
/// After `CSI`, with at most one number: move, erase, insert, delete, repeat and scroll. With more numbers, `T`
/// would start mouse tracking.
const EDITS: &[u8] = b"@ABCDEFGIJKLMPSTXZ`abde";
/// Cursor keys, wrapping, the cursor's blinking and showing, saving it, and bracketed paste. The modes in which a
/// terminal reports the mouse, its focus or its size are left out.
const MODES: [u16; 6] = [1, 7, 12, 25, 1048, 2004];
const ALTERNATE_SCREENS: [u16; 3] = [47, 1047, 1049];
/// Undoes all of the above. Resetting the margins moves the cursor, so that is saved first.
const RESET: &str = "\x1b7\x1b[r\x1b8\x1b[m\x1b(B\x1b>\x1b[4l\x1b[0 q\x1b[?1;12;2004l\x1b[?7;25h";

/// Takes output in pieces that may end anywhere.
pub struct OutputFilter {
    parser: Parser,
    drawing: Drawing,
    undrawn: usize,
}

struct Drawing {
    text: String,
    is_utf8: bool,
    alternate_screens: BTreeSet<u16>,
}

impl OutputFilter {
    /// `is_utf8` says whether the real terminal is known to read UTF-8.
    pub fn new(is_utf8: bool) -> Self {
        let drawing = Drawing { text: String::new(), is_utf8, alternate_screens: BTreeSet::new() };
        Self { parser: Parser::default(), drawing, undrawn: 0 }
    }

    pub fn pass(&mut self, bytes: &[u8]) -> String {
        bytes.iter().for_each(|&byte| self.parser.advance(&mut self.drawing, byte));
        self.undrawn = if self.drawing.text.is_empty() { self.undrawn + bytes.len() } else { 0 };
        if self.undrawn > MAX_UNDRAWN {
            (self.parser, self.undrawn) = (Parser::default(), 0);
        }
        std::mem::take(&mut self.drawing.text)
    }

    /// What puts the real terminal back, whatever a program left switched on.
    pub fn reset(&self) -> String {
        let leave = self.drawing.alternate_screens.iter().map(|mode| format!("\x1b[?{mode}l"));
        leave.chain([RESET.to_owned()]).collect()
    }
}

impl Drawing {
    fn switch(&mut self, mode: u16, action: u8) {
        if !ALTERNATE_SCREENS.contains(&mode) && !MODES.contains(&mode) {
            return;
        } else if action == b'l' {
            self.alternate_screens.remove(&mode);
        } else if ALTERNATE_SCREENS.contains(&mode) {
            self.alternate_screens.insert(mode);
        }
        self.text += &format!("\x1b[?{mode}{}", char::from(action));
    }
}

impl Perform for Drawing {
    fn print(&mut self, character: char) {
        // To a terminal that reads single bytes, these parts of a character are 8-bit controls.
        let has_control_byte =
            || character.encode_utf8(&mut [0; 4]).bytes().any(|it| (0x80..0xa0).contains(&it));
        if !character.is_control() {
            self.text.push(if self.is_utf8 || !has_control_byte() { character } else { '?' });
        }
    }

    fn execute(&mut self, byte: u8) {
        if CONTROLS.contains(&byte) {
            self.text.push(byte.into());
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], is_cut: bool, byte: u8) {
        match (intermediates, byte) {
            _ if is_cut => {}
            ([], _) if ESCAPES.contains(&byte) => self.text.extend(['\x1b', byte.into()]),
            // Line drawing, and back to ASCII.
            (b"(", b'0' | b'B') => self.text.extend(['\x1b', '(', byte.into()]),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], is_cut: bool, action: u8) {
        let groups: Vec<&[u16]> = params.iter().collect();
        let is_allowed = match (intermediates, action, &groups[..]) {
            _ if is_cut => false,
            (b"?", b'h' | b'l', modes) => {
                modes.iter().flat_map(|mode| mode.first()).for_each(|&mode| self.switch(mode, action));
                false
            }
            // Colours and styles.
            ([], b'm', _) => true,
            // The cursor's place, and the margins.
            ([], b'H' | b'f' | b'r', [[_]] | [[_], [_]]) => true,
            // Saving and restoring the cursor, its shape, and insert mode.
            ([], b's' | b'u', [[0]]) | (b" ", b'q', [[_]]) | ([], b'h' | b'l', [[4]]) => true,
            ([], _, [[_]]) => EDITS.contains(&action),
            _ => false,
        };
        if is_allowed {
            let group = |group: &&[u16]| group.iter().map(u16::to_string).collect::<Vec<_>>().join(":");
            let numbers = groups.iter().map(group).collect::<Vec<_>>().join(";");
            // The parser gives an absent number as 0, which means the same.
            self.text += "\x1b[";
            self.text += if numbers == "0" { "" } else { &numbers };
            self.text.extend(intermediates.iter().chain([&action]).map(|&byte| char::from(byte)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The same whole, and in pieces of every size.
    #[track_caller]
    fn shown(bytes: &[u8]) -> String {
        let whole = OutputFilter::new(true).pass(bytes);
        for size in 1..bytes.len() {
            let mut filter = OutputFilter::new(true);
            assert_eq!(bytes.chunks(size).map(|piece| filter.pass(piece)).collect::<String>(), whole);
        }
        whole
    }

    #[test]
    fn what_draws_is_kept() {
        let drawing = "é€😀\r\n\t\x08\x07\x1b[1;38;5;208mA\x1b[38:2:0:1:2:3m\x1b[m\x1b[H\x1b[2J\x1b[3;4H\x1b[2;20r\x1b[K\
                       \x1b[?1049h\x1b[?25l\x1b[?2004h\x1b(0q\x1b(B\x1b7\x1b8\x1bM\x1b[5 q\x1b[4h";
        assert_eq!(shown(drawing.as_bytes()), drawing);
    }

    #[test]
    fn nothing_reaches_the_clipboard_or_makes_the_terminal_answer() {
        let strings = [
            "]52;c;aGk=",
            "]52;c;?",
            "]0;title",
            "]11;?",
            "]8;;file:///",
            "P$qm",
            "P+q544e",
            "_Ga=q",
            "^x",
            "Xx",
        ];
        let strings = strings.iter().flat_map(|it| [format!("\x1b{it}\x1b\\"), format!("\x1b{it}\x18")]);
        let others = "[c [>c [=c [5n [6n [?6n [21t [18t [>q [?u [>1u [?25$p [x [5i [1;1;1;1;1T [?1000h [?1004h [?2048h \
                      [?4m [>4;2m [1;1;1;1;1;1*y [12l Z c %@ ]52;c;aGk=\x07 [6\x7fn [6\0n";
        for sequence in strings.chain(others.split(' ').map(|it| format!("\x1b{it}"))).chain(["\x05".into()])
        {
            assert_eq!(shown(format!("a{sequence}b").as_bytes()), "ab", "{sequence:?}");
        }
        assert_eq!(shown(b"\x1b[?25;1004;7h"), "\x1b[?25h\x1b[?7h");
        assert_eq!(shown(b"\x1bPtmux;\x1b\x1b]52;c;aGk=\x07\x1b\\"), "");
    }

    #[test]
    fn an_eight_bit_control_starts_nothing() {
        assert_eq!(shown(b"\x9b6n \x9d52;c;?\x9c \x90$qm\x9c \x9a"), "6n 52;c;? $qm ");
        assert_eq!(shown("\u{9b}6n \u{9d}0;x\u{9c}".as_bytes()), "6n 0;x");
        // Its second byte is CSI.
        assert_eq!(OutputFilter::new(false).pass("Û6n é".as_bytes()), "?6n é");
    }

    #[test]
    fn any_bytes_give_only_sequences_that_draw() {
        let drawing =
            r"\x1b([78DEM=>]|\([0B]|\[[0-9;:]*[@A-MPSTXZ`abdefmrsu]|\[[0-9]* q|\[4[hl]|\[\?[0-9]+[hl])";
        let drawing = regex::Regex::new(drawing).unwrap();
        let (mut random, mut sequences) = (fastrand::Rng::with_seed(17), 0);
        let alphabet = b"\x1b\x1b\x1b\x1b[[[[]P_\\?>;:$ 01256cnmhtqH\x05\x07\x18\x7f\x90\x9b\x9c\x9d\xc2\xe2";
        for _ in 0..3000 {
            let bytes: Vec<u8> = (0..40).map(|_| *random.choice(alphabet).unwrap()).collect();
            let text = OutputFilter::new(true).pass(&bytes);
            sequences += drawing.find_iter(&text).count();
            let rest = drawing.replace_all(&text, "");
            assert!(rest.chars().all(|it| !it.is_control() || it == '\x07'), "{bytes:?} gave {text:?}");
        }
        assert!(sequences > 50, "only {sequences} sequences were drawn");
    }

    #[test]
    fn a_string_that_never_ends_is_given_up() {
        let mut filter = OutputFilter::new(true);
        assert_eq!(filter.pass(&[b"\x1b]52;c;", &[b'A'; MAX_UNDRAWN][..]].concat()), "");
        assert_eq!(filter.pass(b"prompt"), "prompt");
    }

    #[test]
    fn the_alternate_screen_is_left_only_if_it_is_in_use() {
        let mut filter = OutputFilter::new(true);
        filter.pass(b"\x1b[?1049h");
        assert_eq!(filter.reset(), format!("\x1b[?1049l{RESET}"));
        filter.pass(b"\x1b[?1049l");
        assert_eq!(filter.reset(), RESET);
    }
}
