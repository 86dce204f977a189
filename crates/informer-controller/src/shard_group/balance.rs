//! How many slots each member should hold, and which ones to give or take.

use std::cmp::Reverse;

use informer_core::internal::{SLOTS, Slots};

/// The number of slots for the member `name`, given each member's name and current slots.
///
/// If the slots do not divide evenly, those who hold the most get one more. So nothing moves that
/// does not have to.
pub(super) fn quota(members: &[(&str, Slots)], name: &str) -> u32 {
    let rank = |&(name, slots): &(&str, Slots)| (Reverse(slots.count_ones()), name.to_owned());
    let Some(ours) = members.iter().find(|member| member.0 == name).map(rank) else { return 0 };
    let ahead = members.iter().filter(|member| rank(member) < ours).count();
    (SLOTS / members.len() + usize::from(ahead < SLOTS % members.len())) as u32
}

/// The `count` lowest of these slots, or all if there are fewer.
pub(super) fn lowest(slots: Slots, count: u32) -> Slots {
    each(slots).take(count as usize).fold(0, |chosen, index| chosen | 1 << index)
}

/// The index of each slot.
pub(super) fn each(slots: Slots) -> impl Iterator<Item = usize> {
    (0..SLOTS).filter(move |index| slots >> index & 1 == 1)
}
