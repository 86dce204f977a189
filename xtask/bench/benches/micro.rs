//! Decoding, the store and fan-out, each without a socket.

use std::hint::black_box;
use std::time::Instant;

use criterion::{Criterion, Throughput};
use informer_bench::memory_server::MemoryServer;
use informer_bench::peer::Slim;
use informer_bench::pods::Pods;
use informer_http::{Event, Resource, builtin};
use k8s_openapi::api::core::v1::Pod;
use tokio::runtime::{Builder, Runtime};

const PODS: Pods = Pods { deployments: 200 };

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let _entered = runtime.enter();
    decode(&mut criterion, &runtime, "decode/packed", &builtin!(Pod).packed());
    decode(&mut criterion, &runtime, "decode/pod", &builtin!(Pod));
    decode(&mut criterion, &runtime, "decode/slim", &Resource::<Slim>::new("v1", "pods"));
    store(&mut criterion, &runtime);
    fan_out(&mut criterion, &runtime);
    criterion.final_summary();
}

/// From the bytes of a list to a synced store.
fn decode<T: Send + Sync + 'static>(
    criterion: &mut Criterion,
    runtime: &Runtime,
    name: &str,
    resource: &Resource<T>,
) {
    let server = MemoryServer::new(PODS, 1000);
    criterion.benchmark_group(name).throughput(Throughput::Elements(1000)).bench_function(
        "1000",
        |bencher| {
            bencher.iter(|| {
                runtime.block_on(server.factory().informer(resource.clone()).synced()).unwrap()
            });
        },
    );
}

fn store(criterion: &mut Criterion, runtime: &Runtime) {
    let pods = MemoryServer::new(PODS, 10_000).factory().informer(builtin!(Pod).packed());
    runtime.block_on(pods.synced()).unwrap();
    let store = pods.store();
    let by_ip = store.index(|pod| pod.decode_as::<Slim>().unwrap().status.ip);
    let (objects, ips, mut rng) = (store.list(), by_ip.keys(), fastrand::Rng::with_seed(1));
    let mut any = || &objects[rng.usize(..objects.len())];
    let mut group = criterion.benchmark_group("store");
    group.bench_function("get", |bencher| bencher.iter(|| store.get(any())));
    group.bench_function("index", |bencher| bencher.iter(|| by_ip.get(black_box(&ips[5]))));
    group.bench_function("unpack/json", |bencher| bencher.iter(|| any().json().unwrap()));
    group.bench_function("unpack/slim", |bencher| {
        bencher.iter(|| any().decode_as::<Slim>().unwrap())
    });
    group.bench_function("unpack/pod", |bencher| bencher.iter(|| any().decode().unwrap()));
}

/// One change at a time, from its bytes until every handler has had it.
fn fan_out(criterion: &mut Criterion, runtime: &Runtime) {
    for subscribers in [1, 10, 100] {
        let server = MemoryServer::new(PODS, 10_000);
        let pods = server.factory().informer(builtin!(Pod).packed());
        let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
        for tell in vec![tell; subscribers] {
            let handler = pods.on_event(move |event| {
                if matches!(event, Event::Modified { .. }) {
                    tell.send(()).unwrap();
                }
            });
            runtime.block_on(handler.synced()).unwrap();
        }
        let mut version = 1;
        criterion.bench_function(&format!("fan-out/{subscribers}"), |bencher| {
            bencher.iter_custom(|events| {
                let start = Instant::now();
                runtime.block_on(async {
                    for _ in 0..events {
                        version += 1;
                        server.modify(version).await;
                        for _ in 0..subscribers {
                            told.recv().await.unwrap();
                        }
                    }
                });
                start.elapsed()
            });
        });
        pods.stop();
    }
}
