//! `zemock topologies`: lists the presets, or prints one with every setting written out.

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, Table};
use zemock_topology::{DEFAULT_PRESET, PRESETS, Preset, SysmanSupport};

pub fn list() -> String {
    let section = |title: &str, is_model| {
        let lines = PRESETS.iter().filter(|preset| preset.is_model == is_model).map(|preset| {
            let default = if preset.name == DEFAULT_PRESET { " (the default)" } else { "" };
            format!("  {:14}{}{default}\n", preset.name, preset.summary())
        });
        format!("{title}\n{}", lines.collect::<String>())
    };
    section("Models, each also a node of one card:", true) + &section("\nNodes:", false)
}

/// A preset's file with every `model` replaced by the settings that it stands for, comments included.
pub fn in_full(name: &str) -> Result<String> {
    Ok(expanded(name)?.to_string())
}

fn expanded(name: &str) -> Result<DocumentMut> {
    let mut document: DocumentMut = Preset::named(name)?.text.parse()?;
    for device in devices(&mut document) {
        if let Some(model) = device.remove("model") {
            let mut model = expanded(model.as_str().context("a model is named by text")?)?;
            let mut settings = devices(&mut model).next().context("a model has a device")?.clone();
            if let Some(sysman) = settings.get_mut("sysman").and_then(Item::as_table_mut) {
                let own = |key: &str| device.get("sysman")?.get(key)?.as_bool();
                sysman.retain(|key, _| {
                    SysmanSupport::is_inherited(key, |key| own(key) == Some(true))
                });
            }
            overlay(&mut settings, device);
            *device = settings;
        }
    }
    Ok(document)
}

fn devices(document: &mut DocumentMut) -> impl Iterator<Item = &mut Table> {
    tables(document, "driver").flat_map(|driver| tables(driver, "device"))
}

fn tables<'a>(parent: &'a mut Table, key: &str) -> impl Iterator<Item = &'a mut Table> + use<'a> {
    parent
        .get_mut(key)
        .and_then(Item::as_array_of_tables_mut)
        .into_iter()
        .flat_map(|tables| tables.iter_mut())
}

/// Writes `changes` into the table of a model, and frees that from its place in the model's file.
fn overlay(model: &mut Table, changes: &Table) {
    model.set_position(None);
    for (key, setting) in model.iter_mut() {
        if let Item::Table(inner) = setting {
            overlay(inner, changes.get(&key).and_then(Item::as_table).unwrap_or(&Table::new()));
        }
    }
    for (key, change) in changes.iter().filter(|(_, change)| change.is_value()) {
        model[key] = change.clone();
    }
}
