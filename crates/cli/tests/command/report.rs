//! `zemock report`: findings as text, SARIF and annotations.

use serde_json::{Value, json};
use zemock_report::{AllocationDetails, Finding, Kind, Record, Report};

use crate::{User, assert_refused, outcome, printed};

fn with_report(findings: impl FnOnce(&User) -> Vec<Finding>) -> User {
    let user = User::new();
    let record =
        |(number, finding): (_, Finding)| Record::Finding { number, finding: finding.into() };
    let records = Vec::from_iter(findings(&user).into_iter().enumerate().map(record));
    user.write("r.json", &serde_json::to_string(&Report::new(&records)).expect("it is data"));
    user
}

fn shown(user: &User, format: &str) -> String {
    printed(&mut user.zemock(&["report", "--format", format, "r.json"]))
}

fn sarif(user: &User) -> Value {
    let log: Value = serde_json::from_str(&shown(user, "sarif")).expect("it is JSON");
    assert_eq!(log["version"], "2.1.0");
    log["runs"][0].clone()
}

#[test]
fn a_real_finding_lands_on_its_line() {
    let source = "examples/bugs/stale-handle.c";
    let Some(user) = User::new().with_program(&["cc"], &["-g"], source) else { return };
    let run = outcome(&mut user.zemock(&[
        "run",
        "--check",
        "--suppress=leak",
        "--report=r.json",
        "./stale-handle",
    ]));
    let as_printed: String =
        shown(&user, "text").lines().map(|line| format!("zemock: {line}\n")).collect();
    assert!(
        as_printed.contains("error[stale-handle]") && run.stderr.starts_with(&as_printed),
        "{run:?}"
    );

    let mut github = user.zemock(&["report", "--format=github", "r.json", "--root"]);
    let annotation = printed(github.arg(crate::repository("")));
    let start =
        format!("::error title=zemock%3A stale-handle,file={source},line=8::error[stale-handle]: ");
    assert!(annotation.starts_with(&start) && annotation.lines().count() == 1, "{annotation}");
}

#[test]
fn the_users_own_line_is_preferred_to_a_headers() {
    let user = with_report(|user| {
        let allocation = AllocationDetails {
            description: "some memory".into(),
            address: "0x1000".into(),
            size: 4,
            made_at: vec![format!("f(void (*)(int)) ({}:6)", user.path("a (1).cpp").display())],
            freed_at: Vec::new(),
        };
        let in_header =
            Finding { source: Some("/opt/spirv.hpp:12".into()), ..Finding::new(Kind::Race, "x") };
        let with_frame = Finding { allocation: Some(allocation), ..in_header.clone() };
        let without_line =
            Finding { stack: vec!["main (app+0x10)".into()], ..Finding::new(Kind::Leak, "y") };
        vec![with_frame, in_header, without_line]
    });
    let run = sarif(&user);
    let results = run["results"].as_array().unwrap().iter();
    let places = results.map(|it| json!([it["level"], it["locations"][0]["physicalLocation"]]));
    let own = |uri| json!({ "uri": uri, "uriBaseId": "%SRCROOT%" });
    assert_eq!(
        Vec::from_iter(places),
        [
            json!(["error", { "artifactLocation": own("a%20%281%29.cpp"), "region": { "startLine": 6 } }]),
            json!(["error", { "artifactLocation": { "uri": "file:///opt/spirv.hpp" }, "region": { "startLine": 12 } }]),
            json!(["warning", { "artifactLocation": own("r.json") }]),
        ]
    );
    let rules = run["tool"]["driver"]["rules"].as_array().unwrap();
    assert_eq!(Vec::from_iter(rules.iter().map(|rule| &rule["id"])), ["leak", "race"]);

    let github = shown(&user, "github");
    let heads = github.lines().map(|line| line.split("::").nth(1).unwrap());
    assert_eq!(
        Vec::from_iter(heads),
        [
            "error title=zemock%3A race,file=a (1).cpp,line=6",
            "error title=zemock%3A race",
            "warning title=zemock%3A leak"
        ]
    );
}

#[test]
fn users_text_cannot_start_a_workflow_command() {
    let user = with_report(|_| {
        let source = Some("./a,b::c\n::stop-commands::%0A.cpp:3".into());
        vec![Finding { source, ..Finding::new(Kind::Race, "100%\r\n::error::no") }]
    });
    assert_eq!(
        shown(&user, "github"),
        "::error title=zemock%3A race,file=a%2Cb%3A%3Ac%0A%3A%3Astop-commands%3A%3A%250A.cpp,line=3::\
         error[race]: 100%25\\r\\n::error::no%0A    source: ./a,b::c\\n::stop-commands::%250A.cpp:3\n"
    );
}

#[test]
fn a_clean_run_has_no_results_and_another_file_is_refused() {
    let user = with_report(|_| Vec::new());
    assert_eq!(
        (sarif(&user)["results"].clone(), shown(&user, "github")),
        (json!([]), String::new())
    );
    user.write("trace.json", "[]");
    assert_refused(&mut user.zemock(&["report", "trace.json"]), 1, "is no report");
    assert_refused(
        &mut user.zemock(&["report", "r.json", "none.json"]),
        1,
        "cannot read \"none.json\"",
    );
}
