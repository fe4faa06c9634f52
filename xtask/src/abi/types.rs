//! Writes the types, in the macros of the abi crate.

use super::header::{Header, Member};

/// Structures whose tag is not made of the words of their name.
const IRREGULAR_TAGS: [(&str, &str); 3] = [
    (
        "ze_command_list_append_launch_kernel_param_cooperative_desc_t",
        "ZE_STRUCTURE_TYPE_COMMAND_LIST_APPEND_PARAM_COOPERATIVE_DESC",
    ),
    ("ze_device_cache_line_size_ext_t", "ZE_STRUCTURE_TYPE_DEVICE_CACHELINE_SIZE_EXT"),
    ("ze_kernel_allocation_exp_properties_t", "ZE_STRUCTURE_TYPE_KERNEL_ALLOCATION_PROPERTIES"),
];

pub fn emit(header: &Header) -> String {
    let mut lines = vec!["use std::ffi::{c_char, c_void};\n\nuse crate::ze_callbacks_t;\n".into()];
    for (name, size) in &header.sizes {
        lines.push(format!("pub const {name}: usize = {size};"));
    }
    for (name, text) in &header.texts {
        lines.push(format!("pub const {name}: &str = {text:?};"));
    }
    lines.extend(header.handles.iter().map(|name| format!("handle!({name});")));
    lines.extend(header.aliases.iter().map(|(name, ty)| format!("pub type {name} = {ty};")));
    for callback in &header.callbacks {
        let parameters = list(&callback.parameters, ", ");
        let name = &callback.name;
        lines.push(format!("pub type {name} = Option<unsafe extern \"C\" fn({parameters})>;"));
    }
    for item in &header.enums {
        let kind = if item.name.contains("_flag_") { "flags" } else { "enumeration" };
        lines.push(format!("{kind}!({} {{", item.name));
        lines.extend(item.values.iter().map(|(name, value)| format!("    {name} = {value:#x},")));
        lines.push("});".into());
    }
    for record in &header.records {
        let keyword = if record.is_union { "union" } else { "struct" };
        let fields = list(&record.fields, ",\n    ");
        lines.push(format!("record!({keyword} {} {{\n    {fields},\n}});", record.name));
        if record.fields.first().is_some_and(|field| field.name == "stype")
            && let Some(tag) = tag_of(header, &record.name)
        {
            lines.push(format!("tagged!({} = {tag});", record.name));
        }
    }
    lines.join("\n") + "\n"
}

fn list(members: &[Member], separator: &str) -> String {
    let typed = members.iter().map(|member| format!("{}: {}", member.name, member.ty));
    typed.collect::<Vec<_>>().join(separator)
}

fn tag_of<'a>(header: &'a Header, record: &str) -> Option<&'a str> {
    if let Some((_, tag)) = IRREGULAR_TAGS.iter().find(|(name, _)| *name == record) {
        return Some(tag);
    }
    let words = |name: &str| {
        let mut words: Vec<_> = name.split('_').map(str::to_lowercase).collect();
        words.sort();
        words
    };
    let wanted = words(&(record.trim_end_matches("_t").to_owned() + "_structure_type"));
    let tags = header.enums.iter().flat_map(|item| &item.values);
    tags.map(|(name, _)| name.as_str()).find(|name| words(name) == wanted)
}
