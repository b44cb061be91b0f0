//! Naming several instances of one block at once.

use super::style::safe;
use crate::model::{Address, InstanceKey};

/// A longer list of keys is shown as `*`.
const LONGEST_KEYS: usize = 28;

/// The keys of an address: those of its modules, and then its own.
fn keys(address: &Address) -> impl Iterator<Item = &InstanceKey> {
    address.module.iter().map(|step| &step.key).chain([&address.key])
}

/// Numbers in order, with each run as a range: `0-3, 7`.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> Vec<String> {
    let mut numbers: Vec<u32> = numbers.into_iter().collect();
    numbers.sort_unstable();
    numbers.dedup();
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(ToString::to_string).collect(),
    };
    numbers.chunk_by(|left, right| right - left == 1).map(range).collect()
}

/// Some instances of one block.
pub struct Members<'a> {
    addresses: Vec<&'a Address>,
    /// The positions among their keys at which they differ.
    varying: Vec<usize>,
}

impl<'a> Members<'a> {
    pub fn new(addresses: Vec<&'a Address>) -> Self {
        let first: Vec<&InstanceKey> = addresses.first().into_iter().flat_map(|first| keys(first)).collect();
        let varies = |at: &usize| addresses.iter().any(|address| keys(address).nth(*at) != Some(first[*at]));
        Self { varying: (0..first.len()).filter(varies).collect(), addresses }
    }

    /// The one key that tells `address` from the others, if one is enough.
    pub fn key<'k>(&self, address: &'k Address) -> Option<&'k InstanceKey> {
        match self.varying[..] {
            [at] => keys(address).nth(at),
            _ => None,
        }
    }

    /// The keys that tell `address` from the others: `[3]`, `["a"][0]`.
    pub fn label(&self, address: &Address) -> String {
        safe(self.varying.iter().filter_map(|at| keys(address).nth(*at)).map(ToString::to_string).collect::<String>())
    }

    /// The same for several, with runs of indices as ranges and without the brackets of a single key.
    pub fn labels(&self, addresses: &[&Address]) -> Vec<String> {
        let index = |address: &&Address| match self.key(address) {
            Some(InstanceKey::Index(index)) => Some(*index),
            _ => None,
        };
        if let Some(indices) = addresses.iter().map(index).collect::<Option<Vec<u32>>>() {
            return ranges(indices);
        }
        let label = |address: &&Address| match self.key(address) {
            Some(InstanceKey::Name(name)) => safe(serde_json::Value::from(name.as_str())),
            _ => self.label(address),
        };
        addresses.iter().map(label).collect()
    }

    /// The keys of all, if they are short enough for a name.
    fn short_keys(&self) -> Option<String> {
        let listed = self.labels(&self.addresses).join(", ");
        (self.varying.len() == 1 && listed.chars().count() <= LONGEST_KEYS).then_some(listed)
    }

    /// Whether [`Self::name`] says which they are.
    pub fn are_named_exactly(&self) -> bool {
        self.varying.is_empty() || self.short_keys().is_some()
    }

    /// One name for all: `vm.web[0-9]`, `module.site[*].vm.dns`.
    pub fn name(&self) -> String {
        let Some(first) = self.addresses.first() else { return String::new() };
        let all = format!("[{}]", self.short_keys().as_deref().unwrap_or("*"));
        let modules = first.module.iter().map(|step| format!("module.{}", step.name));
        let steps = modules.chain([format!("{}.{}", first.kind, first.label)]).zip(keys(first)).enumerate();
        let step = |(at, (name, key)): (usize, (String, &InstanceKey))| {
            if self.varying.contains(&at) { format!("{name}{all}") } else { format!("{name}{key}") }
        };
        safe(steps.map(step).collect::<Vec<_>>().join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_says_which_members_are_meant() {
        for (addresses, name) in [
            ("vm.a[0] vm.a[2] vm.a[1] vm.a[7]", "vm.a[0-2, 7]"),
            ("vm.a[x] vm.a[y]", r#"vm.a["x", "y"]"#),
            ("module.m[x].vm.a[1] module.m[y].vm.a[1]", r#"module.m["x", "y"].vm.a[1]"#),
            ("module.m[x].vm.a[0] module.m[y].vm.a[1]", "module.m[*].vm.a[*]"),
            ("vm.a[a-rather-long-key] vm.a[another-long-key]", "vm.a[*]"),
            ("vm.a[3]", "vm.a[3]"),
        ] {
            let addresses: Vec<Address> = addresses.split(' ').map(|text| text.parse().unwrap()).collect();
            assert_eq!(Members::new(addresses.iter().collect()).name(), name);
        }
    }
}
