//! Cutting output into lines of a bounded length.

/// A longer line is left out whole, since a part of a secret could not be recognised.
const MAX_LINE_BYTES: usize = 4096;

/// Buffers the incomplete last line.
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    /// Gives the lines that `data` completes, without empty ones.
    pub fn add(&mut self, data: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        for &byte in data {
            match (byte, self.0.len()) {
                (b'\n' | b'\r', 0) => {}
                (b'\n' | b'\r', ..=MAX_LINE_BYTES) => {
                    lines.push(String::from_utf8_lossy(&std::mem::take(&mut self.0)).into_owned());
                }
                (b'\n' | b'\r', _) => self.0.clear(),
                (_, ..=MAX_LINE_BYTES) => self.0.push(byte),
                _ => {}
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_joined_across_packets_and_endless_ones_left_out() {
        let mut lines = Lines::default();
        assert_eq!(lines.add(b"one\r\ntw"), ["one"]);
        assert_eq!(lines.add(b"o\n"), ["two"]);
        assert!(lines.add(&[b'x'; 3 * MAX_LINE_BYTES]).is_empty());
        assert_eq!(lines.add(b"x\nthree\n"), ["three"]);
    }
}
