//! What must hold for any input. The fuzzer shares this.

use std::cell::RefCell;

use zemock_topology::{Environment, FaultRule, Topology, View};

/// NUL separates the parts of `input`: a file, fault rules, and a value for each variable.
/// Says whether the file and the rules were accepted.
pub fn exercise(input: &str) -> bool {
    let mut parts = input.split('\0');
    let topology = match Topology::parse("node.toml", parts.next().unwrap_or(""), &["noop"]) {
        Ok(topology) => topology,
        Err(error) => {
            let text = error.to_string();
            assert!(text.starts_with("node.toml:") && !text.contains('\n'), "{text:?}");
            return false;
        }
    };
    let rules = FaultRule::parse_all(parts.next().unwrap_or(""), &topology);
    for rule in topology.faults.iter().chain(rules.iter().flatten()) {
        let tiles = topology.select_tiles(rule.card, rule.tile).count();
        assert!(tiles > 0, "{rule:?} is for no tile");
    }
    let values = RefCell::new(parts);
    look_at(&topology, &Environment::from_lookup(|_| values.borrow_mut().next().map(Into::into)));
    rules.inspect_err(|error| assert!(!error.to_string().contains('\n'), "{error:?}")).is_ok()
}

fn look_at(topology: &Topology, environment: &Environment) {
    let view = View::new(topology, environment);
    assert!(!view.devices.is_empty() || !view.notes.is_empty(), "nothing says why it is empty");
    for device in &view.devices {
        let card = &topology.cards[device.card];
        assert!(!device.tiles.is_empty() && device.tiles.iter().all(|&tile| tile < card.tiles));
        assert!(device.sub_devices.iter().all(|&part| view[part].root == Some(device.id)));
        let properties = view.properties(topology, device.id);
        assert!(properties.maxMemAllocSize <= properties.physicalSize);
        assert!(properties.timer_period() > 0 && properties.eu_count() > 0);
        let there = topology.link(&view.devices[0], device, |_| true);
        assert_eq!(there.is_some(), topology.link(device, &view.devices[0], |_| true).is_some());
    }
}
