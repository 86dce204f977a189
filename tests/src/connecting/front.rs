//! Front ends and proxies on loopback. Each leads to one port, whatever it is asked for, and
//! stops with the test's runtime.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject as _;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use super::certificates::Pair;

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

/// Given the SNI and the head of a connection's first request, whether to let it through.
pub(super) type Admit = fn(Option<&str>, &str) -> bool;

#[derive(Clone, Copy)]
pub(super) enum Role {
    Gateway(Admit),
    Connect(Admit),
    Socks5,
}

/// Returns its address. With a certificate it speaks TLS.
pub(super) async fn start(role: Role, certificate: Option<&Pair>, to: u16) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, tls) = (listener.local_addr().unwrap(), certificate.map(acceptor));
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(role, tls.clone(), socket, to));
        }
    });
    address.to_string()
}

fn acceptor(pair: &Pair) -> TlsAcceptor {
    let chain = CertificateDer::pem_slice_iter(pair.chain.as_bytes()).flatten().collect();
    #[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
    let config = ServerConfig::builder_with_provider(crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap());
    Arc::new(config.unwrap()).into()
}

async fn serve(role: Role, tls: Option<TlsAcceptor>, socket: TcpStream, to: u16) -> io::Result<()> {
    let (sni, mut near): (_, Box<dyn Socket>) = match tls {
        Some(tls) => {
            let socket = tls.accept(socket).await?;
            (socket.get_ref().1.server_name().map(str::to_owned), Box::new(socket))
        }
        None => (None, Box::new(socket)),
    };
    let mut far = TcpStream::connect(("127.0.0.1", to)).await?;
    match role {
        Role::Socks5 => socks5(&mut near).await?,
        Role::Gateway(admit) | Role::Connect(admit) => {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                head.push(near.read_u8().await?.into());
            }
            if !admit(sni.as_deref(), &head) {
                near.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n").await?;
                return near.shutdown().await;
            } else if matches!(role, Role::Connect(_)) {
                near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            } else {
                far.write_all(head.as_bytes()).await?;
            }
        }
    }
    tokio::io::copy_bidirectional(&mut near, &mut far).await.map(drop)
}

async fn socks5(near: &mut impl Socket) -> io::Result<()> {
    let [_, methods] = near.read_u16().await?.to_be_bytes();
    near.read_exact(&mut vec![0; methods.into()]).await?;
    near.write_all(&[5, 0]).await?;
    let address = match near.read_u32().await?.to_be_bytes() {
        [.., 1] => 4,
        [.., 3] => near.read_u8().await?.into(),
        _ => 16,
    };
    near.read_exact(&mut vec![0; address + 2]).await?;
    near.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await
}
