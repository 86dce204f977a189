//! An informer on something that is not Kubernetes: `cargo run --example journal`.
//!
//! The collection is a file that only grows. A line `key=value` sets a key, a line `key` removes
//! it, and the version is the number of lines so far.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::{TryStreamExt, stream};
use informer_core::*;

#[derive(Clone)]
struct Journal(PathBuf);

impl Journal {
    /// The changes after a version, and the version after those.
    fn changes_after(&self, version: usize) -> Result<(Vec<WatchEvent<String>>, usize), Error> {
        let text = std::fs::read_to_string(&self.0)?;
        // A line that is still being written has no line break yet.
        let lines: Vec<_> =
            text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).collect();
        let new =
            lines.get(version..).ok_or(Error::new(ErrorKind::VersionTooNew, "the file shrank"))?;
        let changes = new.iter().zip(version + 1..).map(|(line, version)| {
            let header = |key: &str| Header::new(key).with_resource_version(version.to_string());
            match line.split_once('=') {
                Some((key, value)) => {
                    WatchEvent::Modified(Item::new(header(key), value.to_owned()))
                }
                None => WatchEvent::Deleted(Item::without_value(header(line))),
            }
        });
        Ok((changes.collect(), lines.len()))
    }
}

#[async_trait]
impl ListWatch for Journal {
    type Value = String;

    async fn list(&self, _: ListRequest) -> Result<List<String>, Error> {
        let (changes, version) = self.changes_after(0)?;
        let mut items = BTreeMap::new();
        for change in changes {
            match change {
                WatchEvent::Modified(item) => items.insert(item.header().key().clone(), item),
                WatchEvent::Deleted(item) => items.remove(item.header().key()),
                _ => None,
            };
        }
        Ok(List::new(items.into_values(), version.to_string()))
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<String>, Error> {
        let version = request
            .resource_version()
            .parse()
            .map_err(|e| Error::caused_by(ErrorKind::Invalid, e))?;
        let polls = stream::try_unfold((self.clone(), version), async |(journal, version)| {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let (changes, version) = journal.changes_after(version)?;
            Ok::<_, Error>(Some((stream::iter(changes.into_iter().map(Ok)), (journal, version))))
        });
        Ok(Watch::new(polls.try_flatten()))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let path = std::env::temp_dir().join(format!("journal-{}.txt", std::process::id()));
    let mut file = std::fs::File::create_new(&path)?;
    file.write_all(b"colour=red\nsize=10\n")?;

    let informer = Informer::builder(Journal(path.clone())).spawn();
    let mut events = informer.events();
    informer.synced().await?;
    file.write_all(b"colour=blue\nsize\n")?;
    informer.store().wait_gone("size", Duration::from_secs(10)).await?;

    for event in events.drain() {
        println!("{event}");
    }
    for setting in informer.store().list() {
        println!("{} is {}", setting.key(), *setting);
    }
    Ok(std::fs::remove_file(path)?)
}
