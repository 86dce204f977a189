//! Informers whose objects are computed from those of other informers.
//!
//! | Part | Its job |
//! | --- | --- |
//! | `labels` | Finds the objects that have a label, so that a selector need not look at all |
//! | `dependencies` | Remembers what each computation has read from one input |
//! | `reader` | Answers the user's function from a snapshot of one input, and notes what it reads |
//! | `input` | Moves that snapshot forward, and says which computations that affects |
//! | `outputs` | Turns the results of computations into events |
//! | `engine` | Decides what to compute. It is synchronous |
//! | `task` | Runs the engine, and passes resyncs and catch-ups on to the inputs |

mod dependencies;
mod engine;
mod input;
mod labels;
mod outputs;
mod reader;
mod task;

use std::sync::Arc;

use self::engine::Engine;
use self::input::{AnyInput, Input};
pub use self::reader::Reader;
use crate::{Header, Informer, Object};

/// The informers that a [derived](Informer::derive) collection reads, besides its own: `()` for
/// none, `&Informer<T>` for one, or a tuple of up to six.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name the informers that a derived collection reads",
    note = "pass `()`, one `&informer`, or a tuple such as `(&pods, &nodes)`"
)]
pub trait DerivedInputs: sealed::Sealed {
    /// What the function gets to read them with: a [`Reader`] in the place of each informer.
    type Readers: Send + Sync + 'static;

    #[doc(hidden)]
    fn readers(self, all: &mut sealed::Collected) -> Self::Readers;
}

mod sealed {
    pub trait Sealed {}

    #[derive_where::derive_where(Debug)]
    pub struct Collected {
        pub(super) name: String,
        #[derive_where(skip)]
        pub(super) inputs: Vec<std::sync::Arc<dyn super::AnyInput>>,
    }
}

impl<T> sealed::Sealed for &Informer<T> {}

impl<T: Send + Sync + 'static> DerivedInputs for &Informer<T> {
    type Readers = Reader<T>;

    fn readers(self, all: &mut sealed::Collected) -> Reader<T> {
        let input = Input::new(self, &all.name);
        all.inputs.push(input.clone());
        input.reader()
    }
}

macro_rules! tuples {
    ($(($($part:ident $number:tt),*))*) => {$(
        impl<$($part),*> sealed::Sealed for ($($part,)*) {}

        impl<$($part: DerivedInputs),*> DerivedInputs for ($($part,)*) {
            type Readers = ($($part::Readers,)*);

            #[allow(clippy::unused_unit)]
            fn readers(self, _all: &mut sealed::Collected) -> Self::Readers {
                ($(self.$number.readers(_all),)*)
            }
        }
    )*};
}

tuples! {
    () (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

impl<T: Send + Sync + 'static> Informer<T> {
    /// Starts an informer whose objects are computed from this one's, and kept up to date.
    ///
    /// `compute` gives the outputs of one object: an `Option`, an array or a `Vec` of pairs. The
    /// first of a pair is a key, or a [`Header`] if the output is to have labels or owners. It may
    /// read the informers in `others` through their [`Reader`]s. It runs again when its object or
    /// anything that it has read changes, so it must be brief and depend on nothing else. Only an
    /// output that differs from the last one gives an event.
    ///
    /// - The result is empty until all its inputs have synced, and is stale while one of them is.
    ///   It keeps them running, and stops when one of them is stopped.
    /// - If several objects give the same key, the one whose own key sorts first has it.
    /// - A panic is that object's error. Its last outputs stay, and a lookup of them is *unknown*.
    /// - An input has to exist before the result does, so there can be no cycle.
    ///
    /// ```
    /// use informer_core::Informer;
    ///
    /// struct Pod { node: String }
    /// struct Node { zone: String }
    ///
    /// fn zones(pods: &Informer<Pod>, nodes: &Informer<Node>) -> Informer<String> {
    ///     pods.derive("zones of pods", nodes, |pod, nodes| {
    ///         let node = nodes.get(&pod.node)?;
    ///         Some((pod.key().clone(), node.zone.clone()))
    ///     })
    /// }
    /// ```
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    #[must_use = "an informer that nothing holds stops at once"]
    pub fn derive<I, O, H, U>(
        &self,
        name: impl Into<String>,
        others: I,
        compute: impl Fn(&Object<T>, &I::Readers) -> O + Send + Sync + 'static,
    ) -> Informer<U>
    where
        I: DerivedInputs,
        O: IntoIterator<Item = (H, U)>,
        H: Into<Header>,
        U: PartialEq + Send + Sync + 'static,
    {
        let mut all = sealed::Collected { name: name.into(), inputs: Vec::new() };
        let (primary, readers) = (Input::new(self, &all.name), others.readers(&mut all));
        let compute = move |object: &Object<T>| {
            let outputs = compute(object, &readers).into_iter();
            outputs.map(|(header, value)| Object::new(header.into(), value)).collect()
        };
        task::spawn(Engine::new(Arc::from(all.name), primary, all.inputs, Box::new(compute)))
    }
}
