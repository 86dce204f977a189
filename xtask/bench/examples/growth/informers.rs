//! The cases that need only an informer.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::stream;
use informer_http::{
    Error, Event, Events, Header, Informer, Item, List, ListRequest, ListWatch, Resync, Scope,
    Settings, Source, Sources, Watch, WatchEvent, WatchRequest, async_trait,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinSet, yield_now};

use crate::cpu_time;

const TIMEOUT: Duration = Duration::from_secs(600);

/// Lists one object. Its first watch delivers what a [`Sender`] sends.
struct OneObject {
    key: String,
    changes: Mutex<Option<UnboundedReceiver<Item<usize>>>>,
}

#[async_trait]
impl ListWatch for OneObject {
    type Value = usize;

    async fn list(&self, _: ListRequest) -> Result<List<usize>, Error> {
        Ok(List::new([Item::new(Header::new(&self.key).with_resource_version("1"), 0)], "1"))
    }

    async fn watch(&self, _: WatchRequest) -> Result<Watch<usize>, Error> {
        let mut changes = self.changes.lock().expect("nothing panics under the lock").take();
        Ok(Watch::new(stream::poll_fn(move |cx| {
            match changes.as_mut().map(|changes| changes.poll_recv(cx)) {
                Some(std::task::Poll::Ready(Some(item))) => {
                    Some(Ok(WatchEvent::Modified(item))).into()
                }
                _ => std::task::Poll::Pending,
            }
        })))
    }
}

struct Sender(UnboundedSender<Item<usize>>);

impl Sender {
    /// Writes `value` to `key`, at the version `value + 2`.
    fn send(&self, key: &str, value: usize) {
        let header = Header::new(key).with_resource_version((value + 2).to_string());
        self.0.send(Item::new(header, value)).expect("the informer is running");
    }
}

fn source(key: &str, scope: Scope) -> (Source<usize>, Sender) {
    let (sender, changes) = unbounded_channel();
    let list_watch = OneObject { key: key.to_owned(), changes: Mutex::new(Some(changes)) };
    (Source::new(list_watch).scope(scope), Sender(sender))
}

fn namespace(number: usize) -> Scope {
    Scope::all().in_namespace(&format!("n{number}"))
}

fn source_in_namespace(number: usize) -> Source<usize> {
    source(&format!("n{number}/a"), namespace(number)).0
}

fn empty() -> (Informer<usize>, Sources<usize>) {
    Informer::empty("growth", Settings::default())
}

async fn with_namespaces(count: usize) -> Result<(Informer<usize>, Sources<usize>)> {
    let (informer, sources) = empty();
    sources.add((0..count).map(source_in_namespace))?;
    informer.synced().await?;
    Ok((informer, sources))
}

async fn with_one_source(key: &str) -> Result<(Informer<usize>, Sender)> {
    let (source, sender) = source(key, Scope::all());
    let informer = Informer::builder(source).spawn();
    informer.synced().await?;
    Ok((informer, sender))
}

/// An informer with a source for each cluster, which has not synced yet, and each cluster's view.
fn with_clusters(count: usize) -> Result<(Vec<Informer<usize>>, Vec<Sender>)> {
    let (informer, sources) = empty();
    let names = || (0..count).map(|number| format!("c{number}"));
    let (all, senders): (Vec<_>, _) =
        names().map(|name| source("a", Scope::all().in_cluster(&name))).unzip();
    sources.add(all)?;
    Ok((names().map(|name| informer.cluster(&name)).collect(), senders))
}

async fn next_changes(events: &mut Events<usize>, mut count: usize) -> Result<()> {
    while count > 0 {
        let event = events.recv().await;
        ensure!(!matches!(event, None | Some(Event::Error(_))), "unexpected event: {event:?}");
        count -= usize::from(event.is_some_and(|event| event.object().is_some()));
    }
    Ok(())
}

async fn all_succeed<R: 'static>(tasks: JoinSet<Result<R, Error>>) -> Result<()> {
    Ok(tasks.join_all().await.into_iter().try_for_each(|outcome| outcome.map(drop))?)
}

/// Adds `count` sources in groups of `group`, with a subscriber and a wait for sync.
pub(crate) async fn add_sources(count: usize, group: usize) -> Result<Duration> {
    let (informer, sources) = empty();
    cpu_time(async {
        sources.add((0..group).map(source_in_namespace))?;
        let (mut events, waiting) = (informer.events(), informer.clone());
        let wait = tokio::spawn(async move { waiting.synced().await });
        for number in group..count {
            sources.add([source_in_namespace(number)])?;
        }
        next_changes(&mut events, count).await?;
        Ok(wait.await??)
    })
    .await
}

pub(crate) async fn remove_sources(count: usize) -> Result<Duration> {
    let (informer, sources) = with_namespaces(count).await?;
    let mut events = informer.events();
    events.drain();
    cpu_time(async {
        ensure!((0..count).all(|number| sources.remove(&namespace(number))));
        next_changes(&mut events, count).await
    })
    .await
}

pub(crate) async fn resync(count: usize) -> Result<Duration> {
    let (informer, _) = with_namespaces(count).await?;
    cpu_time(async { Ok(tokio::spawn(informer.resync(Resync::FromServer)).await??) }).await
}

/// Starts a wait for each of `count` keys, and then lets the keys arrive one at a time.
async fn waits<R: Send + 'static, F: Future<Output = Result<R, Error>> + Send + 'static>(
    count: usize,
    wait: impl Fn(Informer<usize>, usize) -> F,
) -> Result<Duration> {
    let (informer, sender) = with_one_source("a").await?;
    cpu_time(async {
        let mut waits: JoinSet<_> = (0..count).map(|n| wait(informer.clone(), n)).collect();
        for number in 0..count {
            sender.send(&format!("k{number}"), number);
            waits.join_next().await.expect("a wait for each key")??;
        }
        Ok(())
    })
    .await
}

pub(crate) async fn wait_for_keys(count: usize) -> Result<Duration> {
    waits(count, |informer, number| async move {
        informer.store().wait_present(format!("k{number}"), TIMEOUT).await
    })
    .await
}

pub(crate) async fn wait_for_versions(count: usize) -> Result<Duration> {
    waits(count, |informer, number| async move {
        let (key, version) = (format!("k{number}"), (number + 2).to_string());
        informer.store().wait_for_version(key, &version, TIMEOUT).await
    })
    .await
}

pub(crate) async fn remove_handlers(count: usize) -> Result<Duration> {
    let (informer, _sender) = with_one_source("a").await?;
    // Each closure holds a sender, so the channel closes when the last handler has ended.
    let (alive, mut ended) = unbounded_channel::<()>();
    let handler = |alive: UnboundedSender<()>| informer.on_event(move |_| _ = alive.is_closed());
    let handlers: Vec<_> = std::iter::repeat_n(alive, count).map(handler).collect();
    for handler in &handlers {
        handler.synced().await?;
    }
    cpu_time(async {
        handlers.iter().for_each(|handler| handler.remove());
        ended.recv().await;
        Ok(())
    })
    .await
}

pub(crate) async fn indexes(count: usize) -> Result<Duration> {
    let (informer, _sender) = with_one_source("a").await?;
    cpu_time(async {
        let indexes: Vec<_> = (0..count).map(|number| informer.index(move |_| [number])).collect();
        ensure!(indexes.iter().enumerate().all(|(number, index)| index.get(&number).len() == 1));
        Ok(())
    })
    .await
}

/// One change at a time to 100 keys. The keys of one index change each time, the other's never.
pub(crate) async fn indexed_changes(count: usize) -> Result<Duration> {
    let (informer, sender) = with_one_source("a").await?;
    let _indexes = (informer.index(|object| [**object]), informer.index(|_| [0]));
    let mut events = informer.events();
    events.drain();
    cpu_time(async {
        for number in 0..count {
            sender.send(&format!("k{}", number % 100), number);
            next_changes(&mut events, 1).await?;
        }
        Ok(())
    })
    .await
}

pub(crate) async fn views_with_subscribers(count: usize) -> Result<Duration> {
    cpu_time(async {
        let (views, senders) = with_clusters(count)?;
        let mut streams: Vec<_> = views.iter().map(Informer::events).collect();
        for (events, sender) in streams.iter_mut().zip(&senders) {
            sender.send("a", 1);
            next_changes(events, 2).await?;
        }
        Ok(())
    })
    .await
}

pub(crate) async fn views_with_waits(count: usize) -> Result<Duration> {
    cpu_time(async {
        let (views, senders) = with_clusters(count)?;
        let wait = |view: Informer<usize>| async move {
            view.synced().await?;
            view.wait_for_status(|status| status.objects() == 2).await?;
            view.check_ready(TIMEOUT)
        };
        let waits = views.iter().cloned().map(wait).collect();
        for sender in &senders {
            sender.send("b", 1);
            yield_now().await;
        }
        all_succeed(waits).await
    })
    .await
}

pub(crate) async fn views_with_indexes(count: usize) -> Result<Duration> {
    cpu_time(async {
        let (views, _senders) = with_clusters(count)?;
        let indexes: Vec<_> = views.iter().map(|view| view.index(|object| [**object])).collect();
        for (view, index) in views.iter().zip(&indexes) {
            view.synced().await?;
            ensure!(index.get(&0).len() == 1);
        }
        Ok(())
    })
    .await
}

/// kcp's form: one source whose keys are in `count` clusters, each with a subscriber.
pub(crate) async fn wildcard_views(count: usize) -> Result<Duration> {
    let (informer, sender) = with_one_source("root|a").await?;
    cpu_time(async {
        let subscribe = |number| informer.cluster(&format!("c{number}")).events();
        let mut streams: Vec<_> = (0..count).map(subscribe).collect();
        for (number, events) in streams.iter_mut().enumerate() {
            sender.send(&format!("c{number}|a"), number);
            next_changes(events, 1).await?;
        }
        Ok(())
    })
    .await
}
