//! An informer's events as the streams that `kube::runtime` takes.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use informer_core::{Event, Informer, Key, Object};
use kube::runtime::{Controller, WatchStreamExt, reflector, watcher as kube_watcher};
use serde::de::DeserializeOwned;

/// A kube controller for the objects of `informer`, in place of `Controller::new(api, config)`. Your
/// reconciler, error policy and context stay as they are. Add further informers with
/// `owns_stream` or `watches_stream`, and [`changes`].
///
/// kube's controller reads from a store of its own, so each object is held twice. Its references
/// have no cluster, so give it a [view](Informer::cluster) of an informer that spans several.
pub fn controller<K>(informer: &Informer<K>) -> Controller<K>
where
    K: kube::Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
    K::DynamicType: Default + Clone + Eq + Hash + Send + Sync,
{
    let (store, writer) = reflector::store();
    Controller::for_stream(reflector(writer, watcher(informer)).applied_objects(), store)
}

/// Each object that is added, changed or deleted, for a kube controller's `owns_stream` and
/// `watches_stream`.
pub fn changes<K: Clone + Send + Sync + 'static>(
    informer: &Informer<K>,
) -> BoxStream<'static, Result<K, kube_watcher::Error>> {
    watcher(informer).touched_objects().boxed()
}

/// The events of `informer`, in place of kube's `watcher(api, config)`.
///
/// `Init` and `InitDone` come once, since a relist arrives as the changes that it found. The stream
/// gives no error: the informer retries, and logs each failure. It ends when the informer is
/// stopped.
pub fn watcher<K: Clone + Send + Sync + 'static>(
    informer: &Informer<K>,
) -> BoxStream<'static, Result<kube_watcher::Event<K>, kube_watcher::Error>> {
    use kube_watcher::Event::{Apply, Delete, Init, InitApply, InitDone};
    let value = |object: &Object<K>| K::clone(object);
    // While one namespace syncs, another's objects may change. kube's first list cannot express a
    // deletion, so it is sent only once it is whole.
    let mut first_list = Some(BTreeMap::<Key, Object<K>>::new());
    let convert = move |event: Event<K>| match (event, &mut first_list) {
        (Event::Added { object, .. } | Event::Modified { new: object, .. }, Some(list)) => {
            list.insert(object.key().clone(), object);
            stream::empty().boxed()
        }
        (Event::Deleted { last, .. }, Some(list)) => {
            list.remove(last.key());
            stream::empty().boxed()
        }
        (Event::Synced, list) => {
            let objects = list.take().into_iter().flatten().map(move |it| InitApply(value(&it.1)));
            stream::iter([Init].into_iter().chain(objects).chain([InitDone])).boxed()
        }
        (Event::Added { object, .. } | Event::Modified { new: object, .. }, None) => {
            stream::iter([Apply(value(&object))]).boxed()
        }
        (Event::Deleted { last, .. }, None) => stream::iter([Delete(value(&last))]).boxed(),
        _ => stream::empty().boxed(),
    };
    informer.events().flat_map(convert).map(Ok).boxed()
}
