//! From the text of variables to typed options.

use zemock_config::{Config, Error, Variable, Variables};

fn variables(values: &[(Variable, &str)]) -> Variables {
    let mut variables = Variables::default();
    for &(variable, value) in values {
        variables.set(variable, value.into());
    }
    variables
}

fn parse(variable: Variable, value: &str) -> Result<Config, Error> {
    Config::parse(&variables(&[(variable, value)]))
}

#[test]
fn a_switch_has_several_spellings() {
    for (value, is_on) in [("1", true), (" Yes ", true), ("on", true), ("0", false), ("OFF", false)]
    {
        assert_eq!(parse(Variable::CHECK, value).unwrap().check, is_on, "{value}");
    }
    let refusal = parse(Variable::CHECK, "maybe").err().unwrap();
    assert_eq!(refusal.to_string(), r#"ZEMOCK_CHECK cannot be "maybe": it must be 1 or 0"#);
}

#[test]
fn a_log_pattern_must_match_a_function() {
    let log = |value| parse(Variable::LOG, value).map(|config| config.log).ok();
    assert_eq!(log("0"), Some(None));
    assert_eq!(log("1"), Some(Some("*".into())));
    assert_eq!(log("zeMem*"), Some(Some("zeMem*".into())));
    assert_eq!(log("cudaMalloc"), None);
}

#[test]
fn a_variable_that_is_filtered_out_is_not_checked() {
    let both = variables(&[(Variable::SHUFFLE, "soon"), (Variable::TRACE, "t.json")]);
    assert!(Config::parse(&both).is_err());
    let config = Config::parse(&both.filter(Variable::acts_on_calls)).unwrap();
    assert_eq!((config.shuffle, config.trace), (None, Some("t.json".into())));
}

#[test]
fn an_inherited_output_keeps_spaces_in_its_path() {
    let value = "12:10:1:345 /my runs/r.json";
    let output = parse(Variable::INTERNAL_REPORT, value).unwrap().inherited_report.unwrap();
    assert_eq!(output.path.to_str(), Some("/my runs/r.json"));
    assert_eq!(output.to_os_string(), value);
}
