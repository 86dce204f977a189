//! A persistent sequence that is read and changed by position, in logarithmic time.
//!
//! It is a B-tree whose nodes know their sizes. `imbl` has nothing that fits: its `OrdMap` cannot
//! count a range, and compares keys while it changes the tree, where a panic would do damage. Its
//! `Vector` splits and joins the whole tree for an insertion in the middle.

use std::sync::Arc;

use derive_where::derive_where;

/// The most items in a leaf, and the most children of a branch.
const WIDEST: usize = if cfg!(test) { 8 } else { 32 };
/// A node with fewer is merged with a neighbour.
const NARROWEST: usize = WIDEST / 4;

/// A clone shares every node with the original.
#[derive_where(Clone)]
pub(crate) struct Sequence<E> {
    len: usize,
    node: Arc<Node<E>>,
}

#[derive(Clone)]
enum Node<E> {
    Leaf(Vec<E>),
    Branch(Vec<Sequence<E>>),
}

impl<E> Default for Sequence<E> {
    fn default() -> Self {
        Self::of(Node::Leaf(Vec::new()))
    }
}

impl<E> Sequence<E> {
    fn of(node: Node<E>) -> Self {
        let len = match &node {
            Node::Leaf(items) => items.len(),
            Node::Branch(children) => children.iter().map(Self::len).sum(),
        };
        Self { len, node: Arc::new(node) }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    fn width(&self) -> usize {
        match &*self.node {
            Node::Leaf(items) => items.len(),
            Node::Branch(children) => children.len(),
        }
    }

    /// The item at `position`, which must be below the length.
    pub(crate) fn get(&self, position: usize) -> &E {
        match &*self.node {
            Node::Leaf(items) => &items[position],
            Node::Branch(children) => {
                let (child, within) = Self::locate(children, position);
                children[child].get(within)
            }
        }
    }

    /// The number of leading items for which `is_before` holds. They must all precede the others.
    pub(crate) fn partition_point(&self, is_before: &impl Fn(&E) -> bool) -> usize {
        match &*self.node {
            Node::Leaf(items) => items.partition_point(is_before),
            Node::Branch(children) => {
                let child = children[1..].partition_point(|child| is_before(child.get(0)));
                let skipped: usize = children[..child].iter().map(Self::len).sum();
                skipped + children[child].partition_point(is_before)
            }
        }
    }

    /// The child that has `position`, and the position within it. The end is in the last child.
    fn locate(children: &[Self], mut position: usize) -> (usize, usize) {
        let mut child = 0;
        while child + 1 < children.len() && position >= children[child].len {
            position -= children[child].len;
            child += 1;
        }
        (child, position)
    }
}

impl<E: Clone> Sequence<E> {
    pub(crate) fn insert(&mut self, position: usize, item: E) {
        self.insert_below(position, item);
        if let Some(second) = self.split_if_wide() {
            *self = Self::of(Node::Branch(vec![self.clone(), second]));
        }
    }

    pub(crate) fn remove(&mut self, position: usize) {
        self.remove_below(position);
        if let Node::Branch(children) = &*self.node
            && let [only] = &children[..]
        {
            *self = only.clone();
        }
    }

    fn insert_below(&mut self, position: usize, item: E) {
        self.len += 1;
        match Arc::make_mut(&mut self.node) {
            Node::Leaf(items) => items.insert(position, item),
            Node::Branch(children) => {
                let (child, within) = Self::locate(children, position);
                children[child].insert_below(within, item);
                Self::split_child(children, child);
            }
        }
    }

    fn remove_below(&mut self, position: usize) {
        self.len -= 1;
        match Arc::make_mut(&mut self.node) {
            Node::Leaf(items) => _ = items.remove(position),
            Node::Branch(children) => {
                let (child, within) = Self::locate(children, position);
                children[child].remove_below(within);
                if children[child].width() < NARROWEST {
                    let first = child.saturating_sub(1);
                    let second = children.remove(first + 1);
                    children[first].append(&second);
                    Self::split_child(children, first);
                }
            }
        }
    }

    fn append(&mut self, neighbour: &Self) {
        self.len += neighbour.len;
        match (Arc::make_mut(&mut self.node), &*neighbour.node) {
            (Node::Leaf(items), Node::Leaf(more)) => items.extend_from_slice(more),
            (Node::Branch(children), Node::Branch(more)) => children.extend_from_slice(more),
            _ => unreachable!("all leaves are at the same depth"),
        }
    }

    fn split_child(children: &mut Vec<Self>, child: usize) {
        if let Some(second) = children[child].split_if_wide() {
            children.insert(child + 1, second);
        }
    }

    /// Takes away the second half of a node that is too wide.
    fn split_if_wide(&mut self) -> Option<Self> {
        let half = Some(self.width()).filter(|width| *width > WIDEST)? / 2;
        let second = Self::of(match Arc::make_mut(&mut self.node) {
            Node::Leaf(items) => Node::Leaf(items.split_off(half)),
            Node::Branch(children) => Node::Branch(children.split_off(half)),
        });
        self.len -= second.len;
        Some(second)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the height.
    fn check_balance(sequence: &Sequence<u32>) -> usize {
        assert!(sequence.width() <= WIDEST);
        let Node::Branch(children) = &*sequence.node else { return 1 };
        let heights: Vec<_> = children.iter().map(check_balance).collect();
        assert!(children.iter().all(|child| child.width() >= NARROWEST));
        assert!(children.len() > 1 && heights.iter().all(|height| *height == heights[0]));
        heights[0] + 1
    }

    #[test]
    fn it_equals_a_sorted_vector_stays_balanced_and_leaves_its_clones_alone() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut sequence, mut model) = (Sequence::default(), Vec::new());
        let mut clones = Vec::new();
        for step in 0..8000 {
            if model.is_empty() || rng.u8(..10) < if step < 3000 { 8 } else { 2 } {
                let item = rng.u32(..500);
                let position = sequence.partition_point(&|other| *other < item);
                assert_eq!(position, model.partition_point(|other| *other < item));
                sequence.insert(position, item);
                model.insert(position, item);
            } else {
                let position = rng.usize(..model.len());
                sequence.remove(position);
                model.remove(position);
            }
            if step % 50 == 0 {
                clones.push((sequence.clone(), model.clone()));
            }
        }
        let heights = clones.iter().map(|(sequence, model)| {
            assert!((0..sequence.len()).map(|at| sequence.get(at)).eq(model));
            check_balance(sequence)
        });
        let heights: Vec<_> = heights.collect();
        assert!(heights.contains(&4) && heights.last() == Some(&1), "{heights:?}");
    }
}
