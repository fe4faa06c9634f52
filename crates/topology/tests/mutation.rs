//! Seeded damage to a file, its fault rules and its variables.

mod exercise;

use zemock_topology::splitmix64;

const SOUND: &str = "version = 1
[[driver]]
[[driver.device]]
model = 'max1550'
count = 2
memory = '16 GiB'
[[fault]]
at = 'allocation'
card = 1
result = 'OUT_OF_DEVICE_MEMORY'
\0call=zeMem*,nth=3,result=UNKNOWN;effect=slow,delay=5 ms,card=1,tile=0;effect=link-down,peer=1\
\0COMPOSITE\x000.1,1\x000:4\x001\x001";

#[test]
fn damaged_input_is_refused_on_one_line_or_gives_a_usable_node() {
    const TRIES: u64 = 2000;
    const SPARES: [&str; 16] = [
        "",
        "0",
        "9",
        "-",
        ".",
        ",",
        ";",
        "=",
        "*",
        "'",
        "\"",
        "\\",
        "\n",
        "[",
        "é",
        "18446744073709551615",
    ];
    assert!(exercise::exercise(SOUND));
    let is_accepted = |&seed: &u64| {
        let pick = |nth, limit: usize| splitmix64(seed, nth) as usize % limit;
        let (before, after) = SOUND.split_at(pick(1, SOUND.len()));
        exercise::exercise(&[before, SPARES[pick(2, SPARES.len())], &after[pick(3, 2)..]].concat())
    };
    let accepted = (0..TRIES).filter(is_accepted).count() as u64;
    assert!((1..TRIES).contains(&accepted), "{accepted} were accepted");
}
