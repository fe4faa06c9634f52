//! The presets answer as the cards that they stand for.

use zemock_topology::{Environment, PRESETS, Properties, Topology, View};

fn load(preset: &str) -> Topology {
    zemock_topology::Description::read(preset.as_ref())
        .and_then(|it| it.parse(std::iter::empty()))
        .expect("a preset loads")
}

/// The properties of the first device that `zeDeviceGet` lists.
fn first(preset: &str, variables: &[(&str, &str)]) -> Properties {
    let topology = load(preset);
    let lookup = |name: &str| {
        variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into())
    };
    let view = View::new(&topology, &Environment::from_lookup(lookup));
    view.properties(&topology, view.drivers[0].devices[0])
}

#[test]
fn every_file_is_a_preset_that_shows_all_its_drivers() {
    let files =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../topologies")).unwrap();
    assert_eq!(files.count(), PRESETS.len());
    for preset in PRESETS {
        let topology = load(&preset.name.to_uppercase());
        let view = View::new(&topology, &Environment::default());
        assert_eq!(
            (view.drivers.len(), view.notes.len()),
            (topology.drivers.len(), 0),
            "{}",
            preset.name
        );
        assert_eq!(preset.is_model, topology.cards.len() == 1, "{}", preset.name);
    }
}

#[test]
fn derived_values_equal_those_of_real_cards() {
    // EUs, totalSize, maxMemAllocSize, ipVersion and module flags.
    let cards = [
        ("max1550", (512, 65_267_564_544, 65_267_564_544, 0x030f_0007, 0xf)),
        ("aurora", (448, 65_267_564_544, 65_267_564_544, 0x030f_0007, 0xf)),
        ("max1100", (448, 48_946_688_000, 48_946_688_000, 0x030f_0007, 0xf)),
        ("arc-a770", (512, 16_225_243_136, 4_294_959_104, 0x030d_c008, 0xd)),
    ];
    for (preset, real) in cards {
        let ours = first(preset, &[]);
        assert_eq!(
            (
                ours.eu_count(),
                ours.totalSize,
                ours.maxMemAllocSize,
                ours.ipVersion,
                ours.moduleFlags
            ),
            real,
            "{preset}"
        );
    }
    let battlemage = first("arc-b580", &[]);
    assert_eq!(
        (battlemage.totalSize >> 20, battlemage.ipVersion, battlemage.eu_count()),
        (11605, 0x0500_4000, 160)
    );
    assert_eq!(first("max1550", &[]).timer_period(), 80);
    assert_eq!(
        [load("aurora").drivers[0].version, load("max1550").drivers[0].version],
        [17_007_402, 0x0103_98d2]
    );

    let card = Topology::parse(
        "",
        "version = 1\ndriver.device = { model = 'max1550', pci = '2c:00.0' }",
        &[],
    )
    .unwrap();
    assert_eq!(card.cards[0].tile_uuid(1).to_string(), "8680d50b-2f00-0000-2c00-000000000002");
}

#[test]
fn a_card_handle_adds_up_its_tiles() {
    let tile = first("aurora", &[]);
    let card = first("aurora", &[("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")]);
    let sums = |of: &Properties| {
        [of.eu_count().into(), of.totalSize, of.physicalSize, of.maxMemAllocSize, of.cacheSize]
    };
    assert_eq!(sums(&card), sums(&tile).map(|one| 2 * one));
    assert_eq!((card.flags, card.maxTotalGroupSize), (0, tile.maxTotalGroupSize));
    assert_eq!(
        first("aurora", &[("ZE_FLAT_DEVICE_HIERARCHY", "COMBINED")]).flags,
        zemock_abi::ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE
    );
}

#[test]
fn shared_memory_crosses_only_the_tiles_of_a_lone_card() {
    let crossing =
        |mask| first("aurora", &[("ZE_AFFINITY_MASK", mask)]).sharedCrossDeviceAllocCapabilities;
    assert_eq!(["", "0,1", "1,2", "0"].map(crossing), [0, 0xf, 0, 0]);
}

#[test]
fn peers_need_one_driver_and_the_weaker_link_decides() {
    let text = "version = 1\ndriver = [\
        { device = [{ model = 'max1550', count = 2 }, { model = 'max1100' }, { model = 'max1550', peers = 'none' }] },\
        { device.model = 'max1550' }]";
    let topology = Topology::parse("", text, &[]).unwrap();
    assert_eq!([0, 1, 2, 3, 4].map(|to| topology.peer_flags(0, to)), [3, 3, 1, 0, 0]);
    assert_eq!(topology.peer_flags(3, 3), 3);
}

#[test]
fn a_file_that_says_nothing_of_matrix_units_has_those_of_its_family() {
    for name in ["max1550", "arc-a770", "arc-b580"] {
        let text = zemock_topology::Preset::named(name).unwrap().text;
        let (head, rest) = text.split_once("[driver.device.matrix]").unwrap();
        let text = format!("{head}{}", &rest[rest.find("[driver.device.properties]").unwrap()..]);
        let without = Topology::parse(name, &text, &[]).unwrap();
        assert!(!without.cards[0].matrix.combinations.is_empty());
        assert_eq!(without.cards, load(name).cards);
    }
    assert_eq!(load("iris-xe").cards[0].matrix, Default::default());
}

#[test]
fn only_cards_with_doubles_round_division_correctly() {
    for preset in ["max1550", "arc-a770", "flex170", "arc-b580", "iris-xe"] {
        let card = first(preset, &[]);
        let is_rounded = card.fp32flags & zemock_abi::ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT != 0;
        assert_eq!(is_rounded, card.fp64flags != 0, "{preset}");
    }
}
