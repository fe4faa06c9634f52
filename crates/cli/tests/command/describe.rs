//! `ls` and `topologies`.

use crate::{User, assert_refused, printed};
use serde_json::{Value, json};
use zemock_topology::{DEFAULT_PRESET, PRESETS, Topology};

const PAIR: &str = "version = 1
[[driver]]
[[driver.device]]
model = 'max1550'
count = 2
memory = '1 GiB'
properties.name = 'A \"quoted\" \\ name'
[[kernel]]
match = '*gemm*'
run = 'sleep'
duration = '5 ms'
";

const VARIABLES: [(&str, &str); 3] = [
    ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE"),
    ("ZE_AFFINITY_MASK", "0,1.1,2"),
    ("ZEX_NUMBER_OF_CCS", "0:4"),
];

#[test]
fn ls_draws_the_node_and_what_is_visible() {
    let user = User::new();
    user.write("pair.toml", PAIR);
    assert_eq!(
        printed(user.zemock(&["ls", "-t", "pair.toml"]).envs(VARIABLES)),
        include_str!("ls.txt")
    );
}

#[test]
fn ls_explains_an_empty_view() {
    let listing = printed(
        User::new().zemock(&["ls"]).env("ZEMOCK_TOPOLOGY", "aurora").env("ZE_AFFINITY_MASK", "0.0"),
    );
    assert!(
        listing.contains("\nnothing\n")
            && listing.contains("needs ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE"),
        "{listing}"
    );
}

#[test]
fn ls_draws_sockets() {
    let user = User::new();
    let listing = printed(&mut user.zemock(&["ls", "-t", "aurora"]));
    assert!(
        listing.contains("at 0001:18:00.0 on socket 1,")
            && listing.contains("\nsocket 1: cards 3-5, with CPU"),
        "{listing}"
    );
    let listing: Value =
        serde_json::from_str(&printed(&mut user.zemock(&["ls", "--json", "-t", "aurora"])))
            .unwrap();
    assert_eq!([&listing["cards"][2]["socket"], &listing["cards"][3]["socket"]], [0, 1]);
    assert!(listing["sockets"][1]["cpus"][0].is_u64());
}

#[test]
fn ls_speaks_json() {
    let user = User::new();
    user.write("pair.toml", PAIR);
    let text = printed(user.zemock(&["ls", "--json", "-t", "pair.toml"]).envs(VARIABLES));
    let listing: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((&listing["version"], &listing["hierarchy"]), (&json!(1), &json!("COMPOSITE")));
    assert_eq!(listing["cards"][1]["name"], r#"A "quoted" \ name"#);
    assert_eq!(
        listing["kernels"],
        json!([{ "match": "*gemm*", "run": "sleep", "seconds": 0.005 }])
    );
    let devices = &listing["visible"][0]["devices"];
    assert_eq!(
        devices[0]["sub_devices"][1]["queue_groups"][0],
        json!({ "compute": true, "queues": 4 })
    );
    assert_eq!((&devices[1]["card"], &devices[1]["tiles"]), (&json!(1), &json!([1])));
    assert_eq!(listing["notes"].as_array().unwrap().len(), 1);
}

#[test]
fn the_option_beats_the_variable_which_beats_the_default() {
    let user = User::new();
    let shown = |arguments: &[&str], variable| {
        printed(user.zemock(arguments).env("ZEMOCK_TOPOLOGY", variable))
    };
    assert!(shown(&["ls", "-t", "npu"], "laptop").starts_with("Node npu\n"));
    assert!(shown(&["ls"], "laptop").starts_with("Node laptop\n"));
    assert!(shown(&["ls"], "").starts_with(&format!("Node {DEFAULT_PRESET}\n")));
    assert_refused(&mut user.zemock(&["ls", "-t", ""]), 1, "no preset or file");
    assert!(printed(&mut user.zemock(&["ls", "--help"])).contains(DEFAULT_PRESET));
}

#[test]
fn a_printed_preset_is_complete_and_loads_to_the_same_node() {
    let user = User::new();
    let list = printed(&mut user.zemock(&["topologies"]));
    for preset in PRESETS {
        assert!(list.contains(preset.name) && list.contains(preset.summary()));
        let text = printed(&mut user.zemock(&["topologies", preset.name]));
        assert!(!text.contains("model =") && text.contains("estimate"), "{text}");
        assert_eq!(
            Topology::parse("", &text, &[]).unwrap(),
            zemock_topology::Description::read(preset.name.as_ref())
                .and_then(|it| it.parse(std::iter::empty()))
                .unwrap()
        );
    }
    assert_refused(&mut user.zemock(&["topologies", "lapto"]), 1, r#"did you mean "laptop"?"#);
}

#[test]
fn the_picture_in_the_readme_is_current() {
    let picture = std::fs::read_to_string(crate::repository("docs/ls.svg")).unwrap();
    let untagged = |line: &str| line.split(['<', '>']).step_by(2).collect::<String>();
    let shown = Vec::from_iter(picture.lines().filter(|it| it.starts_with("<text")).map(untagged));
    let listing = printed(&mut User::new().shell(&shown[0][2..].replace("zemock", "\"$ZEMOCK\"")));
    let is_alike_on_any_host = |line: &&str| !line.is_empty() && !line.ends_with("of this host");
    assert_eq!(
        Vec::from_iter(shown[1..].iter().map(String::as_str).filter(is_alike_on_any_host)),
        Vec::from_iter(listing.lines().filter(is_alike_on_any_host))
    );
}
