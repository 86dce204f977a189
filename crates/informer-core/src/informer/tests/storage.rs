//! Saving through a storage of the test's own. `informer-disk` tests restarts.

use std::sync::mpsc;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::*;

/// Reports the keys of each save, and then blocks until the test lets it go on.
struct Slow(UnboundedSender<String>, Mutex<mpsc::Receiver<()>>);

impl Storage<u32> for Slow {
    fn load(&self) -> Result<Option<Saved<u32>>, Error> {
        Ok(None)
    }

    fn save(&self, state: &StateToSave<u32>) -> Result<(), Error> {
        let mut keys = state.changed_keys().map_or_else(|| state.keys(), <[Key]>::to_vec);
        keys.sort();
        let show = |key: &Key| format!("{key}={:?}", state.get(key).as_deref());
        _ = self.0.send(joined(keys.iter().map(show)));
        _ = self.1.lock().recv();
        Ok(())
    }

    fn remove(&self) -> Result<(), Error> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_save_that_blocks_holds_up_no_event_and_the_next_has_every_change() {
    let ((report, mut saves), (go_on, gate)) = (unbounded_channel(), mpsc::channel());
    let server = Server::new("a=1");
    let storage: Box<dyn Storage<u32>> = Box::new(Slow(report, Mutex::new(gate)));
    let informer = server.builder().map_source(|it| it.storage(storage)).spawn();
    assert_eq!(saves.recv().await.unwrap(), "a=Some(1)");

    // Paused time stands still while a thread is blocked, so this waits for the events themselves.
    let mut events = live(&informer);
    server.put("b=2").put("b=3").delete("a");
    let mut heard = Vec::new();
    while heard.len() < 3 {
        heard.push(events.recv().await.unwrap());
    }
    assert_eq!(joined(heard), "Added b (watch), Modified b (watch), Deleted a (watch)");
    assert_eq!(informer.store().get("b").as_deref(), Some(&3));
    assert!(saves.is_empty());

    drop(go_on);
    assert_eq!(saves.recv().await.unwrap(), "a=None, b=Some(3)");
}
