//! Names of OpenCL C functions, mangled as in the Itanium C++ ABI.
//!
//! SPIR-V's integers have no sign, so only the name tells `min(int, int)` from `min(uint, uint)`.
//! This reads the part of the grammar that builtins use. Any other name is the application's own.

use zemock_ir::ops::Number;

/// More than any builtin has, and a bound on recursion.
const MAX_TYPES: usize = 64;

/// The type of a parameter, as far as it decides what a builtin does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// How to read it, its components or what it points to. None for `void` and for events.
    pub number: Option<Number>,
    /// The bytes of the value, or of what it points to.
    pub size: u64,
    pub is_pointer: bool,
}

/// The name within a symbol, which need not be mangled.
pub fn plain_name(symbol: &str) -> &str {
    Reader::new(symbol).and_then(|mut reader| reader.name()).unwrap_or(symbol)
}

/// The name and the parameters of a mangled function.
pub fn parse(symbol: &str) -> Option<(&str, Vec<Parameter>)> {
    let mut reader = Reader::new(symbol)?;
    let (name, mut parameters) = (reader.name()?, Vec::new());
    while !reader.rest.is_empty() && reader.rest != "v" {
        parameters.push(reader.parameter()?);
    }
    Some((name, parameters))
}

struct Reader<'a> {
    rest: &'a str,
    /// The types so far that `S_`, `S0_` and so on stand for.
    substitutions: Vec<Parameter>,
    types: usize,
}

impl<'a> Reader<'a> {
    fn new(symbol: &'a str) -> Option<Self> {
        Some(Self { rest: symbol.strip_prefix("_Z")?, substitutions: Vec::new(), types: 0 })
    }

    fn accept(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// The text up to an underscore, which is dropped.
    fn terminated(&mut self) -> Option<&'a str> {
        let text;
        (text, self.rest) = self.rest.split_once('_')?;
        Some(text)
    }

    /// A length, and then that many characters.
    fn name(&mut self) -> Option<&'a str> {
        let (length, rest) = self.rest.split_at(self.rest.find(|c: char| !c.is_ascii_digit())?);
        let name;
        (name, self.rest) = rest.split_at_checked(length.parse().ok()?)?;
        Some(name)
    }

    fn parameter(&mut self) -> Option<Parameter> {
        self.types += 1;
        if self.types > MAX_TYPES {
            return None;
        }
        if let Some(scalar) = self.scalar() {
            return Some(scalar);
        }
        if self.accept("S") {
            let index = match self.terminated()? {
                "" => 0,
                digits => usize::from_str_radix(digits, 36).ok()?.checked_add(1)?,
            };
            return self.substitutions.get(index).copied();
        }
        let parameter = if self.accept("P") {
            Parameter { is_pointer: true, ..self.parameter().filter(|it| !it.is_pointer)? }
        } else if self.accept("Dv") {
            let (count, element) = (self.terminated()?.parse::<u8>().ok()?, self.scalar()?);
            Parameter { size: element.size * u64::from(count).next_power_of_two(), ..element }
        } else if self.accept("U7_Atomic") || self.qualifiers()? {
            self.parameter()?
        } else {
            match self.name()? {
                "memory_order" | "memory_scope" => value(Some(Number::Unsigned), 4),
                "ocl_event" => value(None, 8),
                _ => return None,
            }
        };
        self.substitutions.push(parameter);
        Some(parameter)
    }

    /// Skips an address space, `restrict`, `volatile` and `const`, which together make one
    /// substitution. Returns whether there were any.
    fn qualifiers(&mut self) -> Option<bool> {
        let before = self.rest.len();
        if self.accept("U") {
            self.name()?;
        }
        self.rest = self.rest.trim_start_matches(['r', 'V', 'K']);
        Some(self.rest.len() < before)
    }

    fn scalar(&mut self) -> Option<Parameter> {
        use Number::{Float, Signed, Unsigned};
        const SCALARS: [(&str, Number, u64); 17] = [
            ("b", Unsigned, 1),
            ("a", Signed, 1),
            ("c", Signed, 1),
            ("h", Unsigned, 1),
            ("s", Signed, 2),
            ("t", Unsigned, 2),
            ("i", Signed, 4),
            ("j", Unsigned, 4),
            ("l", Signed, 8),
            ("m", Unsigned, 8),
            ("x", Signed, 8),
            ("y", Unsigned, 8),
            ("Dh", Float, 2),
            ("DF16_", Float, 2),
            ("DF16b", Float, 2),
            ("f", Float, 4),
            ("d", Float, 8),
        ];
        if self.accept("v") {
            return Some(value(None, 0));
        }
        let (_, number, size) = SCALARS.into_iter().find(|(code, ..)| self.accept(code))?;
        Some(value(Some(number), size))
    }
}

fn value(number: Option<Number>, size: u64) -> Parameter {
    Parameter { number, size, is_pointer: false }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each parameter as a letter for its kind of number, its size, and a star for a pointer.
    fn shown(symbol: &str) -> Option<String> {
        let show = |it: &Parameter| {
            let kind = it.number.map_or("-".into(), |number| format!("{number:?}"));
            format!(" {}{}{}", &kind[..1], it.size, if it.is_pointer { "*" } else { "" })
        };
        let (name, parameters) = parse(symbol)?;
        Some(parameters.iter().map(show).fold(name.to_owned(), |text, next| text + &next))
    }

    #[test]
    fn signatures_are_read_with_their_substitutions() {
        for (symbol, expected) in [
            ("_Z12get_work_dimv", "get_work_dim"),
            ("_Z10atomic_minPU3AS1Vjj", "atomic_min U4* U4"),
            ("_Z6selectDv3_fS_Dv3_j", "select F16 F16 U16"),
            ("_Z8shuffle2Dv2_DhS_Dv4_t", "shuffle2 F4 F4 U8"),
            ("_Z1fPU3AS3Dv2_lPU3AS1KS_S1_S3_9ocl_event", "f S16* S16* S16* S16* -8"),
            ("_Z1fPU9CLgenericVU7_Atomicc12memory_orderS2_S1_", "f S1* U4 U4 S1*"),
        ] {
            assert_eq!(shown(symbol).as_deref(), Some(expected));
        }
    }

    #[test]
    fn other_names_are_not_taken_for_builtins() {
        let deep = format!("_Z1f{}i", "U3AS1".repeat(100_000));
        for symbol in ["min", "_Z9min", "_ZN3std3minEii", "_Z4stepP4Body", "_Z3minS_", &deep] {
            assert_eq!(shown(symbol), None);
        }
    }
}
