//! Splits one line of the text form into tokens, and gives the parser a cursor over them.

/// What is wrong with a text, and on which line of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct ParseError {
    pub line: usize,
    pub problem: String,
}

pub type Result<T> = std::result::Result<T, ParseError>;

/// The tokens of a line: words, quoted strings and single marks of punctuation.
pub struct Tokens<'a> {
    line: usize,
    rest: &'a str,
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.')
}

/// The number in a word such as `block12`.
pub fn numbered(word: &str, prefix: &str) -> Option<u32> {
    word.strip_prefix(prefix)?.parse().ok()
}

impl<'a> Tokens<'a> {
    pub fn new(line: usize, text: &'a str) -> Self {
        Self { line, rest: text.trim_start() }
    }

    /// The next token, which is empty at the end of the line or at a comment.
    pub fn peek(&self) -> &'a str {
        let length = match self.rest.chars().next() {
            None | Some(';') => 0,
            Some(c) if is_in_word(c) => {
                self.rest.find(|c| !is_in_word(c)).unwrap_or(self.rest.len())
            }
            Some(c) => c.len_utf8(),
        };
        &self.rest[..length]
    }

    pub fn advance(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = self.rest[token.len()..].trim_start();
        token
    }

    /// Takes the next token if it is this one.
    pub fn accept(&mut self, token: &str) -> bool {
        let is_next = self.peek() == token;
        if is_next {
            self.advance();
        }
        is_next
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { self.expected(&format!("`{token}`")) }
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.peek().is_empty() { Ok(()) } else { self.expected("the end of the line") }
    }

    /// Takes the next token if `read` makes something of it, which is described as `what`.
    pub fn take<T>(&mut self, what: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        let Some(thing) = read(self.peek()) else { return self.expected(what) };
        self.advance();
        Ok(thing)
    }

    /// A decimal or hexadecimal number that fits in `T`.
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        self.take("a number", |word| {
            let (digits, radix) = word.strip_prefix("0x").map_or((word, 10), |digits| (digits, 16));
            u64::from_str_radix(digits, radix).ok()?.try_into().ok()
        })
    }

    /// A number in parentheses.
    pub fn argument<T: TryFrom<u64>>(&mut self) -> Result<T> {
        self.expect("(")?;
        let number = self.number()?;
        self.expect(")")?;
        Ok(number)
    }

    /// A string in quotes, in which a backslash escapes itself, a quote or `n`.
    pub fn string(&mut self) -> Result<String> {
        let Some(quoted) = self.rest.strip_prefix('"') else { return self.expected("a string") };
        let (mut chars, mut text) = (quoted.chars(), String::new());
        while let Some(c) = chars.next() {
            match c {
                '"' => {
                    self.rest = chars.as_str().trim_start();
                    return Ok(text);
                }
                '\\' => text.extend(chars.next().map(|c| if c == 'n' { '\n' } else { c })),
                _ => text.push(c),
            }
        }
        self.error("the string has no end")
    }

    /// Items with commas between them, in parentheses. With no parenthesis there are none.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        if self.accept("(") {
            while !self.accept(")") {
                if !items.is_empty() {
                    self.expect(",")?;
                }
                items.push(item(self)?);
            }
        }
        Ok(items)
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        match self.peek() {
            "" => self.error(format!("expected {what}")),
            found => self.error(format!("expected {what}, found `{found}`")),
        }
    }

    pub fn error<T>(&self, problem: impl Into<String>) -> Result<T> {
        Err(ParseError { line: self.line, problem: problem.into() })
    }
}
