//! Derived collections.

mod properties;

use std::panic::resume_unwind;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::*;
use crate::*;

/// Services and pods, each with the labels or the selector `app=…`.
struct Shop {
    cluster: FakeCluster,
    factory: Factory,
    /// The keys of the services that have been computed.
    computed: Arc<Mutex<Vec<Key>>>,
}

fn services() -> Resource<Value> {
    Resource::new("v1", "services")
}

impl Shop {
    /// The services `n/db` and `n/web`, and a pod for each.
    fn new() -> Self {
        let cluster = FakeCluster::new();
        let shop = Self { factory: cluster.factory(), cluster, computed: Arc::default() };
        for (app, ip) in [("db", "1"), ("web", "2")] {
            shop.service(&format!("n/{app}"), app);
            shop.pod(&format!("n/{app}-1"), app, ip);
        }
        shop
    }

    fn service(&self, key: &str, app: &str) {
        let mut service = pod(key);
        (service["kind"], service["spec"]) = (json!("Service"), json!({"selector": {"app": app}}));
        self.cluster.put(service);
    }

    fn pod(&self, key: &str, app: &str, ip: &str) {
        let mut pod = pod(key);
        (pod["metadata"]["labels"], pod["status"]) = (json!({"app": app}), json!({"podIP": ip}));
        self.cluster.put(pod);
    }

    fn endpoints(&self) -> Informer<String> {
        self.join(&self.factory.informer(services()), &self.factory.informer(pods()))
    }

    /// The addresses of each service's pods. The address `bad` makes it panic.
    fn join(&self, services: &Informer<Value>, pods: &Informer<Value>) -> Informer<String> {
        let computed = self.computed.clone();
        services.derive("endpoints", pods, move |service, pods| {
            computed.lock().push(service.into());
            let app = service["spec"]["selector"]["app"].as_str().unwrap();
            let selector = Selector::from_labels([("app", app)]).unwrap();
            let pods = pods.matching_in(&service.key().scope(), &selector);
            let ips: Vec<_> =
                pods.iter().map(|it| it["status"]["podIP"].as_str().unwrap()).collect();
            if ips.contains(&"bad") {
                resume_unwind(Box::new("as planned"));
            }
            [(service.key().clone(), ips.join(","))]
        })
    }

    /// Settles, and takes the computations and the events since the last call.
    async fn step(&self, events: &mut Events<String>) -> (Vec<String>, Vec<String>) {
        self.cluster.settle().await;
        let computed = self.computed.lock().drain(..).map(|key| key.to_string()).collect();
        (computed, events.drain().iter().map(Event::to_string).collect())
    }

    #[track_caller]
    fn expect(found: (Vec<String>, Vec<String>), computed: &[&str], events: &[&str]) {
        assert_eq!(
            (found.0.join("; "), found.1.join("; ")),
            (computed.join("; "), events.join("; "))
        );
    }
}

fn lines(informer: &Informer<String>) -> Vec<String> {
    informer.store().list().iter().map(|it| format!("{} {}", it.key(), **it)).collect()
}

#[tokio::test(start_paused = true)]
async fn only_what_depends_on_a_change_is_computed_and_only_a_difference_is_an_event() {
    let shop = Shop::new();
    let endpoints = shop.endpoints();
    let events = &mut endpoints.events();
    let first = ["Added n/db (initial)", "Added n/web (initial)", "Synced"];
    Shop::expect(shop.step(events).await, &["n/db", "n/web"], &first);

    shop.pod("n/web-2", "web", "3");
    Shop::expect(shop.step(events).await, &["n/web"], &["Modified n/web (watch)"]);
    shop.cluster.edit("pods", "n/web-2", |pod| pod["status"]["phase"] = json!("Running"));
    Shop::expect(shop.step(events).await, &["n/web"], &[]);
    shop.pod("other/web-3", "web", "4");
    shop.pod("n/cart-1", "cart", "5");
    Shop::expect(shop.step(events).await, &[], &[]);
    shop.pod("n/web-2", "db", "3");
    let both = ["Modified n/db (watch)", "Modified n/web (watch)"];
    Shop::expect(shop.step(events).await, &["n/db", "n/web"], &both);

    // A read that found nothing counts too, and one that is no longer made does not.
    shop.service("n/web", "mail");
    Shop::expect(shop.step(events).await, &["n/web"], &["Modified n/web (watch)"]);
    shop.cluster.delete("pods", "n/web-1");
    Shop::expect(shop.step(events).await, &[], &[]);
    shop.pod("n/mail-1", "mail", "6");
    shop.cluster.delete("services", "n/db");
    shop.step(events).await;
    assert_eq!(lines(&endpoints), ["n/web 6"]);
    assert!(matches!(endpoints.store().lookup("n/db"), Lookup::Absent));
}

#[tokio::test(start_paused = true)]
async fn it_shows_nothing_until_every_input_has_synced_and_is_stale_when_one_is() {
    let shop = Shop::new();
    shop.cluster.fail(Fault::forbidden().resource("pods"));
    let endpoints = shop.endpoints();
    let error = endpoints.synced().await.unwrap_err();
    assert_eq!((error.code(), error.target()), (Some(403), Some("pods")));
    assert!(endpoints.store().is_empty() && shop.computed.lock().is_empty());
    assert!(matches!(endpoints.store().lookup("n/db"), Lookup::Unknown(Unknown::NotSynced)));
    shop.cluster.heal();
    shop.cluster.settle().await;
    endpoints.check_ready(Duration::ZERO).unwrap();

    shop.cluster.fail(Fault::unreachable().resource("pods"));
    shop.cluster.drop_watches();
    sleep(60 * SECOND).await;
    let why = endpoints.check_ready(59 * SECOND).unwrap_err().to_string();
    assert!(
        why.starts_with("the cache of endpoints has been stale") && why.contains("pods"),
        "{why}"
    );
    assert_eq!(lines(&endpoints), ["n/db 1", "n/web 2"]);
    shop.cluster.heal();
    shop.cluster.settle().await;
    assert_eq!(
        (endpoints.status().stale_for(), endpoints.status().phase()),
        (None, Phase::Watching)
    );
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_joins_later_is_not_half_joined_and_one_that_leaves_is_unknown() {
    let (shop, set) = (Shop::new(), NamespaceSet::new(["n"]));
    shop.service("m/web", "web");
    shop.pod("m/web-1", "web", "7");
    let factory = shop.factory.clone().namespace_set(&set);
    let endpoints = shop.join(&factory.informer(services()), &factory.informer(pods()));
    let events = &mut endpoints.events();
    shop.step(events).await;

    shop.cluster.fail(Fault::unreachable().resource("pods").namespace("m"));
    set.insert("m");
    shop.pod("n/db-1", "db", "8");
    assert_eq!(shop.step(events).await.1, ["Modified n/db (watch)"]);
    assert!(!endpoints.is_synced());
    shop.cluster.heal();
    assert_eq!(shop.step(events).await.1, ["Added m/web (initial)"]);
    assert_eq!(lines(&endpoints), ["m/web 7", "n/db 8", "n/web 2"]);

    set.remove("m");
    assert_eq!(shop.step(events).await.1, ["Deleted m/web (unwatched)"]);
    assert!(matches!(endpoints.store().lookup("m/web"), Lookup::Unknown(Unknown::NotWatched)));
    shop.cluster.delete("services", "m/web");
    set.insert("m");
    shop.step(events).await;
    assert!(matches!(endpoints.store().lookup("m/web"), Lookup::Absent));
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_that_objects_error_and_its_last_output_stays_until_it_recovers() {
    let shop = Shop::new();
    let endpoints = shop.endpoints();
    let events = &mut endpoints.events();
    shop.step(events).await;
    shop.pod("n/db-1", "db", "bad");
    shop.pod("n/web-1", "web", "3");
    shop.service("n/new", "db");
    let mut heard = shop.step(events).await.1;
    heard.sort();
    heard.dedup();
    let error =
        |key| format!("Error: cannot derive endpoints: {key}: the function panicked: as planned");
    assert_eq!(heard, [error("n/db"), error("n/new"), "Modified n/web (watch)".to_owned()]);
    assert_eq!(lines(&endpoints), ["n/db 1", "n/web 3"]);
    assert_eq!(endpoints.status().undecodable(), ["n/db", "n/new"]);
    assert!(matches!(endpoints.store().lookup("n/db"), Lookup::Unknown(Unknown::Undecodable(_))));

    shop.pod("n/db-1", "db", "1");
    assert_eq!(shop.step(events).await.1, ["Added n/new (watch)"]);
    assert!(endpoints.status().undecodable().is_empty());
}

#[tokio::test(start_paused = true)]
async fn of_two_objects_that_give_one_key_the_first_has_it_whatever_came_first() {
    for order in [["n/a", "n/b"], ["n/b", "n/a"]] {
        let (cluster, pods) = running(&[]).await;
        let first = pods.derive("first", (), |pod, ()| [("first", pod.key().to_string())]);
        for key in order {
            cluster.put(pod(key));
            cluster.settle().await;
        }
        assert_eq!(lines(&first), ["first n/a"]);
        let mut events = first.events();
        cluster.delete("pods", "n/a");
        cluster.settle().await;
        assert_eq!(events.drain(), ["Added first (initial)", "Synced", "Modified first (watch)"]);
        assert_eq!(lines(&first), ["first n/b"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_result_has_indexes_feeds_another_and_is_waited_for_by_settle() {
    let (shop, heard) = (Shop::new(), Arc::new(Mutex::new(Vec::new())));
    let endpoints = shop.endpoints();
    let by_ip = endpoints.index(|ips| ips.split(',').map(str::to_owned).collect::<Vec<_>>());
    let sizes = endpoints.derive("sizes", (), |ips, ()| Some((ips.key().clone(), ips.len())));
    let log = heard.clone();
    sizes.on_event_async(move |event| {
        let log = log.clone();
        async move {
            sleep(SECOND).await;
            log.lock().push(event.to_string());
        }
    });
    shop.cluster.settle().await;
    shop.pod("n/web-2", "web", "3");
    shop.cluster.settle().await;
    assert_eq!(heard.lock()[2..], ["Synced", "Modified n/web (watch)"]);
    assert_eq!(by_ip.get("3")[0].key(), "n/web");
}

#[tokio::test(start_paused = true)]
async fn a_resync_from_the_server_lists_the_inputs_and_replays_the_rest() {
    let shop = Shop::new();
    let endpoints = shop.endpoints();
    let events = &mut endpoints.events();
    shop.step(events).await;
    shop.cluster.hang_watches();
    shop.pod("n/web-1", "web", "3");
    endpoints.resync(Resync::FromServer).await.unwrap();
    assert_eq!(lines(&endpoints), ["n/db 1", "n/web 3"]);
    let heard = events.drain();
    assert!(
        heard[0] == "Modified n/web (relist)" && heard[1] == "Modified n/db (resync)",
        "{heard:?}"
    );

    endpoints.resync_every(60 * SECOND, Resync::FromServer);
    sleep(130 * SECOND).await;
    assert_eq!(events.drain().len(), 4);
    endpoints.resync(Resync::FromCache).await.unwrap();
    assert_eq!(events.drain(), ["Modified n/db (resync)", "Modified n/web (resync)"]);
}

#[tokio::test(start_paused = true)]
async fn it_keeps_its_inputs_running_and_stops_when_one_is_stopped() {
    let shop = Shop::new();
    let alone = || shop.cluster.factory();
    let endpoints = shop.join(&alone().informer(services()), &alone().informer(pods()));
    shop.cluster.settle().await;
    assert_eq!(shop.cluster.open_watches().len(), 2);
    drop(endpoints);
    sleep(SECOND).await;
    assert!(shop.cluster.open_watches().is_empty());

    for clears in [false, true] {
        let (endpoints, services) = (shop.endpoints(), shop.factory.informer(services()));
        let mut events = endpoints.events();
        shop.step(&mut events).await;
        if clears {
            services.stop_and_clear()
        } else {
            services.stop()
        }
        endpoints.stopped().await;
        let deleted = ["Deleted n/db (unwatched)", "Deleted n/web (unwatched)"];
        assert_eq!(events.drain(), deleted[..if clears { 2 } else { 0 }]);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_last_thousand_namespaces_that_have_left_are_remembered() {
    let (shop, names) = (Shop::new(), (0..1001).map(|number| format!("n{number}")));
    names.clone().for_each(|name| shop.service(&format!("{name}/web"), "web"));
    let set = NamespaceSet::new(names.clone());
    let services = shop.factory.clone().namespace_set(&set).informer(services());
    let copies = services.derive("copies", (), |it, ()| [(it.key().clone(), ())]);
    copies.synced().await.unwrap();
    for name in names {
        set.remove(&name);
        sleep(SECOND).await;
    }
    assert!(matches!(copies.store().lookup("n0/web"), Lookup::Absent));
    assert!(matches!(copies.store().lookup("n1/web"), Lookup::Unknown(Unknown::NotWatched)));
}
