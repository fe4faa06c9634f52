//! Finds the cases in a folder of programs, and judges what each one prints.

use std::fs;
use std::path::Path;

use libtest_mimic::Trial;
use wildmatch::WildMatch;
use zemock_testkit::Result;

use crate::launch::Launch;
use crate::{source, trial};

pub fn in_folder(folder: &str) -> Vec<Trial> {
    let files = fs::read_dir(source(folder)).expect("the folder exists");
    let mut files: Vec<_> =
        files.map(|file| file.expect("the folder is readable").path()).collect();
    files.retain(|file| file.extension().is_some_and(|kind| kind == "c" || kind == "cpp"));
    files.sort();
    files.iter().flat_map(|file| in_file(file)).collect()
}

fn in_file(file: &Path) -> Vec<Trial> {
    let text = fs::read_to_string(file).expect("the program is text");
    let area = file.file_stem().unwrap_or_default().display();
    let mut trials = Vec::new();
    for rest in text.split("\nCASE(").skip(1) {
        let (head, _) = rest.split_once(") {").expect("a case has a body");
        let name = head.split(',').next().unwrap_or_default().trim();
        let variants: Vec<_> = head.split('"').skip(1).step_by(2).collect();
        for &settings in if variants.is_empty() { &[""] } else { &variants[..] } {
            let title = match variants.len() {
                0 | 1 => format!("{area}::{name}"),
                _ => format!("{area}::{name}[{settings}]"),
            };
            let (file, name, settings) = (file.to_owned(), name.to_owned(), settings.to_owned());
            trials.push(trial(title, move || run(&file, &name, &settings)));
        }
    }
    trials
}

fn run(file: &Path, name: &str, settings: &str) -> Result<()> {
    let output = Launch::new(file, settings)?.run(name);
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let expected: Vec<_> = stdout.lines().filter_map(|line| line.strip_prefix("says ")).collect();
    let is_expected = |(line, text)| WildMatch::new(&format!("zemock: *{text}*")).matches(line);
    let said_just_that =
        stderr.lines().count() == expected.len() && stderr.lines().zip(expected).all(is_expected);
    assert!(
        output.status.success() && stdout.ends_with("passed\n") && said_just_that,
        "{}\n-- stdout\n{stdout}-- stderr\n{stderr}",
        output.status
    );
    Ok(())
}
