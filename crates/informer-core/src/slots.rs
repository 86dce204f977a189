//! The slots into which a shard group divides the keys.

use crate::{Header, Key};

/// How many slots there are. Replicas of different releases must agree on this and on
/// [`SlotBy::of_key`], so neither may change.
pub const SLOTS: usize = 128;

/// A set of slots, with one bit for each.
pub type Slots = u128;

/// What decides an object's slot, besides its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SlotBy {
    /// Its namespace, or its name if it has none.
    Namespace,
    /// Its namespace and name.
    Name,
    /// Its namespace and the name of its controller, or its own name if it has none.
    OwnerName,
}

pub(crate) fn fnv1a(bytes: impl Iterator<Item = u8>) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    bytes.fold(0xcbf2_9ce4_8422_2325, step)
}

impl SlotBy {
    /// The one slot of this key, or `None` if the key does not decide that.
    pub fn of_key(self, key: &Key) -> Option<Slots> {
        (self != Self::OwnerName).then(|| self.of(key, key.name()))
    }

    pub(crate) fn of_object(self, header: &Header) -> Slots {
        let owner = header.controller().filter(|_| self == Self::OwnerName);
        self.of(header.key(), owner.map_or(header.key().name(), |owner| owner.name()))
    }

    fn of(self, key: &Key, name: &str) -> Slots {
        let (namespace, name) = match self {
            Self::Namespace => (key.namespace().unwrap_or(name), ""),
            Self::Name | Self::OwnerName => (key.namespace().unwrap_or(""), name),
        };
        let parts = [key.cluster().unwrap_or(""), "|", namespace, "/", name];
        // FNV-1a gives similar names similar hashes. SplitMix64's last step spreads them.
        let hash = fnv1a(parts.into_iter().flat_map(str::bytes));
        let hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        1 << ((hash ^ (hash >> 31)) % SLOTS as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Owner;

    #[test]
    fn a_keys_slot_never_changes() {
        let slot = |by: SlotBy, key: &str| by.of_key(&key.into()).unwrap().trailing_zeros();
        let keys = ["shop/a", "shop/b", "shop", "east|shop/a"];
        assert_eq!(keys.map(|key| slot(SlotBy::Namespace, key)), [4, 4, 4, 104]);
        assert_eq!(keys.map(|key| slot(SlotBy::Name, key)), [65, 4, 66, 87]);
    }

    #[test]
    fn an_owned_object_is_in_its_controllers_slot() {
        let owner = Owner::new("v1", "Thing", "a", "1");
        let slot = |owner| SlotBy::OwnerName.of_object(&Header::new("shop/b").with_owners([owner]));
        assert_eq!(Some(slot(owner.clone().controlling())), SlotBy::Name.of_key(&"shop/a".into()));
        assert_eq!(Some(slot(owner)), SlotBy::Name.of_key(&"shop/b".into()));
    }
}
