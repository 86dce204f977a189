//! Saved states in memory, for the restarts of a scenario.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use informer_api::for_disk::{Archive, Compressed};
use parking_lot::Mutex;

use crate::{Checkpoint, Error, Item, Key, Object, Saved, StateToSave, Storage};

type Objects = BTreeMap<Key, Object<Compressed>>;

#[derive(Clone, Debug, Default)]
pub(super) struct Memory(Arc<Mutex<Contents>>);

#[derive(Clone, Debug, Default)]
struct Contents {
    /// Each state by its identity, with the number of the save that made it.
    states: HashMap<String, (Objects, Checkpoint, u64)>,
    saves: u64,
}

impl Memory {
    /// What a crash at this moment would leave.
    pub(super) fn copy(&self) -> Self {
        Self(Arc::new(Mutex::new(self.0.lock().clone())))
    }
}

impl Archive for Memory {
    fn open(&self, identity: String) -> Box<dyn Storage<Compressed>> {
        Box::new(Entry { memory: self.clone(), identity, known_save: Mutex::new(0) })
    }

    fn includes_secrets(&self) -> bool {
        false
    }
}

struct Entry {
    memory: Memory,
    identity: String,
    known_save: Mutex<u64>,
}

impl Storage<Compressed> for Entry {
    fn load(&self) -> Result<Option<Saved<Compressed>>, Error> {
        let saved = self.memory.0.lock().states.get(&self.identity).cloned();
        let item = |it: Object<Compressed>| Item::new(it.header().clone(), Compressed::clone(&it));
        Ok(saved.map(|(objects, checkpoint, save)| {
            *self.known_save.lock() = save;
            Saved::new(objects.into_values().map(item), checkpoint)
        }))
    }

    /// Like a file, it takes only the changes where it can. So a change that the informer fails to
    /// report shows after a restart.
    fn save(&self, state: &StateToSave<Compressed>) -> Result<(), Error> {
        let (mut contents, mut known_save) = (self.memory.0.lock(), self.known_save.lock());
        let known = contents.states.remove(&self.identity).filter(|it| it.2 == *known_save);
        let (mut objects, keys) = match known.zip(state.changed_keys()) {
            Some(((objects, ..), changed)) => (objects, changed.to_vec()),
            None => (Objects::new(), state.keys()),
        };
        for key in keys {
            objects.remove(&key);
            objects.extend(state.get(&key).map(|object| (key, object)));
        }
        contents.saves += 1;
        *known_save = contents.saves;
        let saved = (objects, state.checkpoint().clone(), *known_save);
        contents.states.insert(self.identity.clone(), saved);
        Ok(())
    }

    fn remove(&self) -> Result<(), Error> {
        self.memory.0.lock().states.remove(&self.identity);
        Ok(())
    }

    fn interval(&self) -> Duration {
        Duration::from_secs(1)
    }
}
