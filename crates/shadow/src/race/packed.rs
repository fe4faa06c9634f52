//! The records of a page that is accessed in bytes or halves, where a whole [`Record`] for each
//! element would take many times the page's size.
//!
//! The records of one page mostly differ only in the low bits of their work-items. So each element
//! keeps those bits, and the number of a *template* that has all the rest. That loses nothing. A
//! page whose templates run out drops those that are no longer used, or else takes wider entries.

use super::Record;
use crate::PAGE;

/// An entry's top byte is the number of its template.
const MAX_TEMPLATES: usize = 256;
/// With more than this in use, collecting the others would soon be needed again.
const CROWDED: usize = 224;

enum Entries {
    /// Nothing has been recorded.
    None,
    /// With 8 bits of the work-item, which suits neighbours that reach neighbouring elements.
    Short(Box<[u16]>),
    /// With 24, which suits any pattern of work-items.
    Long(Box<[u32]>),
    Whole(Box<[Record]>),
}

/// One record for each element of a page.
pub struct PackedRecords {
    count: usize,
    entries: Entries,
    /// The first is that of no access.
    templates: Vec<u64>,
}

/// A template's number above the low bits of a work-item.
trait Entry: Copy + Into<u64> {
    const ITEM_BITS: usize = 8 * (size_of::<Self>() - 1);
    const ITEM_MASK: u64 = (1 << Self::ITEM_BITS) - 1;

    fn truncate(bits: u64) -> Self;

    #[inline(always)]
    fn new(template: usize, item: u64) -> Self {
        Self::truncate((template as u64) << Self::ITEM_BITS | item & Self::ITEM_MASK)
    }

    #[inline(always)]
    fn template(self) -> usize {
        (self.into() >> Self::ITEM_BITS) as usize
    }
}

impl Entry for u16 {
    fn truncate(bits: u64) -> Self {
        bits as Self
    }
}

impl Entry for u32 {
    fn truncate(bits: u64) -> Self {
        bits as Self
    }
}

#[inline(always)]
fn unpack<E: Entry>(entries: &[E], templates: &[u64], records: &mut [Record]) {
    for (record, &entry) in records.iter_mut().zip(entries) {
        *record = Record(templates[entry.template()] | entry.into() & E::ITEM_MASK);
    }
}

/// Returns whether there were templates enough. If not, only some of the entries have changed.
#[inline(always)]
fn pack<E: Entry>(
    entries: &mut [E],
    templates: &mut Vec<u64>,
    first: usize,
    records: &[Record],
) -> bool {
    let mut number = templates.len() - 1;
    for (index, record) in (first..).zip(records) {
        let template = record.0 & !E::ITEM_MASK;
        if templates[number] != template {
            match templates.iter().rposition(|&known| known == template) {
                Some(known) => number = known,
                None if templates.len() == MAX_TEMPLATES && !collect(entries, templates) => {
                    return false;
                }
                None => {
                    number = templates.len();
                    templates.push(template);
                }
            }
        }
        entries[index] = E::new(number, record.0);
    }
    true
}

/// Drops the templates that no entry uses. Returns whether that has made enough room.
#[cold]
fn collect<E: Entry>(entries: &mut [E], templates: &mut Vec<u64>) -> bool {
    let mut is_used = [false; MAX_TEMPLATES];
    is_used[0] = true;
    entries.iter().for_each(|entry| is_used[entry.template()] = true);
    let (mut numbers, mut kept) = ([0; MAX_TEMPLATES], 0);
    for old in (0..templates.len()).filter(|&old| is_used[old]) {
        (numbers[old], templates[kept]) = (kept, templates[old]);
        kept += 1;
    }
    templates.truncate(kept);
    entries.iter_mut().for_each(|it| *it = E::new(numbers[it.template()], (*it).into()));
    kept <= CROWDED
}

impl PackedRecords {
    /// With no access recorded, and a record for each `granule` bytes.
    pub fn new(granule: u64) -> Self {
        Self { count: (PAGE / granule) as usize, entries: Entries::None, templates: Vec::new() }
    }

    /// From the records of a page with a wider granule, each of which stands for several new ones.
    pub fn cut_from(wider: &[Record], granule: u64) -> Self {
        let mut this = Self::new(granule);
        if wider.iter().any(|&record| record != Record::NONE) {
            let each = this.count / wider.len();
            this.write(0, &Vec::from_iter((0..this.count).map(|index| wider[index / each])));
        }
        this
    }

    pub fn to_vec(&self) -> Vec<Record> {
        let mut records = vec![Record::NONE; self.count];
        self.read(0, &mut records);
        records
    }

    #[inline(always)]
    pub fn read(&self, first: usize, records: &mut [Record]) {
        match &self.entries {
            Entries::None => records.fill(Record::NONE),
            Entries::Short(entries) => unpack(&entries[first..], &self.templates, records),
            Entries::Long(entries) => unpack(&entries[first..], &self.templates, records),
            Entries::Whole(all) => records.copy_from_slice(&all[first..][..records.len()]),
        }
    }

    pub fn write(&mut self, first: usize, records: &[Record]) {
        let fits = match &mut self.entries {
            Entries::None => false,
            Entries::Short(entries) => pack(entries, &mut self.templates, first, records),
            Entries::Long(entries) => pack(entries, &mut self.templates, first, records),
            Entries::Whole(all) => return all[first..][..records.len()].copy_from_slice(records),
        };
        if !fits {
            self.widen();
            self.write(first, records);
        }
    }

    #[cold]
    fn widen(&mut self) {
        let earlier = (!matches!(self.entries, Entries::None)).then(|| self.to_vec());
        self.templates = vec![Record::NONE.0];
        self.entries = match self.entries {
            Entries::None => Entries::Short(vec![0; self.count].into()),
            Entries::Short(_) => Entries::Long(vec![0; self.count].into()),
            _ => Entries::Whole(vec![Record::NONE; self.count].into()),
        };
        if let Some(earlier) = earlier {
            self.write(0, &earlier);
        }
    }

    /// What it has allocated.
    pub fn bytes(&self) -> usize {
        let entries = match &self.entries {
            Entries::None => 0,
            Entries::Short(entries) => size_of_val(&**entries),
            Entries::Long(entries) => size_of_val(&**entries),
            Entries::Whole(all) => size_of_val(&**all),
        };
        entries + self.templates.capacity() * size_of::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 24,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_width_of_entry_gives_back_its_records(
            varying in prop::sample::select(&[0xfff, 0x1ff_ffff, 0x3_0000_ffff, u64::MAX][..]),
            reach in prop::sample::select(&[100, 4000][..]),
            writes in prop::collection::vec((any::<usize>(), any::<u64>(), 1..40u64), 1..900),
        ) {
            let (mut packed, mut model) = (PackedRecords::new(1), vec![Record::NONE; 4096]);
            for (first, bits, count) in writes {
                let records = Vec::from_iter((0..count).map(|it| Record((bits ^ it) & varying)));
                packed.write(first % reach, &records);
                model[first % reach..][..records.len()].copy_from_slice(&records);
            }
            prop_assert!(packed.to_vec() == model);
        }
    }
}
