//! Two vectors of words as one.

use super::{Words, operators};

#[derive(Clone, Copy)]
pub struct Pair<W>(W, W);

macro_rules! by_half {
    ($method:ident $(, $_:tt)?) => {
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            Self(self.0.$method(other.0), self.1.$method(other.1))
        }
    };
}

operators!([W: Words] Pair<W>, by_half: _, _, _, _, _, _);

impl<W: Words> Words for Pair<W> {
    const COUNT: usize = 2 * W::COUNT;

    by_half!(shift_left);
    by_half!(shift_right);
    by_half!(equals);
    by_half!(is_below);
    by_half!(greater);

    #[inline(always)]
    fn splat(word: u32) -> Self {
        Self(W::splat(word), W::splat(word))
    }

    #[inline(always)]
    fn indexes() -> Self {
        Self(W::indexes(), W::indexes() + W::splat(W::COUNT as u32))
    }

    #[inline(always)]
    fn any(self) -> bool {
        (self.0 | self.1).any()
    }

    #[inline(always)]
    fn signs(self) -> u32 {
        self.0.signs() | self.1.signs() << W::COUNT
    }

    #[inline(always)]
    unsafe fn read(words: *const u32) -> Self {
        // SAFETY: the caller vouches for both halves.
        unsafe { Self(W::read(words), W::read(words.add(W::COUNT))) }
    }

    #[inline(always)]
    unsafe fn write_where(self, words: *mut u32, lanes: u32) {
        // SAFETY: as above.
        unsafe {
            self.0.write_where(words, lanes);
            self.1.write_where(words.wrapping_add(W::COUNT), lanes >> W::COUNT);
        }
    }

    #[inline(always)]
    unsafe fn write(self, words: *mut u32) {
        // SAFETY: as above.
        unsafe {
            self.0.write(words);
            self.1.write(words.add(W::COUNT));
        }
    }

    #[inline(always)]
    unsafe fn load(doubles: *const u64) -> [Self; 2] {
        // SAFETY: as above.
        let (first, second) = unsafe { (W::load(doubles), W::load(doubles.add(W::COUNT))) };
        [Self(first[0], second[0]), Self(first[1], second[1])]
    }

    #[inline(always)]
    unsafe fn store(doubles: *mut u64, [low, high]: [Self; 2]) {
        // SAFETY: as above.
        unsafe {
            W::store(doubles, [low.0, high.0]);
            W::store(doubles.add(W::COUNT), [low.1, high.1]);
        }
    }

    #[inline(always)]
    fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
        W::out_of_line(work)
    }
}
