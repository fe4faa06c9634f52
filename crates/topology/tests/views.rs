//! What environments see: the cases of views.toml, and laws that hold for any node and any variables.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use zemock_topology::{DeviceId, Environment, Topology, View};

#[derive(Deserialize)]
struct Cases {
    nodes: BTreeMap<String, String>,
    case: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    why: String,
    node: String,
    #[serde(flatten)]
    variables: Variables,
    sees: Vec<String>,
    #[serde(default)]
    notes: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Variables {
    hierarchy: String,
    mask: String,
    ccs: String,
    order: String,
}

impl Variables {
    fn view(&self, topology: &Topology) -> View {
        let environment = Environment::from_lookup(|name| match name {
            "ZE_FLAT_DEVICE_HIERARCHY" => Some((&self.hierarchy).into()),
            "ZE_AFFINITY_MASK" => Some((&self.mask).into()),
            "ZEX_NUMBER_OF_CCS" => Some((&self.ccs).into()),
            "ZE_ENABLE_PCI_ID_DEVICE_ORDER" => Some((&self.order).into()),
            _ => None,
        });
        View::new(topology, &environment)
    }
}

fn node(first_driver: &str) -> Topology {
    Topology::parse("node", &format!("version = 1\n[[driver]]\n{first_driver}"), &[])
        .expect("the node is valid")
}

/// The notation that views.toml describes.
fn draw(view: &View, ids: &[DeviceId]) -> String {
    let tiles = |id: DeviceId| view[id].tiles.iter().map(u32::to_string).collect::<String>();
    let one = |&id: &DeviceId| {
        let device = &view[id];
        let queues = device.queue_groups[0].numQueues;
        let marks = [
            (device.subdevice_id != 0).then(|| format!("#{}", device.subdevice_id)),
            (device.uuid.0[15] != 0).then(|| "u".to_owned()),
            device.is_subdevice.then(|| "s".to_owned()),
            (queues != 1).then(|| format!("x{queues}")),
            device.root.map(|root| format!("^{}", tiles(root))),
            (!device.sub_devices.is_empty())
                .then(|| format!("[{}]", draw(view, &device.sub_devices))),
        ];
        format!("{}.{}{}", device.card, tiles(id), marks.into_iter().flatten().collect::<String>())
    };
    ids.iter().map(one).collect::<Vec<_>>().join(" ")
}

#[test]
fn cases() {
    let cases: Cases = toml::from_str(include_str!("views.toml")).unwrap();
    for Case { why, node: name, variables, sees, notes } in cases.case {
        let topology = cases.nodes.get(&name).map_or_else(
            || {
                zemock_topology::Description::read(name.as_ref())
                    .and_then(|it| it.parse(std::iter::empty()))
                    .unwrap()
            },
            |text| node(text),
        );
        let view = variables.view(&topology);
        assert_eq!(
            view.drivers.iter().map(|driver| draw(&view, &driver.devices)).collect::<Vec<_>>(),
            sees,
            "{why}"
        );
        let agree = view.notes.len() == notes.len()
            && view.notes.iter().zip(&notes).all(|(note, piece)| note.contains(piece));
        assert!(agree, "{why}: {:?}", view.notes);
    }
}

fn any_node() -> impl Strategy<Value = Topology> {
    let device = ("max1550|arc-b580|iris-xe", 1..4, 1..5).prop_map(|(model, count, tiles)| {
        format!("[[driver.device]]\nmodel = '{model}'\ncount = {count}\ntiles = {tiles}\n")
    });
    let driver = prop::collection::vec(device, 1..3).prop_map(|devices| devices.concat());
    prop::collection::vec(driver, 1..3).prop_map(|drivers| node(&drivers.join("[[driver]]\n")))
}

fn any_variables() -> impl Strategy<Value = Variables> {
    let mask = r"|([0-9](\.[0-3])?,){1,6}|[0-9.,x +\-é]{1,12}";
    ("|COMPOSITE|FLAT|COMBINED", mask, "||[0-4]|([0-3]:[0-5],){1,3}|[0-9:,a]{1,6}", "|0|1")
        .prop_map(|(hierarchy, mask, ccs, order)| Variables { hierarchy, mask, ccs, order })
}

/// The card and tile of all that `zeDeviceGet` covers.
fn covered(view: &View) -> Vec<(usize, u32)> {
    let listed = view.drivers.iter().flat_map(|driver| &driver.devices).map(|&id| &view[id]);
    listed.flat_map(|device| device.tiles.iter().map(|&tile| (device.card, tile))).collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 200, ..Config::default() })]

    #[test]
    fn every_view_is_a_consistent_forest(topology in any_node(), variables in any_variables()) {
        let view = variables.view(&topology);
        let tiles = covered(&view);
        prop_assert_eq!(tiles.iter().collect::<HashSet<_>>().len(), tiles.len());
        prop_assert_eq!(view.devices.iter().map(|device| device.uuid).collect::<HashSet<_>>().len(), view.devices.len());
        prop_assert_eq!(tiles.is_empty(), view.notes.last().is_some_and(|note| note.starts_with("no GPU is visible")));
        for (index, device) in view.devices.iter().enumerate() {
            let card = &topology.cards[device.card];
            prop_assert_eq!(device.id, DeviceId(index));
            // SYCL crashes on a card that has a tile which zeDeviceGet does not cover.
            prop_assert!(device.tiles.iter().all(|&tile| tile < card.tiles && tiles.contains(&(device.card, tile))));
            prop_assert!(device.sub_devices.iter().all(|&sub| view[sub].root == Some(device.id)));
            prop_assert!(device.root.is_none_or(|root| view[root].sub_devices.contains(&device.id)));
            prop_assert!((1..=card.cslices).contains(&device.queue_groups[0].numQueues));
            prop_assert_eq!(view.properties(&topology, device.id).totalSize, card.capacity * device.tiles.len() as u64);
        }
    }

    #[test]
    fn a_mask_selects_the_union_of_its_entries(
        topology in any_node(),
        hierarchy in "COMPOSITE|FLAT|COMBINED",
        entries in prop::collection::vec(r"[0-9](\.[0-3])?", 1..6),
    ) {
        let select = |mask: &str| {
            covered(&Variables { hierarchy: hierarchy.clone(), mask: mask.to_owned(), ..Variables::default() }.view(&topology))
        };
        let union: BTreeSet<_> = entries.iter().flat_map(|entry| select(entry)).collect();
        let mut whole = select("");
        whole.retain(|tile| union.contains(tile));
        prop_assert_eq!(select(&entries.join(",")), whole);
    }
}
