//! The check, on crates of a few lines.

use std::fs;
use std::path::Path;

fn cycles_in(files: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    super::describe_cycles(folder.path(), Path::new("lib.rs")).unwrap()
}

/// Whether `a` closes a cycle with a sibling `b` that uses it. `root` is the rest of the crate.
fn uses_b(root: &str, a: &str) -> bool {
    let b =
        "use crate::a::A; pub struct B; pub fn f() {} fn private() {} macro_rules! m { () => {} }";
    let text = format!("{root} mod b {{ {b} }} mod a {{ pub struct A; {a} }}");
    !cycles_in(&[("lib.rs", &text)]).is_empty()
}

#[test]
fn a_cycle_names_the_file_and_line_of_each_edge() {
    let text = cycles_in(&[
        ("lib.rs", "mod a; mod b; mod c;"),
        ("a.rs", "\nuse crate::b::inner::B;"),
        ("b/mod.rs", "pub mod inner;"),
        ("b/inner.rs", "pub struct B(super::super::c::C);"),
        ("c.rs", "pub struct C;\n\nfn f() { crate::a::g() }"),
    ]);
    let expected = "
  a -> b: a.rs:2: crate::b::inner::B
  b -> c: b/inner.rs:1: super::super::c::C
  c -> a: c.rs:3: crate::a::g
";
    assert_eq!(text, expected);
}

#[test]
fn a_parent_and_its_children_may_use_each_other() {
    let text = "mod a { pub struct A(b::B); mod b { pub struct B(super::A); } }";
    assert_eq!(cycles_in(&[("lib.rs", text)]), "");
}

#[test]
fn siblings_below_the_root_are_checked() {
    let text = "mod p { mod a { use super::b::B; } mod b { use super::a::A; } }";
    assert!(cycles_in(&[("lib.rs", text)]).contains("a -> b"));
}

#[test]
fn every_kind_of_path_counts() {
    assert!(!uses_b("", ""));
    for a in [
        "use crate::b::{self as other};",
        "use super::b::*;",
        "fn g() { use crate::b::f; }",
        "fn g(_: Vec<crate::b::B>) {}",
        "fn g() { assert!(super::b::f()); }",
        "macro_rules! n { () => { $crate::b::f() } }",
        "fn g() { m!(); }",
    ] {
        assert!(uses_b("", a), "{a}");
    }
}

#[test]
fn a_name_from_a_parent_or_prelude_leads_to_its_definition() {
    let prelude = "mod prelude { pub use crate::a::*; pub use crate::b::*; }";
    assert!(uses_b("pub use b::B as C;", "use crate::C;"));
    assert!(uses_b("pub use b::*;", "use crate::B;"));
    assert!(uses_b("use b::B;", "use super::*; fn g(_: B) {}"));
    assert!(uses_b(prelude, "use crate::prelude::*; fn g() { f() }"));
    assert!(!uses_b(prelude, "use crate::prelude::*; fn g(_: A) {}"));
}

#[test]
fn a_name_that_only_looks_like_a_siblings_does_not_count() {
    let glob = "pub use b::*;";
    assert!(!uses_b(glob, "use crate::*; fn g(f: u8) -> u8 { f }"));
    assert!(!uses_b(glob, "use crate::*; use std::B; fn g(_: B) {}"));
    assert!(!uses_b(glob, "use crate::*; fn g() { private(); assert!(x.f()); }"));
}
