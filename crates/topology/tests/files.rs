//! Topology files as people write them, right and wrong.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::Deserialize;
use std::{path::Path, time::Duration};
use zemock_topology::{
    Environment, Error, MAX_CARDS, MAX_FILE_SIZE, PRESETS, Topology, View, glob_matches,
};

const START: &str = "version = 1\n[[driver]]\n[[driver.device]]\nmodel = \"max1550\"\n";

fn parse(text: &str) -> Result<Topology, Error> {
    Topology::parse("node.toml", text, &["noop", "sleep", "gemm_f32"])
}

fn device(more: &str) -> Topology {
    parse(&format!("{START}{more}")).expect("the file is valid")
}

fn addresses(topology: &Topology) -> Vec<String> {
    topology.cards.iter().map(|card| card.pci.to_string()).collect()
}

#[test]
fn mistakes_are_refused_with_file_line_and_key() {
    #[derive(Deserialize)]
    struct Cases {
        cases: Vec<Case>,
    }
    #[derive(Deserialize)]
    struct Case {
        device: Option<String>,
        file: Option<String>,
        says: String,
    }
    let Cases { cases } = toml::from_str(include_str!("refusals.toml")).unwrap();
    let wrong = cases.into_iter().filter_map(|Case { device, file, says }| {
        let told = parse(&file.unwrap_or_else(|| START.to_owned() + &device.unwrap()))
            .err()
            .map(|error| error.to_string());
        (told != Some(format!("node.toml{says}"))).then_some((told, says))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), []);
}

#[test]
fn spelling_does_not_matter() {
    let plain = device("memory = '64 GiB'\nproperties = { flags = ['ECC'] }");
    for memory in [
        "'64GB'",
        "'64 gib'",
        "'64\u{a0}GiB'",
        "' 64G '",
        "'65536 MB'",
        "'0.0625 TiB'",
        "68719476736",
        "0x10_0000_0000",
    ] {
        assert_eq!(
            device(&format!("memory = {memory}\nproperties.flags = 'ecc'")),
            plain,
            "{memory}"
        );
    }
    let windows = "\u{feff}Version = 1\r\n[Driver.Device]\r\nMODEL = 'Max1550'\r\nMemory = '64 GB'\r\n\
                   properties.Flags = ['ZE_DEVICE_PROPERTY_FLAG_ECC']";
    assert_eq!(parse(windows).unwrap(), plain);
}

#[test]
fn sizes_follow_memory_unless_they_are_given() {
    let sizes = |topology: Topology| {
        let card = &topology.cards[0];
        [
            card.properties.physicalSize,
            card.properties.totalSize,
            card.capacity,
            card.properties.maxMemAllocSize,
        ]
        .map(|size| size >> 20)
    };
    assert_eq!(sizes(device("memory = '100 MiB'")), [100, 95, 95, 95]);
    assert_eq!(
        sizes(device("memory = '100 MiB'\nproperties.maxMemAllocSize = '4 MiB'")),
        [100, 95, 95, 4]
    );
    assert_eq!(sizes(device("memory = '100 MiB'\nproperties.totalSize = '100 MiB'")), [100; 4]);
    let shrunk =
        parse("version = 1\ndriver.device = { model = 'arc-a770', memory = '100 MiB' }").unwrap();
    assert_eq!(sizes(shrunk), [100, 95, 95, 95]);
}

#[test]
fn cards_get_free_addresses_and_are_sorted_by_them() {
    let topology =
        device("count = 2\n[[driver.device]]\nmodel = 'max1100'\npci = ['1:00:00.0', '20:00.0']");
    assert_eq!(
        addresses(&topology),
        ["0000:10:00.0", "0000:20:00.0", "0000:30:00.0", "0001:00:00.0"]
    );
    assert_eq!(topology.cards.iter().map(|card| card.tiles).collect::<Vec<_>>(), [2, 1, 2, 1]);

    let integrated =
        parse("version = 1\ndriver.device = { model = 'iris-xe', count = 2 }").unwrap();
    assert_eq!(addresses(&integrated), ["0000:00:02.0", "0000:10:00.0"]);

    let most = addresses(&device(&format!("count = {MAX_CARDS}")));
    assert!(most.len() == MAX_CARDS as usize && most.is_sorted_by(|a, b| a < b));
}

#[test]
fn a_compute_group_with_a_count_keeps_it() {
    let topology = device(
        "queues = [{ flags = 'compute', numQueues = 2 }, { flags = 'compute' }, { flags = 'copy' }]",
    );
    let view = View::new(
        &topology,
        &Environment::from_lookup(|name| (name == "ZEX_NUMBER_OF_CCS").then(|| "0:4".into())),
    );
    assert_eq!(
        view.devices[0].queue_groups.iter().map(|group| group.numQueues).collect::<Vec<_>>(),
        [2, 4, 1]
    );
}

#[test]
fn the_first_matching_kernel_rule_wins() {
    let topology = device(
        "[[kernel]]\nmatch = '*gemm?'\nrun = 'GEMM_F32'\n[[kernel]]\nmatch = '_Z*'\nrun = 'sleep'\nduration = '1.5 ms'",
    );
    let rule = |kernel| topology.kernel_rule(kernel).map(|rule| (rule.run.as_str(), rule.duration));
    assert_eq!(rule("_Zsgemm2"), Some(("gemm_f32", None)));
    assert_eq!(rule("_Zsgemm"), Some(("sleep", Some(Duration::from_micros(1500)))));
    assert_eq!(rule("x_Z"), None);
    assert!(glob_matches("f[0]{a}", "f[0]{a}") && !glob_matches("F*", "f"));
}

#[test]
fn the_manual_has_a_valid_example_and_every_key() {
    let manual = include_str!("../../../docs/topologies.md");
    let example = manual.split("```").find_map(|block| block.strip_prefix("toml")).unwrap();
    assert_eq!(parse(example).unwrap().cards.len(), 2);
    for preset in PRESETS {
        let keys =
            preset.text.lines().filter_map(|line| line.split_once(" = ")).map(|(key, _)| key);
        for name in keys.filter(|key| !key.starts_with(' ')).chain([preset.name]) {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |path: &Path| {
        zemock_topology::Description::read(path.as_os_str())
            .and_then(|it| it.parse(std::iter::empty()))
            .unwrap_err()
            .to_string()
    };
    let refusal_of = |bytes: &[u8]| {
        let path = folder.path().join("node.toml");
        std::fs::write(&path, bytes).unwrap();
        refusal(&path)
    };
    assert_eq!(
        refusal("aurura".as_ref()),
        r#"no preset or file is named "aurura"; did you mean "aurora"?"#
    );
    assert!(refusal(&folder.path().join("absent")).contains("absent: No such file"));
    assert!(refusal(folder.path()).contains("Is a directory"));
    assert!(
        refusal_of(&vec![b'#'; MAX_FILE_SIZE as usize + 1])
            .ends_with("longer than the limit of 1 MiB")
    );
    assert!(refusal_of(b"version = 1\n# caf\xe9").contains("node.toml:2: the text is not UTF-8"));
    assert!(
        refusal_of(format!("version = {}", "[".repeat(100_000)).as_bytes())
            .contains("node.toml:1: ")
    );
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..Config::default() })]

    #[test]
    fn a_damaged_preset_is_refused_on_one_line_or_gives_a_usable_node(
        preset in 0..PRESETS.len(),
        line in any::<prop::sample::Index>(),
        value in r#"-?[0-9]{1,20}|[0-9]|"[0-9.]{1,8}( ?[KMGT]i?B)?"|"\PC{0,6}"|\[\]|\{\}|\[\[\]\]|true|\PC{0,4}"#,
    ) {
        let mut lines: Vec<_> = PRESETS[preset].text.lines().map(str::to_owned).collect();
        let line = line.index(lines.len());
        lines[line] = lines[line].split_once('=').map_or(String::new(), |(key, _)| format!("{key}= {value}"));
        match parse(&lines.join("\n")) {
            Err(error) => prop_assert!(error.to_string().starts_with("node.toml:") && !error.to_string().contains('\n')),
            Ok(topology) => {
                let view = View::new(&topology, &Environment::default());
                prop_assert!(!view.devices.is_empty());
                for device in &view.devices {
                    let properties = view.properties(&topology, device.id);
                    prop_assert!(properties.maxMemAllocSize <= properties.physicalSize);
                    prop_assert!(properties.timer_period() > 0 && properties.eu_count() > 0);
                }
            }
        }
    }
}
