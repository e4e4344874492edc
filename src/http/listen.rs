//! Connections: accepted up to a bound, timed out when idle, and drained at the end.

use std::io;

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::response::Response;
use futures_util::StreamExt;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;

use tokio::net::{TcpListener, TcpSocket};
use tower::ServiceExt;

use super::connections::{Busy, Connections};
use super::query::restore_dotted_id;
use super::{Shared, router};
use crate::capacity::descriptors;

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
        (router(service), GracefulShutdown::new(), Connections::new(descriptors::connections()));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(128 << 10);
    let accept = async {
        for number in 0.. {
            match listener.accept().await {
                Ok((socket, _)) => {
                    let _ = socket.set_nodelay(true);
                    #[cfg(target_os = "linux")]
                    let _ = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(UNREAD_TIMEOUT));
                    let place = room.admit(number).await;
                    let (router, activity) = (router.clone(), place.activity.clone());
                    let answer = hyper::service::service_fn(move |request| {
                        let (answering, busy) =
                            (router.clone().oneshot(restore_dotted_id(request)), activity.busy());
                        async move { answering.await.map(|response| busy_until_sent(response, busy)) }
                    });
                    let connection = connections.watch(http.serve_connection(TokioIo::new(socket), answer));
                    tokio::spawn(async move {
                        tokio::select! {
                            biased;
                            _ = connection => {}
                            () = place.activity.displaced() => {}
                        }
                        drop(place);
                    });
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

/// A stream of events or a download goes on after its handler has returned.
fn busy_until_sent(response: Response, busy: Busy) -> Response {
    if response.body().size_hint().exact().is_some() {
        return response;
    }
    response.map(|body| {
        Body::from_stream(body.into_data_stream().inspect(move |_| {
            let _still_busy = &busy;
        }))
    })
}
