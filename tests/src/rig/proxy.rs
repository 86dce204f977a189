//! A TCP proxy that breaks connections on cue.

use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use xtask::Access;

use super::{Client, Server, User};

/// Passes bytes between clients and a server, TLS untouched. Dropping it resets every connection.
#[derive(Debug)]
pub struct Proxy {
    access: Access,
    port: u16,
    shared: Arc<Shared>,
    acceptor: JoinHandle<()>,
}

#[derive(Debug, Default)]
struct Shared {
    connections: Mutex<JoinSet<()>>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    refusing: bool,
    /// Connections are numbered from 0 as they are let through.
    accepted: usize,
    black_holed_below: usize,
    bytes_until_reset: Option<usize>,
    bytes_until_stall: Option<usize>,
}

impl Proxy {
    /// Listens on a free loopback port in front of `server`.
    pub async fn start(server: &Server) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a free port");
        let port = listener.local_addr().expect("an address").port();
        let (access, shared) = (server.access().clone(), Arc::<Shared>::default());
        let acceptor = tokio::spawn(accept(listener, access.port(), shared.clone()));
        Self { access, port, shared, acceptor }
    }

    /// The URL that leads through the proxy.
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// Writes a kubeconfig for `user` that leads through the proxy.
    pub fn kubeconfig(&self, user: &User) -> PathBuf {
        self.access.write_kubeconfig(&self.url(), &user.token).expect("a kubeconfig")
    }

    /// A client that acts as `user` through the proxy.
    pub fn client(&self, user: &User) -> Client {
        Client::new(&self.access, self.url(), user)
    }

    /// Resets every open connection. None passes another byte once this returns.
    pub async fn cut(&self) {
        let mut connections = std::mem::take(&mut *self.shared.connections.lock());
        connections.shutdown().await;
    }

    /// Resets new connections as they arrive, until [`resume`](Self::resume). Open ones go on.
    pub fn refuse(&self) {
        self.shared.state.lock().refusing = true;
    }

    /// Refuses and cuts, so that clients hear nothing until [`resume`](Self::resume).
    pub async fn disconnect(&self) {
        self.refuse();
        self.cut().await;
    }

    /// Lets new connections through again.
    pub fn resume(&self) {
        self.shared.state.lock().refusing = false;
    }

    /// From now on the open connections swallow bytes both ways, and the server's close too. New
    /// connections work.
    pub fn black_hole(&self) {
        let mut state = self.shared.state.lock();
        state.black_holed_below = state.accepted;
    }

    /// Passes `bytes` more from the server (TLS records, over all connections), then resets the
    /// connection that has more to pass. It fires once.
    pub fn reset_after(&self, bytes: usize) {
        self.shared.state.lock().bytes_until_reset = Some(bytes);
    }

    /// Passes about `bytes` more from the server, then reads no more of it until
    /// [`flow`](Self::flow). Nothing is lost.
    pub fn stall_after(&self, bytes: usize) {
        self.shared.state.lock().bytes_until_stall = Some(bytes);
    }

    /// Ends a stall.
    pub fn flow(&self) {
        self.shared.state.lock().bytes_until_stall = None;
    }

    /// How many connections are open now, black-holed ones included.
    pub fn open_connections(&self) -> usize {
        let mut connections = self.shared.connections.lock();
        while connections.try_join_next().is_some() {}
        connections.len()
    }

    /// How many connections were ever let through.
    pub fn total_connections(&self) -> usize {
        self.shared.state.lock().accepted
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse();
        self.acceptor.abort();
        self.shared.connections.lock().abort_all();
    }
}

async fn accept(listener: TcpListener, server_port: u16, shared: Arc<Shared>) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::task::yield_now().await;
            continue;
        };
        // Dropping the socket now sends a reset.
        let _ = client.set_zero_linger();
        // Held while spawning, so that no connection slips between a `refuse` and a `cut`.
        let mut state = shared.state.lock();
        if !state.refusing {
            let connection = Connection { number: state.accepted, shared: shared.clone() };
            state.accepted += 1;
            shared.connections.lock().spawn(async move {
                let _ = connection.relay(client, server_port).await;
            });
        }
    }
}

struct Connection {
    number: usize,
    shared: Arc<Shared>,
}

impl Connection {
    async fn relay(&self, mut client: TcpStream, server_port: u16) -> io::Result<()> {
        let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let download = async {
            let result = self.download(from_server, to_client).await;
            // After a clean end the client closes in its turn; a reset could overtake the data.
            if result.is_ok() || self.is_black_holed() {
                std::future::pending::<()>().await;
            }
            result
        };
        tokio::select! {
            result = self.upload(from_client, to_server) => result,
            result = download => result,
        }
    }

    async fn upload(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
        let mut buffer = vec![0; 16 * 1024];
        while let read @ 1.. = from.read(&mut buffer).await? {
            if !self.is_black_holed() {
                // If the server is gone, `download` finds out, after passing its last bytes.
                let _ = to.write_all(&buffer[..read]).await;
            }
        }
        Ok(())
    }

    async fn download(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
        let mut buffer = vec![0; 16 * 1024];
        while let read @ 1.. = from.read(&mut buffer).await? {
            while self.stalls(read) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            if !self.is_black_holed() {
                let allowed = self.spend(read);
                to.write_all(&buffer[..allowed]).await?;
                if allowed < read {
                    return Err(io::ErrorKind::ConnectionReset.into());
                }
            }
        }
        if self.is_black_holed() { Ok(()) } else { to.shutdown().await }
    }

    fn is_black_holed(&self) -> bool {
        self.number < self.shared.state.lock().black_holed_below
    }

    fn stalls(&self, bytes: usize) -> bool {
        let budget = &mut self.shared.state.lock().bytes_until_stall;
        let left = std::mem::replace(budget, budget.map(|left| left.saturating_sub(bytes)));
        left == Some(0)
    }

    /// How many of `wanted` bytes may pass.
    fn spend(&self, wanted: usize) -> usize {
        let budget = &mut self.shared.state.lock().bytes_until_reset;
        let Some(left) = *budget else { return wanted };
        *budget = left.checked_sub(wanted);
        left.min(wanted)
    }
}
