//! The presets answer as the cards they stand for.

use zemock_topology::{Environment, PRESETS, Topology, View};

#[test]
fn every_preset_loads_and_shows_all_its_drivers() {
    for preset in PRESETS {
        let topology =
            Topology::load(preset.name.as_ref(), &[]).unwrap_or_else(|error| panic!("{error}"));
        let view = View::new(&topology, &Environment::default());
        assert_eq!(view.drivers.len(), topology.drivers.len(), "{}", preset.name);
        assert_eq!(view.notes, [""; 0], "{}", preset.name);
        assert_eq!(preset.is_model, topology.cards.len() == 1, "{}", preset.name);
    }
}
