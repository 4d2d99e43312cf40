//! The test patterns that loads write and check.

use bytemuck::must_cast;
use wide::u64x8;

use crate::units::Bytes;

const LINE_WORDS: usize = 8;
const LINE_BYTES: usize = LINE_WORDS * size_of::<u64>();

/// One 64-bit word describes all that a range holds, so checking a copy needs no second buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Filled(u8),
    /// The words step by [`Content::STEP`], so that no two in a buffer are alike.
    Pattern(u64),
}

impl Content {
    pub const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

    /// Returns the content from `offset` on, which must be a multiple of eight.
    pub fn at(self, offset: Bytes) -> Self {
        match self {
            Self::Filled(_) => self,
            Self::Pattern(first) => {
                Self::Pattern(first.wrapping_add((offset.0 / 8).wrapping_mul(Self::STEP)))
            }
        }
    }

    fn first_word(self) -> u64 {
        match self {
            Self::Filled(byte) => u64::from_le_bytes([byte; 8]),
            Self::Pattern(first) => first,
        }
    }

    fn step(self) -> u64 {
        match self {
            Self::Filled(_) => 0,
            Self::Pattern(_) => Self::STEP,
        }
    }

    /// Returns the wrapping sum of the first `words` words, which the read kernel must arrive at.
    pub fn sum(self, words: u64) -> u64 {
        let (first, step) = (self.first_word(), self.step());
        let steps = if words.is_multiple_of(2) {
            (words / 2).wrapping_mul(words.wrapping_sub(1))
        } else {
            words.wrapping_mul(words / 2)
        };
        first.wrapping_mul(words).wrapping_add(steps.wrapping_mul(step))
    }

    pub fn write(self, memory: &mut [u8]) {
        let (lines, tail) = memory.as_chunks_mut::<LINE_BYTES>();
        let mut content = self.lines();
        for line in lines {
            *line = to_bytes(content.next_line());
        }
        tail.copy_from_slice(&to_bytes(content.next_line())[..tail.len()]);
    }

    pub fn matches(self, memory: &[u8]) -> bool {
        let (lines, tail) = memory.as_chunks::<LINE_BYTES>();
        let mut content = self.lines();
        let mut difference = u64x8::ZERO;
        for line in lines {
            difference |= must_cast::<_, u64x8>(*line) ^ content.next_line();
        }
        difference == u64x8::ZERO && to_bytes(content.next_line()).starts_with(tail)
    }

    fn lines(self) -> ContentLines {
        let word_at = |index: usize| self.at(Bytes(index as u64 * 8)).first_word();
        ContentLines {
            line: u64x8::from_array(std::array::from_fn(word_at)),
            step: u64x8::splat(self.step().wrapping_mul(LINE_WORDS as u64)),
        }
    }
}

/// Gives the content one cache line at a time. The CPU's part is what a check of a large buffer
/// waits for, and a build that is optimised for size uses vector instructions only when told to.
struct ContentLines {
    line: u64x8,
    step: u64x8,
}

impl ContentLines {
    fn next_line(&mut self) -> u64x8 {
        let line = self.line;
        self.line += self.step;
        line
    }
}

/// The bytes are in the CPU's order, which is the GPU's too on every host that CUDA runs on.
fn to_bytes(line: u64x8) -> [u8; LINE_BYTES] {
    must_cast(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_bit_anywhere_is_noticed() {
        let content = Content::Pattern(7);
        let mut memory = [0_u8; 2 * LINE_BYTES + 13];
        content.write(&mut memory);
        assert!(content.matches(&memory));
        assert!(content.at(Bytes(16)).matches(&memory[16..]));
        for index in 0..memory.len() {
            let mut damaged = memory;
            damaged[index] ^= 1;
            assert!(!content.matches(&damaged), "byte {index}");
        }
    }

    #[test]
    fn each_word_is_one_step_after_the_one_before() {
        let mut memory = [0_u8; 2 * LINE_BYTES + 16];
        Content::Pattern(7).write(&mut memory);
        let mut expected = 7_u64;
        for word in memory.as_chunks().0 {
            assert_eq!(u64::from_le_bytes(*word), expected);
            expected = expected.wrapping_add(Content::STEP);
        }
    }

    #[test]
    fn the_closed_form_sum_is_the_sum() {
        let mut memory = [0_u8; 80];
        Content::Pattern(u64::MAX - 3).write(&mut memory);
        for words in [9, 10] {
            let sum = memory.as_chunks().0[..words]
                .iter()
                .fold(0_u64, |sum, word| sum.wrapping_add(u64::from_le_bytes(*word)));
            assert_eq!(Content::Pattern(u64::MAX - 3).sum(words as u64), sum);
        }
    }
}
