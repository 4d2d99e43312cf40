//! The test patterns that loads write and check.

use crate::units::Bytes;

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
        let (mut word, step) = (self.first_word(), self.step());
        let (words, tail) = memory.as_chunks_mut::<8>();
        for slot in words {
            *slot = word.to_le_bytes();
            word = word.wrapping_add(step);
        }
        tail.copy_from_slice(&word.to_le_bytes()[..tail.len()]);
    }

    pub fn matches(self, memory: &[u8]) -> bool {
        let (mut word, step) = (self.first_word(), self.step());
        let (words, tail) = memory.as_chunks::<8>();
        let mut difference = 0;
        for slot in words {
            difference |= u64::from_le_bytes(*slot) ^ word;
            word = word.wrapping_add(step);
        }
        difference == 0 && word.to_le_bytes().starts_with(tail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_bit_anywhere_is_noticed() {
        let content = Content::Pattern(7);
        let mut memory = [0_u8; 61];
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
