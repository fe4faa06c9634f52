//! Prints the arguments of a `printf` call as its parsed format says.

use super::{Conversion, Count, Error, Flags, Format, MAX_FIELD, Notation, Piece, Style, Value};

impl Format {
    /// The text of one call. As in C, surplus arguments are ignored.
    pub fn render(&self, arguments: &[Value]) -> Result<Vec<u8>, Error> {
        let mut arguments = Arguments { values: arguments, taken: 0 };
        let mut out = Vec::new();
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => out.extend(text),
                Piece::Conversion(conversion) => conversion.render(&mut arguments, &mut out)?,
            }
        }
        Ok(out)
    }
}

struct Arguments<'a> {
    values: &'a [Value<'a>],
    taken: usize,
}

impl<'a> Arguments<'a> {
    fn take(&mut self) -> Result<&'a Value<'a>, Error> {
        self.taken += 1;
        self.values.get(self.taken - 1).ok_or(Error::Missing(self.taken))
    }

    fn count(&mut self, count: Count) -> Result<i64, Error> {
        match count {
            Count::Fixed(count) => Ok(count as i64),
            Count::Argument => match *self.take()? {
                Value::Int { bits, width } => Ok(extend(bits, width.min(32)).0),
                _ => Err(Error::Mismatch(self.taken)),
            },
        }
    }
}

/// The low `width` bits, as a signed and as an unsigned number.
fn extend(bits: u64, width: u32) -> (i64, u64) {
    let spare = 64 - width.clamp(1, 64);
    ((bits << spare) as i64 >> spare, bits << spare >> spare)
}

impl Conversion {
    fn render(&self, arguments: &mut Arguments, out: &mut Vec<u8>) -> Result<(), Error> {
        let width = self.width.map_or(Ok(0), |count| arguments.count(count))?;
        let precision = self.precision.map_or(Ok(-1), |count| arguments.count(count))?;
        if width.abs().max(precision) > MAX_FIELD as i64 {
            return Err(Error::FieldTooLarge);
        }
        let field = Field {
            conversion: self,
            flags: Flags { left: self.flags.left || width < 0, ..self.flags },
            width: width.unsigned_abs() as usize,
            precision: usize::try_from(precision).ok(),
        };
        let values = match (arguments.take()?, self.components) {
            (Value::Vector(values), Some(components)) if values.len() == components => values,
            (value, None) => std::slice::from_ref(value),
            _ => return Err(Error::Mismatch(arguments.taken)),
        };
        for (index, value) in values.iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            field.render(value, out).ok_or(Error::Mismatch(arguments.taken))?;
        }
        Ok(())
    }
}

/// A conversion whose width and precision are known.
struct Field<'a> {
    conversion: &'a Conversion,
    flags: Flags,
    width: usize,
    precision: Option<usize>,
}

impl Field<'_> {
    fn render(&self, value: &Value, out: &mut Vec<u8>) -> Option<()> {
        match (self.conversion.style, *value) {
            (Style::String, Value::String(text)) => {
                let len = text.len().min(self.precision.unwrap_or(usize::MAX));
                self.pad(b"", &text[..len], false, out);
            }
            (Style::Float(notation), Value::Float(value)) => self.float(notation, value, out),
            (Style::String | Style::Float(_), _) => return None,
            (Style::Char, Value::Int { bits, .. }) => self.pad(b"", &[bits as u8], false, out),
            (_, Value::Int { bits, width }) => self.integer(bits, width, out),
            _ => return None,
        }
        Some(())
    }

    fn sign(&self, negative: bool) -> &'static str {
        match self.flags {
            _ if negative => "-",
            Flags { plus: true, .. } => "+",
            Flags { space: true, .. } => " ",
            _ => "",
        }
    }

    fn pad(&self, prefix: &[u8], body: &[u8], allow_zeros: bool, out: &mut Vec<u8>) {
        let (start, missing) = (out.len(), self.width.saturating_sub(prefix.len() + body.len()));
        let parts: [&[u8]; 3] = match self.flags {
            Flags { left: true, .. } => [prefix, body, &b" ".repeat(missing)],
            Flags { zeros: true, .. } if allow_zeros => [prefix, &b"0".repeat(missing), body],
            _ => [&b" ".repeat(missing), prefix, body],
        };
        out.extend(parts.concat());
        if self.conversion.uppercase {
            out[start..].make_ascii_uppercase();
        }
    }

    fn integer(&self, bits: u64, width: u32, out: &mut Vec<u8>) {
        let (signed, unsigned) = extend(bits, width.min(self.conversion.bits));
        let (style, alternate) = (self.conversion.style, self.flags.alternate);
        let (prefix, digits) = match style {
            Style::Signed => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
            Style::Octal => ("", format!("{unsigned:o}")),
            Style::Hex => {
                (if alternate && unsigned != 0 { "0x" } else { "" }, format!("{unsigned:x}"))
            }
            Style::Pointer => ("0x", format!("{unsigned:x}")),
            _ => ("", unsigned.to_string()),
        };
        let digits = digits.trim_start_matches('0');
        let leading_zero = usize::from(style == Style::Octal && alternate);
        let len = self.precision.unwrap_or(1).max(digits.len() + leading_zero);
        let body = format!("{digits:0>len$}");
        self.pad(prefix.as_bytes(), body.as_bytes(), self.precision.is_none(), out);
    }

    fn float(&self, notation: Notation, value: f64, out: &mut Vec<u8>) {
        // The sign of a NaN differs between hosts, so it is not shown.
        let mut prefix = self.sign(value.is_sign_negative() && !value.is_nan()).to_owned();
        if !value.is_finite() {
            return self.pad(
                prefix.as_bytes(),
                if value.is_nan() { b"nan" } else { b"inf" },
                false,
                out,
            );
        }
        let (value, places) = (value.abs(), self.precision.unwrap_or(6));
        let decimal = |(digits, exponent): (String, i32)| (digits, format!("e{exponent:+03}"));
        let (mut digits, suffix) = match notation {
            Notation::Fixed => (format!("{value:.places$}"), String::new()),
            Notation::Scientific => decimal(scientific(value, places)),
            Notation::General => {
                let places = places.saturating_sub(1);
                match scientific(value, places) {
                    (_, exponent) if (-4..=places as i32).contains(&exponent) => {
                        (format!("{value:.*}", (places as i32 - exponent) as usize), String::new())
                    }
                    far_from_one => decimal(far_from_one),
                }
            }
            Notation::Hex => {
                prefix += "0x";
                hexadecimal(value, self.precision)
            }
        };
        if !digits.contains('.') {
            digits.push('.');
        }
        let mut digits = digits.as_str();
        let trim_zeros = match notation {
            Notation::General => !self.flags.alternate,
            Notation::Hex => self.precision.is_none(),
            Notation::Fixed | Notation::Scientific => false,
        };
        if trim_zeros {
            digits = digits.trim_end_matches('0');
        }
        if !self.flags.alternate {
            digits = digits.trim_end_matches('.');
        }
        self.pad(prefix.as_bytes(), [digits, &suffix].concat().as_bytes(), true, out);
    }
}

fn scientific(value: f64, places: usize) -> (String, i32) {
    let text = format!("{value:.places$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    (digits.to_owned(), exponent.parse().unwrap_or_default())
}

/// The digits and the exponent of `%a`.
fn hexadecimal(value: f64, places: Option<usize>) -> (String, String) {
    const PLACES: usize = 13;
    let biased = (value.to_bits() >> 52) as i32;
    let exponent = if value == 0.0 { 0 } else { biased.max(1) - 1023 };
    let significand = (value.to_bits() % (1 << 52)) | u64::from(biased > 0) << 52;
    let places = places.unwrap_or(PLACES);
    let kept = places.min(PLACES);
    let rounded = (significand as f64 / (1u64 << (4 * (PLACES - kept))) as f64).round_ties_even();
    let digits = format!("{:01$x}", rounded as u64, kept + 1);
    (format!("{}.{:0<places$}", &digits[..1], &digits[1..]), format!("p{exponent:+}"))
}
