//! A source whose shard is made of slots that come and go.

use super::*;
use crate::Shard;
use crate::internal::{SlotBy, Slots};

impl Rig {
    /// Has the slots `0b011`, and has just asked for its first list.
    fn with_slots() -> Self {
        let shard = Some(Shard::of_slots(SlotBy::Name, 0b011));
        let mut rig = Self::of(SourceSpec { shard, ..spec() }, paged());
        rig.expect("list 500");
        rig
    }

    fn set_slots(&mut self, slots: Slots) -> &mut Self {
        self.machine.handle_slots(slots, self.now);
        self
    }
}

#[test]
fn only_a_gained_slot_takes_a_list_and_is_unlisted_until_that_ends() {
    let mut rig = Rig::with_slots();
    rig.list("", "10").expect("watch 10").open();
    assert_eq!(rig.set_slots(0b001).expect("nothing").status().unlisted_slots, 0);
    assert_eq!(rig.set_slots(0b101).expect("list 500").status().unlisted_slots, 0b100);
    assert_eq!(rig.set_slots(0b1101).expect("list 500").status().unlisted_slots, 0b1100);
    assert_eq!(rig.list("", "11").status().unlisted_slots, 0);
}

#[test]
fn a_list_in_progress_starts_again_if_the_slots_change() {
    Rig::with_slots().set_slots(0b011).expect("nothing").set_slots(0b001).expect("list 500");
}
