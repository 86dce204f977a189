//! The trait for keeping a source's objects between runs of a program, and what passes through it.

mod saved;
mod to_save;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::saved::Loaded;
pub use self::saved::{Checkpoint, Saved};
pub use self::to_save::StateToSave;
use crate::Error;

/// Keeps the objects of one source between runs of a program. `informer-disk` has one that uses
/// files. Give it to [`Source::storage`](crate::Source::storage).
///
/// The informer loads the saved objects before its first request, and from then on saves what
/// changes. It calls one method at a time, on a thread that may block, and never waits for a save
/// before it handles an event. An error or a panic is logged and shown as
/// [`SourceStatus::storage_error`](crate::SourceStatus::storage_error).
///
/// With the feature `serde`, each [`Object`](crate::Object) and the [`Checkpoint`] can be serialized
/// whole.
///
/// ```
/// use std::sync::Mutex;
/// use informer_core::{Checkpoint, Error, Item, Object, Saved, Storage, StateToSave};
///
/// struct InMemory(Mutex<Option<(Vec<Object<u32>>, Checkpoint)>>);
///
/// impl Storage<u32> for InMemory {
///     fn load(&self) -> Result<Option<Saved<u32>>, Error> {
///         let item = |object: Object<u32>| Item::new(object.header().clone(), *object);
///         let saved = self.0.lock().unwrap().clone();
///         Ok(saved.map(|(objects, at)| Saved::new(objects.into_iter().map(item), at)))
///     }
///
///     fn save(&self, state: &StateToSave<u32>) -> Result<(), Error> {
///         let objects = state.keys().iter().filter_map(|key| state.get(key)).collect();
///         *self.0.lock().unwrap() = Some((objects, state.checkpoint().clone()));
///         Ok(())
///     }
///
///     fn remove(&self) -> Result<(), Error> {
///         *self.0.lock().unwrap() = None;
///         Ok(())
///     }
/// }
/// ```
pub trait Storage<T>: Send + Sync + 'static {
    /// Returns the state of the last successful save, or `None` if there has been none. After an
    /// error, or if an item does not decode, the source starts with no objects.
    fn load(&self) -> Result<Option<Saved<T>>, Error>;

    /// Replaces the saved state. It must save all of it, checkpoint included, or nothing. After an
    /// error the informer tries again later, with these changes and any newer ones.
    fn save(&self, state: &StateToSave<T>) -> Result<(), Error>;

    /// Deletes the saved state, because the source has been removed from its informer.
    fn remove(&self) -> Result<(), Error>;

    /// The least time between two saves. The default is 10 s.
    fn interval(&self) -> Duration {
        Duration::from_secs(10)
    }

    /// The age above which a saved state is not used. With a limit, a source that has no changes
    /// saves a new checkpoint whenever half of it has passed. The default is no limit.
    fn max_age(&self) -> Option<Duration> {
        None
    }
}

macro_rules! forward {
    ($pointer:ident) => {
        impl<T, S: Storage<T> + ?Sized> Storage<T> for $pointer<S> {
            fn load(&self) -> Result<Option<Saved<T>>, Error> {
                S::load(self)
            }

            fn save(&self, state: &StateToSave<T>) -> Result<(), Error> {
                S::save(self, state)
            }

            fn remove(&self) -> Result<(), Error> {
                S::remove(self)
            }

            fn interval(&self) -> Duration {
                S::interval(self)
            }

            fn max_age(&self) -> Option<Duration> {
                S::max_age(self)
            }
        }
    };
}

forward!(Arc);
forward!(Box);
