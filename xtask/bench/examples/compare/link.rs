//! A slow network link: a TCP relay on loopback that limits the rate and adds a delay.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

#[derive(Clone, Copy)]
pub(crate) struct Link {
    bytes_per_second: f64,
    one_way: Duration,
}

impl Link {
    /// Reads `MBIT,MS`: the rate in Mbit/s, and the round-trip time in milliseconds.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (rate, round_trip) = text.split_once(',')?;
        let bytes_per_second = f64::from(rate.parse::<u32>().ok()?.max(1)) * 1e6 / 8.0;
        Some(Self {
            bytes_per_second,
            one_way: Duration::from_millis(round_trip.parse().ok()?) / 2,
        })
    }

    /// Relays to `address` for as long as this process runs. Returns the relay's own address.
    pub(crate) fn relay(self, address: String) -> Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let own = listener.local_addr()?.to_string();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                // If this fails, the client sees a closed connection and tries again.
                _ = TcpStream::connect(&address).and_then(|server| {
                    self.forward(client.try_clone()?, server.try_clone()?)?;
                    self.forward(server, client)
                });
            }
        });
        Ok(own)
    }

    fn forward(self, mut from: TcpStream, mut to: TcpStream) -> std::io::Result<()> {
        to.set_nodelay(true)?;
        let (sender, in_flight) = mpsc::channel::<(Instant, Vec<u8>)>();
        thread::spawn(move || {
            let (mut buffer, mut free_at) = (vec![0; 64 << 10], Instant::now());
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let sending = Duration::from_secs_f64(length as f64 / self.bytes_per_second);
                free_at = free_at.max(Instant::now()) + sending;
                _ = sender.send((free_at + self.one_way, buffer[..length].to_vec()));
            }
        });
        thread::spawn(move || {
            _ = in_flight.iter().try_for_each(|(arrives_at, bytes)| {
                thread::sleep(arrives_at.saturating_duration_since(Instant::now()));
                to.write_all(&bytes)
            });
            _ = to.shutdown(Shutdown::Both);
        });
        Ok(())
    }
}
