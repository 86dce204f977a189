//! Connects to the chosen contexts, and starts to follow each. Each gets its own factory, since it
//! has its own namespace and its own API versions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use informer_http::{
    ClusterProvider, ClusterSet, Config, Error, ErrorKind, Factory, Kubeconfig, KubeconfigContexts,
    ProvidedClusters, Resync,
};
use tokio::sync::mpsc::Sender;
use tokio::task::JoinHandle;

use crate::args::Args;
use crate::follow::{Cluster, Message, follow};
use crate::{cache, console};

pub(crate) async fn start(args: &Arc<Args>, messages: Sender<Message>) -> Result<(), Error> {
    let kubeconfig = args.kubeconfig.iter().fold(Kubeconfig::new(), Kubeconfig::path);
    if args.all_contexts {
        return follow_all(kubeconfig, args.clone(), messages).await;
    }
    let names: BTreeSet<&str> = args.context.iter().map(String::as_str).collect();
    let mut clusters = Vec::new();
    for name in names.iter().copied().chain(names.is_empty().then_some("")) {
        let factory = connect(args.clone(), kubeconfig.clone().context(name).load()?).await?;
        clusters.push(Cluster::new(
            (names.len() > 1).then_some(name),
            with_options(args, factory),
            false,
        ));
    }
    for cluster in clusters {
        tokio::spawn(follow(cluster, args.clone(), messages.clone()));
    }
    Ok(())
}

async fn connect(args: Arc<Args>, config: Config) -> Result<Factory, Error> {
    let or_default =
        |name: &str| if name.is_empty() { config.namespace() } else { name }.to_owned();
    let mut namespaces: Vec<String> = args.namespace.iter().map(|name| or_default(name)).collect();
    if namespaces.is_empty() {
        namespaces.push(or_default(""));
    }
    let mut factory = config.connect().await?;
    if !args.all_namespaces {
        factory = factory.namespaces(namespaces);
    }
    factory = factory.labels(args.selector.clone().unwrap_or_default());
    Ok(factory.fields(args.field_selector.as_deref().unwrap_or_default()))
}

/// Applies the options that belong to the factory which starts the informers.
fn with_options(args: &Args, factory: Factory) -> Factory {
    cache::apply(args, factory.resync_every(args.resync.unwrap_or_default(), Resync::FromServer))
}

/// Follows every context. A context that cannot be used is only a warning, unless the command is
/// to end by itself.
async fn follow_all(
    kubeconfig: Kubeconfig,
    args: Arc<Args>,
    messages: Sender<Message>,
) -> Result<(), Error> {
    let for_connect = args.clone();
    let mut provider = KubeconfigContexts::new(kubeconfig)
        .connect_with(move |config| connect(for_connect.clone(), config));
    let mut all = AllContexts { args, messages, running: BTreeMap::new() };
    let first = provider.next().await?;
    let is_empty = first.is_empty();
    let mut problems = all.update(first);
    if all.args.exits() {
        let none = is_empty.then(|| "the kubeconfig has no context".to_owned());
        return problems
            .pop_first()
            .or(none)
            .map_or(Ok(()), |it| Err(Error::new(ErrorKind::Invalid, it)));
    }
    tokio::spawn(async move {
        let mut reported = BTreeSet::new();
        loop {
            problems.difference(&reported).for_each(|it| console::note(format!("warning: {it}")));
            reported = problems;
            problems = provider
                .next()
                .await
                .map_or_else(|it| [it.to_string()].into(), |it| all.update(it));
        }
    });
    Ok(())
}

struct AllContexts {
    args: Arc<Args>,
    messages: Sender<Message>,
    running: BTreeMap<String, Running>,
}

struct Running {
    /// The context is its only member, so that it can be replaced and removed.
    set: ClusterSet,
    cluster: Arc<Cluster>,
    follower: JoinHandle<()>,
}

impl AllContexts {
    /// Returns what is wrong with the contexts that cannot be used.
    fn update(&mut self, contexts: ProvidedClusters) -> BTreeSet<String> {
        self.running.retain(|name, Running { set, cluster, .. }| {
            if !contexts.contains_key(name) {
                set.remove(name);
                cluster.mark_removed();
            }
            contexts.contains_key(name)
        });
        let problem = |(name, factory): (String, Result<Factory, Error>)| {
            let error = factory.and_then(|factory| self.insert(&name, &factory)).err()?;
            Some(format!("{name}: {error}"))
        };
        contexts.into_iter().filter_map(problem).collect()
    }

    fn insert(&mut self, name: &str, factory: &Factory) -> Result<(), Error> {
        // A context that was left out gets another try once its configuration has changed.
        if let Some(Running { set, cluster, follower }) = self.running.get(name)
            && (!follower.is_finished()
                || Arc::ptr_eq(&cluster.factory.transport()?, &factory.transport()?))
        {
            return set.insert(name, factory);
        }
        let set = ClusterSet::new();
        set.insert(name, factory)?;
        let view = Factory::from_cluster_set(&set).cluster(name)?;
        let cluster = Cluster::new(Some(name), with_options(&self.args, view), true);
        let follower =
            tokio::spawn(follow(cluster.clone(), self.args.clone(), self.messages.clone()));
        self.running.insert(name.to_owned(), Running { set, cluster, follower });
        Ok(())
    }
}
