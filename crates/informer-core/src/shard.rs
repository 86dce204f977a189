//! One replica's share of a collection.

use crate::slots::{SlotBy, Slots, fnv1a};
use crate::{Error, ErrorKind, Header, Key};

/// One of several parts that together hold each object exactly once.
///
/// The parts are equal ranges of an FNV-1a-64 hash, as in Kubernetes' sharded list and watch.
/// Texts that differ only in their last character or two hash close together, so `team-1` to
/// `team-9` will mostly share a shard.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shard(Part);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Part {
    Range(Range),
    /// A replica's share in a shard group.
    Slots(SlotBy, Slots),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Range {
    field: Field,
    index: u32,
    count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Field {
    Namespace,
    Uid,
}

impl Shard {
    /// Part `index` of `count`, from 0, by namespace. That keeps owners with what they own.
    /// Objects in no namespace are all in one shard.
    pub fn by_namespace(index: u32, count: u32) -> Result<Self, Error> {
        Self::new(Field::Namespace, index, count)
    }

    /// Part `index` of `count`, from 0, by uid. That spreads objects evenly, but a key alone does
    /// not determine the shard, so a missing key is never [`Absent`](crate::Lookup::Absent). Use it
    /// for programs that only observe.
    pub fn by_uid(index: u32, count: u32) -> Result<Self, Error> {
        Self::new(Field::Uid, index, count)
    }

    fn new(field: Field, index: u32, count: u32) -> Result<Self, Error> {
        if index >= count {
            let message = format!("there is no shard {index} of {count}: they are counted from 0");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(Self(Part::Range(Range { field, index, count })))
    }

    /// The objects in these slots. A server cannot select them.
    #[doc(hidden)]
    pub fn of_slots(by: SlotBy, slots: Slots) -> Self {
        Self(Part::Slots(by, slots))
    }

    /// Whether the object is in this shard.
    pub fn contains(&self, header: &Header) -> bool {
        match &self.0 {
            Part::Range(range) if range.field == Field::Uid => range.covers(header.uid()),
            Part::Range(range) => range.covers(header.key().namespace()),
            Part::Slots(by, slots) => by.of_object(header) & slots != 0,
        }
    }

    /// The `shardSelector` parameter with which an API server sends only this shard's objects.
    #[doc(hidden)]
    pub fn selector(&self) -> String {
        let Part::Range(Range { field, index, count }) = self.0 else { return String::new() };
        let field = if field == Field::Uid { "uid" } else { "namespace" };
        let [start, end] =
            [index, index + 1].map(|index| (u128::from(index) << 64).div_ceil(count.into()));
        format!("shardRange(object.metadata.{field}, '0x{start:016x}', '0x{end:016x}')")
    }

    /// Whether an object of this key is in this shard, or `None` if the key does not decide that.
    pub(crate) fn has_key(&self, key: &Key) -> Option<bool> {
        match &self.0 {
            Part::Range(Range { count: 1, .. }) | Part::Slots(_, Slots::MAX) => Some(true),
            Part::Range(range) => {
                (range.field == Field::Namespace).then(|| range.covers(key.namespace()))
            }
            Part::Slots(by, slots) => Some(by.of_key(key)? & slots != 0),
        }
    }

    /// The slots that it has, if it is made of slots.
    pub(crate) fn slots(&self) -> Option<(SlotBy, Slots)> {
        if let Part::Slots(by, slots) = self.0 { Some((by, slots)) } else { None }
    }
}

impl Range {
    fn covers(&self, text: Option<&str>) -> bool {
        let hash = fnv1a(text.unwrap_or("").bytes());
        (u128::from(hash) * u128::from(self.count)) >> 64 == u128::from(self.index)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use futures_util::{StreamExt, stream};
    use parking_lot::Mutex;

    use super::*;
    use crate::*;

    /// FNV's published vectors, which fall in the quarters 3, 2 and 2 and the tenths 7, 6 and 5.
    #[test]
    fn shards_are_equal_ranges_of_fnv_1a() {
        let hashes = ["", "a", "foobar"].map(|text| fnv1a(text.bytes()));
        assert_eq!(hashes, [0xcbf29ce484222325, 0xaf63dc4c8601ec8c, 0x85944171f73967e8]);
        let holders = |text: &str, count| {
            let (named, with_uid) = (Header::new(Key::namespaced(text, "x")), Header::new("n/x"));
            let by_uid = |i| Shard::by_uid(i, count).unwrap();
            let found =
                (0..count).filter(|i| by_uid(*i).contains(&with_uid.clone().with_uid(text)));
            let by_namespace = |i| Shard::by_namespace(i, count).unwrap();
            assert!((0..count).filter(|i| by_namespace(*i).contains(&named)).eq(found.clone()));
            found.collect::<Vec<_>>()
        };
        assert_eq!(["", "a", "foobar"].map(|text| holders(text, 4)), [[3], [2], [2]]);
        assert_eq!(["", "a", "foobar"].map(|text| holders(text, 10)), [[7], [6], [5]]);
    }

    #[test]
    fn the_selector_has_the_range_that_the_shard_covers() {
        let thirds = [0, 1, 2].map(|index| Shard::by_uid(index, 3).unwrap().selector());
        let range = |start, end| format!("shardRange(object.metadata.uid, '0x{start}', '0x{end}')");
        // 0x5555555555555555 times 3 is one less than 2^64, so that hash is in the first third.
        let expected = [
            range("0000000000000000", "5555555555555556"),
            range("5555555555555556", "aaaaaaaaaaaaaaab"),
            range("aaaaaaaaaaaaaaab", "10000000000000000"),
        ];
        assert_eq!(thirds, expected);
        let by_namespace = Shard::by_namespace(0, 3).unwrap().selector();
        assert_eq!(by_namespace, expected[0].replace("uid", "namespace"));
    }

    #[test]
    fn a_shard_past_the_last_is_refused() {
        let error = Shard::by_namespace(3, 3).unwrap_err();
        assert_eq!(error.to_string(), "there is no shard 3 of 3: they are counted from 0");
        assert!(Shard::by_uid(0, 0).is_err());
    }

    /// Lists `a/1` and `foobar/1`, then adds `a/2` and `foobar/2`. Each uid is the namespace.
    struct Counted(Arc<Mutex<Vec<&'static str>>>);

    impl Counted {
        fn item(&self, key: &'static str, version: &str) -> Item<()> {
            let (decoded, uid) = (self.0.clone(), key.split('/').next().unwrap());
            Item::lazy(Header::new(key).with_uid(uid).with_resource_version(version), move || {
                decoded.lock().push(key);
                Ok(())
            })
        }
    }

    #[async_trait]
    impl ListWatch for Counted {
        type Value = ();

        async fn list(&self, _: ListRequest) -> Result<List<()>, Error> {
            Ok(List::new([self.item("a/1", "1"), self.item("foobar/1", "2")], "2"))
        }

        async fn watch(&self, _: WatchRequest) -> Result<Watch<()>, Error> {
            let added = [self.item("a/2", "3"), self.item("foobar/2", "4")].map(WatchEvent::Added);
            Ok(Watch::new(stream::iter(added).map(Ok).chain(stream::pending())))
        }
    }

    #[tokio::test(start_paused = true)]
    async fn other_shards_objects_are_not_decoded_nor_absent_but_move_the_version() {
        for (shard, knows_absence) in
            [(Shard::by_namespace(6, 10), true), (Shard::by_uid(6, 10), false)]
        {
            let decoded = Arc::default();
            let source = Source::new(Counted(Arc::clone(&decoded))).shard(shard.unwrap());
            let informer = Informer::builder(source).spawn();
            let store = informer.store();
            let theirs = store.wait_for_version("foobar/2", "4", Duration::from_secs(5)).await;
            assert_eq!(theirs.unwrap(), None);
            assert_eq!(store.keys(), ["a/1", "a/2"]);
            assert_eq!(*decoded.lock(), ["a/1", "a/2"]);
            assert_eq!(informer.resource_version().as_deref(), Some("4"));
            assert!(matches!(store.lookup("foobar/1"), Lookup::Unknown(Unknown::NotWatched)));
            assert_eq!(matches!(store.lookup("a/3"), Lookup::Absent), knows_absence);
        }
    }
}
