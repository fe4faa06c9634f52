//! The patterns by which users name kernels and API functions.

use wildmatch::WildMatch;

/// Whether all of `name` fits `pattern`, where `*` stands for any text and `?` for any one character.
pub fn glob_matches(pattern: &str, name: &str) -> bool {
    WildMatch::new(pattern).matches(name)
}
