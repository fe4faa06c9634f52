//! The output of `zemock ls`, drawn as trees.

use termtree::Tree;
use zemock_report::numbered;
use zemock_topology::{Card, DeviceId, size_text};

use super::Listing;

pub fn draw(listing: &Listing) -> String {
    let Listing { name, topology, sockets, environment, view } = listing;
    let mut text = format!("Node {name}\n");
    for (index, driver) in topology.drivers.iter().enumerate() {
        let cards = topology.cards.iter().enumerate().filter(|(_, card)| card.driver == index);
        let title =
            format!("driver {index}: version {}, API {}", driver.version_string, driver.api_text());
        text +=
            &Tree::new(title).with_leaves(cards.map(|(index, one)| card(index, one))).to_string();
    }
    for (socket, cpus) in sockets.iter().enumerate() {
        let is_near = |card: &usize| topology.cards[*card].socket == Some(socket as u32);
        let cards = numbered("card", (0..topology.cards.len()).filter(is_near));
        let cpus = numbered("CPU", cpus.iter());
        text += &format!("socket {socket}: {cards}, with {cpus} of this host\n");
    }
    for rule in &topology.kernels {
        let duration = rule.duration.map(|time| format!(" for {time:?}")).unwrap_or_default();
        text += &format!("kernels that match {:?} run {}{duration}\n", rule.pattern, rule.run);
    }

    text += &format!("\nVisible in the {} hierarchy", view.hierarchy);
    for (index, (name, value)) in environment.variables().enumerate() {
        text += &format!("{}{name}={value:?}", if index == 0 { ", with " } else { " " });
    }
    text += if view.drivers.is_empty() { "\nnothing\n" } else { "\n" };
    for visible in &view.drivers {
        let title = format!("driver {}", visible.driver);
        text +=
            &Tree::new(title).with_leaves(devices(listing, "device", &visible.devices)).to_string();
    }
    for note in &view.notes {
        text += &format!("note: {note}\n");
    }
    text
}

fn card(index: usize, card: &Card) -> String {
    let (name, tiles, cslices) =
        (&card.properties.name, counted(card.tiles, "tile"), counted(card.cslices, "c-slice"));
    let socket = card.socket.map(|socket| format!(" on socket {socket}")).unwrap_or_default();
    format!(
        "card {index}: {name} at {}{socket}, {tiles} of {} and {cslices}",
        card.pci,
        size_text(card.memory)
    )
}

fn devices(listing: &Listing, kind: &str, ids: &[DeviceId]) -> Vec<Tree<String>> {
    let describe = |(index, &id): (usize, &DeviceId)| {
        let device = &listing.view[id];
        let tiles = match &device.tiles[..] {
            _ if listing.topology.cards[device.card].tiles == 1 => String::new(),
            [tile] => format!(" tile {tile}"),
            tiles => {
                format!(" tiles {}", tiles.iter().map(u32::to_string).collect::<Vec<_>>().join("+"))
            }
        };
        let queues = |compute| -> u32 {
            device
                .queue_groups
                .iter()
                .filter(|group| group.computes() == compute)
                .map(|group| group.numQueues)
                .sum()
        };
        let (card, compute, copy) = (device.card, queues(true), queues(false));
        let line = format!(
            "{kind} {index}: card {card}{tiles}, {compute} compute and {copy} copy queues, {}",
            device.uuid
        );
        Tree::new(line).with_leaves(devices(listing, "sub-device", &device.sub_devices))
    };
    ids.iter().enumerate().map(describe).collect()
}

fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
