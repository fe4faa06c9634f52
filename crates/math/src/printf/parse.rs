//! Parses a `printf` format string into literal text and conversions.

use super::{Conversion, Count, Error, Flags, Format, MAX_FIELD, Notation, Piece, Style};

impl Format {
    /// Reads up to the first NUL, or to the end.
    pub fn parse(text: &[u8]) -> Result<Self, Error> {
        let mut cursor = Cursor(text.split(|&byte| byte == 0).next().unwrap_or_default());
        let mut pieces = Vec::new();
        while !cursor.0.is_empty() {
            let start = cursor.0;
            pieces.push(if cursor.take("%%") {
                Piece::Text(b"%".to_vec())
            } else if cursor.take("%") {
                let conversion = cursor.conversion()?.ok_or_else(|| {
                    let read = &start[..start.len() - cursor.0.len()];
                    Error::Conversion(String::from_utf8_lossy(read).into_owned())
                })?;
                Piece::Conversion(conversion)
            } else {
                Piece::Text(cursor.take_while(|byte| byte != b'%').to_vec())
            });
        }
        Ok(Self { pieces })
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix.as_bytes()).map(|rest| self.0 = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take_while(|&&byte| wanted(byte)).count());
        taken
    }

    fn number(&mut self) -> Option<usize> {
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        let digits = digits.iter().map(|digit| usize::from(digit - b'0'));
        digits.reduce(|number, digit| number.saturating_mul(10).saturating_add(digit))
    }

    fn count(&mut self) -> Result<Option<Count>, Error> {
        match self.number() {
            Some(count) if count > MAX_FIELD => Err(Error::FieldTooLarge),
            Some(count) => Ok(Some(Count::Fixed(count))),
            None => Ok(self.take("*").then_some(Count::Argument)),
        }
    }

    /// What follows a `%`, or `None` if that is no conversion.
    fn conversion(&mut self) -> Result<Option<Conversion>, Error> {
        let flags = self.take_while(|byte| b"-+ #0".contains(&byte));
        let [left, plus, space, alternate, zeros] = b"-+ #0".map(|flag| flags.contains(&flag));
        let flags = Flags { left, plus, space, alternate, zeros };
        let width = self.count()?;
        let precision = if self.take(".") { self.count()?.or(Some(Count::Fixed(0))) } else { None };
        let components = self.take("v").then(|| self.number().unwrap_or(0));
        let lengths = [
            ("hh", 8),
            ("hl", 32),
            ("h", 16),
            ("ll", 64),
            ("l", 64),
            ("j", 64),
            ("z", 64),
            ("t", 64),
        ];
        let bits = lengths.iter().find(|length| self.take(length.0)).map(|length| length.1);
        let Some(&letter) = self.0.split_off_first() else { return Ok(None) };
        let plain = components.is_none() && bits.is_none();
        let style = match letter {
            _ if !matches!(components, None | Some(2 | 3 | 4 | 8 | 16)) => return Ok(None),
            b'd' | b'i' => Style::Signed,
            b'u' => Style::Unsigned,
            b'o' => Style::Octal,
            b'x' | b'X' => Style::Hex,
            b'f' | b'F' => Style::Float(Notation::Fixed),
            b'e' | b'E' => Style::Float(Notation::Scientific),
            b'g' | b'G' => Style::Float(Notation::General),
            b'a' | b'A' => Style::Float(Notation::Hex),
            b'p' if plain => Style::Pointer,
            b'c' if plain => Style::Char,
            b's' if plain => Style::String,
            _ => return Ok(None),
        };
        // Without a modifier a scalar is an `int`, and a vector's components are taken as they come.
        let bits =
            bits.unwrap_or(if components.is_none() && style != Style::Pointer { 32 } else { 64 });
        let uppercase = letter.is_ascii_uppercase();
        Ok(Some(Conversion { flags, width, precision, components, bits, style, uppercase }))
    }
}
