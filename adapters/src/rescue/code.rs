//! Follows Markdown far enough to tell quoted markup from a call.

/// Whether Markdown would show the next byte as code or as a quotation.
#[derive(Default)]
pub struct Code {
    /// The mark and length of the open fence or code span.
    open: Option<(u8, usize)>,
    fenced: bool,
    /// The run of backticks or tildes being read.
    run: (u8, usize),
    /// The first byte of this line that is no space, once there is one.
    line_opener: Option<u8>,
    /// The run is the first thing on its line.
    run_opens_line: bool,
    indent: usize,
}

impl Code {
    pub fn step(&mut self, byte: u8) {
        if self.run.1 > 0 && byte != self.run.0 {
            self.end_run();
        }
        match byte {
            b'`' | b'~' => {
                self.run_opens_line |= self.line_opener.is_none();
                self.run = (byte, self.run.1 + 1);
            }
            b'\n' => {
                // A code span may cross a line break, but not a blank line.
                self.open = self.open.filter(|_| self.fenced || self.line_opener.is_some());
                (self.line_opener, self.indent) = (None, 0);
                return;
            }
            b' ' | b'\t' | b'\r' if self.line_opener.is_none() => {
                return self.indent += if byte == b'\t' { 4 } else { 1 };
            }
            _ => {}
        }
        self.line_opener.get_or_insert(byte);
    }

    fn end_run(&mut self) {
        let ((mark, length), opens_line) =
            (std::mem::take(&mut self.run), std::mem::take(&mut self.run_opens_line));
        match self.open {
            None if length >= 3 && (opens_line || mark == b'`') => {
                (self.open, self.fenced) = (Some((mark, length)), opens_line)
            }
            None if mark == b'`' => (self.open, self.fenced) = (Some((mark, length)), false),
            Some(open) if self.fenced && opens_line && mark == open.0 && length >= open.1 => {
                self.open = None
            }
            Some(open) if !self.fenced && open == (mark, length) => self.open = None,
            _ => {}
        }
    }

    pub fn is_quoting(&mut self) -> bool {
        if self.run.1 > 0 {
            self.end_run();
        }
        self.open.is_some() || self.line_opener == Some(b'>') || self.indent >= 4
    }
}
