//! Connecting wherever kubectl connects, with kubectl as the oracle.

mod beside_kube;
mod case;
mod certificates;
mod front;
mod many_watches;
mod ordinary;
mod refused;
mod renewal;
mod rotation;
mod unusual;
mod world;
