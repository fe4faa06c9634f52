//! Turns the build options that Intel's compiler takes into clang's.

use crate::Error;

const MAX_BYTES: usize = 1 << 20;

/// These mean the same to clang.
const KEPT: &[&str] = &[
    "-w",
    "-Werror",
    "-cl-fast-relaxed-math",
    "-cl-finite-math-only",
    "-cl-fp32-correctly-rounded-divide-sqrt",
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-single-precision-constant",
    "-cl-uniform-work-group-size",
    "-cl-unsafe-math-optimizations",
];
const STANDARDS: &[&str] = &["CL1.0", "CL1.1", "CL1.2", "CL2.0", "CL3.0"];
/// Their value is attached, or is the next word.
const PREPROCESSOR: &[&str] = &["-D", "-U", "-I"];

/// These permit something, or tune or describe the card's machine code.
const IGNORED: &[&str] = &[
    "-g",
    "-gline-tables-only",
    "-cl-denorms-are-zero",
    "-cl-kernel-arg-info",
    "-cl-no-subgroup-ifp",
    "-cl-opt-disable",
    "-cl-strict-aliasing",
    "-cl-take-global-address",
];
const IGNORED_PREFIXES: &[&str] = &["-cl-intel-", "-ze-"];
const IGNORED_WITH_VALUE: &[&str] = &[
    "-s",
    "-igc_opts",
    "-cl-intel-reqd-eu-thread-count",
    "-ze-reqd-eu-thread-count",
    "-ze-opt-level",
    "-ze-opt-large-grf-kernel",
    "-ze-opt-regular-grf-kernel",
];

pub fn translate(options: &str) -> Result<Vec<String>, Error> {
    let bad = Error::BadOptions;
    if options.len() > MAX_BYTES {
        return Err(bad(format!("the build options are longer than {MAX_BYTES} bytes")));
    }
    let words =
        split(options).ok_or_else(|| bad("the build options have an open quotation".into()))?;
    let (mut words, mut translated) = (words.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        let option = word.as_str();
        let mut value =
            || words.next().ok_or_else(|| bad(format!("the build option {option} needs a value")));
        let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|it| option.starts_with(it));
        let is_standard = option.strip_prefix("-cl-std=").is_some_and(|it| STANDARDS.contains(&it));
        if PREPROCESSOR.contains(&option) {
            translated.push(format!("{option}{}", value()?));
        } else if KEPT.contains(&option) || is_standard || starts_with_any(PREPROCESSOR) {
            translated.push(word);
        } else if IGNORED_WITH_VALUE.contains(&option) {
            // As in `-igc_opts 'A=1 B=2'`, such a value may be in single quotes.
            if value()?.strip_prefix('\'').is_some_and(|rest| !rest.ends_with('\'')) {
                words.find(|word| word.ends_with('\''));
            }
        } else if !IGNORED.contains(&option) && !starts_with_any(IGNORED_PREFIXES) {
            return Err(bad(format!("{option:?} is not a build option for OpenCL C")));
        }
    }
    Ok(translated)
}

/// Splits as Intel's compiler does, which is not as a shell does: only double quotes group, and a
/// backslash escapes only such a quote or another backslash. None if a quotation is left open.
fn split(options: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), None::<String>, false);
    let mut characters = options.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' => {
                let escaped = characters.next_if(|next| matches!(next, '"' | '\\'));
                word.get_or_insert_default().push(escaped.unwrap_or(character));
            }
            _ if character.is_ascii_whitespace() && !is_quoted => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    (!is_quoted).then_some(words)
}
