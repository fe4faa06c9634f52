//! The name by which separate commands and processes join one node.

use std::fmt;

const MAX_NAME: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeName(String);

impl NodeName {
    /// For a node that the user did not name, as in `run-1234`.
    pub fn for_this_process(kind: &str) -> Self {
        Self(format!("{kind}-{}", std::process::id()))
    }
}

impl std::str::FromStr for NodeName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_valid = (1..=MAX_NAME).contains(&text.len())
            && !text.contains(|c: char| c.is_control() || c.is_whitespace());
        let rule = || format!("a node's name has 1 to {MAX_NAME} bytes, and no spaces");
        is_valid.then(|| Self(text.into())).ok_or_else(rule)
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}
