//! OpenCL's `printf`: C's, with vectors and without `%n`.
//!
//! It also takes what SYCL programs bring from C: `*` for a width or precision, and the length
//! modifiers `ll`, `j`, `z` and `t`.

mod parse;
mod render;

/// The greatest field width and precision.
pub const MAX_FIELD: usize = 4096;

/// A format string that has been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Format {
    pieces: Vec<Piece>,
}

/// One argument of a call, after the format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// An integer or a pointer of `width` bits. Higher bits are ignored.
    Int {
        bits: u64,
        width: u32,
    },
    Float(f64),
    /// The bytes behind an argument that [`Expected::String`] describes, without the terminator.
    String(&'a [u8]),
    Vector(&'a [Value<'a>]),
}

/// What the format wants in one argument position, or in each component of a vector there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    /// An integer or a pointer.
    Int,
    Float,
    /// A pointer to text, which the caller reads. No more than `limit` bytes of it are printed, and
    /// text of that length needs no terminator.
    String {
        limit: Option<usize>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("printf does not have the conversion {0:?}")]
    Conversion(String),
    #[error("a printf field width or precision is above the limit of {MAX_FIELD}")]
    FieldTooLarge,
    /// Arguments are counted from one, after the format.
    #[error("printf argument {0} is missing")]
    Missing(usize),
    #[error("printf argument {0} does not have the type that its conversion needs")]
    Mismatch(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Text(Vec<u8>),
    Conversion(Conversion),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Conversion {
    flags: Flags,
    width: Option<Count>,
    precision: Option<Count>,
    components: Option<usize>,
    /// The width of an integer, from the length modifier.
    bits: u32,
    style: Style,
    uppercase: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Flags {
    left: bool,
    plus: bool,
    space: bool,
    alternate: bool,
    zeros: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Count {
    Fixed(usize),
    Argument,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Style {
    Signed,
    Unsigned,
    Octal,
    Hex,
    Pointer,
    Char,
    String,
    Float(Notation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Notation {
    Fixed,
    Scientific,
    General,
    Hex,
}

impl Format {
    /// What each argument must be, in order.
    pub fn arguments(&self) -> Vec<Expected> {
        let mut expected = Vec::new();
        for piece in &self.pieces {
            let Piece::Conversion(Conversion { width, precision, style, .. }) = *piece else {
                continue;
            };
            let stars = [width, precision].into_iter().filter(|&n| n == Some(Count::Argument));
            expected.extend(stars.map(|_| Expected::Int));
            expected.push(match (style, precision) {
                (Style::String, Some(Count::Fixed(n))) => Expected::String { limit: Some(n) },
                (Style::String, _) => Expected::String { limit: None },
                (Style::Float(_), _) => Expected::Float,
                _ => Expected::Int,
            });
        }
        expected
    }
}
