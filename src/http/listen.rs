//! Connections: accepted up to a bound, timed out when idle, and drained at the end.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;

use super::{Shared, router};

const MAX_CONNECTIONS: usize = 16_384;
/// For a request's head to arrive, and so also how long a connection may sit idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a client may leave an answer unread.
#[cfg(target_os = "linux")]
const UNREAD_TIMEOUT: Duration = Duration::from_secs(60);
/// Once every batch has ended, how long a slow client has to read its answer.
const LAST_ANSWERS: Duration = Duration::from_secs(10);

pub async fn bind(address: &str) -> io::Result<TcpListener> {
    let address = tokio::net::lookup_host(address).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    #[cfg(unix)]
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Serves until `stop`, and then until every batch has ended.
pub async fn serve(listener: TcpListener, service: &Shared, stop: impl Future<Output = ()>) {
    let (router, connections, room) =
        (router(service), GracefulShutdown::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(128 << 10);
    let accept = async {
        while let Ok(place) = Arc::clone(&room).acquire_owned().await {
            match listener.accept().await {
                Ok((socket, _)) => {
                    let _ = socket.set_nodelay(true);
                    #[cfg(target_os = "linux")]
                    let _ = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(UNREAD_TIMEOUT));
                    let connection = connections.watch(
                        http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router.clone())),
                    );
                    tokio::spawn(async move { (connection.await, place) });
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            }
        }
    };
    tokio::select! {
        () = accept => {}
        () = stop => {}
    }
    drop(listener);
    service.draining.store(true, std::sync::atomic::Ordering::Relaxed);
    let closed = tokio::spawn(connections.shutdown());
    service.engine.drain().await;
    let _ = tokio::time::timeout(LAST_ANSWERS, closed).await;
    // A request whose body was still arriving may have started a batch since.
    service.engine.drain().await;
}
