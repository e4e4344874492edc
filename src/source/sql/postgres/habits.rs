//! The time zone and date order that `psql` would have.
//!
//! sqlx overrides both as it connects, after which an ordinary role cannot ask what they were. So another driver
//! connects once, and says nothing of them.

use futures_util::future::BoxFuture;
use native_tls::{Certificate, Identity, TlsConnector};
use percent_encoding::percent_decode_str;
use postgres_native_tls::TlsStream;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio_postgres::config::{Config, SslMode};
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::{SimpleQueryMessage, Socket};

use crate::pool::{CONNECT_TIMEOUT, Certificates};

type Error = Box<dyn std::error::Error + Send + Sync>;

pub struct Habits {
    time_zone: String,
    /// `MDY`, `DMY` or `YMD`.
    date_order: String,
}

impl Habits {
    pub fn in_zone(time_zone: &str) -> Self {
        // Postgres would take a bare `+09:00` for nine hours west of Greenwich.
        let time_zone = match time_zone.split_at_checked(1) {
            Some(("+", offset)) => format!("<{time_zone}>-{offset}"),
            Some(("-", offset)) => format!("<{time_zone}>+{offset}"),
            _ => time_zone.to_owned(),
        };
        Self { time_zone, date_order: "MDY".to_owned() }
    }

    pub async fn ask(options: &PgConnectOptions, certificates: &Certificates) -> Result<Self, Error> {
        let ask = async {
            let (client, connection) = config(options)
                .connect(LazyTls {
                    mode: options.get_ssl_mode(),
                    certificates: certificates.clone(),
                    domain: String::new(),
                })
                .await?;
            let query = async move {
                client.simple_query("select current_setting('timezone'), split_part(current_setting('datestyle'), ' ', 2)").await
            };
            Ok::<_, Error>(tokio::join!(query, connection).0?)
        };
        let read = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => {
                Some(Self { time_zone: row.get(0)?.to_owned(), date_order: row.get(1)?.to_owned() })
            }
            _ => None,
        };
        let messages = tokio::time::timeout(CONNECT_TIMEOUT, Box::pin(ask)).await??;
        messages.iter().find_map(read).ok_or_else(|| "the database named no time zone".into())
    }

    /// The statements that adopt them, for the `session` or, with `local`, for the transaction.
    pub fn statements(&self, scope: &str) -> String {
        let literal = |text: &str| format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"));

        let (zone, style) = (literal(&self.time_zone), literal(&format!("ISO, {}", self.date_order)));

        format!(
            "set {scope} time zone {zone}; set {scope} datestyle = {style}; set {scope} extra_float_digits = 3"
        )
    }
}

fn config(options: &PgConnectOptions) -> Config {
    let mut config = Config::new();
    config.user(options.get_username()).port(options.get_port()).application_name("toolyard");
    match options.get_socket().and_then(|socket| socket.to_str()) {
        Some(socket) => config.host(socket),
        None => config.host(options.get_host().trim_matches(['[', ']'])),
    };
    // sqlx has no other way to tell a password that it found in a variable or in `.pgpass`.
    if let Some(password) = options.clone().username("u").host("h").to_url_lossy().password() {
        config.password(percent_decode_str(password).collect::<Vec<_>>());
    }
    if let Some(database) = options.get_database() {
        config.dbname(database);
    }
    if let Some(flags) = options.get_options() {
        config.options(flags);
    }
    config.ssl_mode(match options.get_ssl_mode() {
        PgSslMode::Disable | PgSslMode::Allow => SslMode::Disable,
        PgSslMode::Prefer => SslMode::Prefer,
        PgSslMode::Require | PgSslMode::VerifyCa | PgSslMode::VerifyFull => SslMode::Require,
    });
    config
}

/// OpenSSL takes 5 MB and 90 ms to load its authorities, so it is set up only for a server that offers TLS.
#[derive(Clone)]
struct LazyTls {
    mode: PgSslMode,
    certificates: Certificates,
    domain: String,
}

impl MakeTlsConnect<Socket> for LazyTls {
    type Stream = TlsStream<Socket>;
    type TlsConnect = Self;
    type Error = Error;

    fn make_tls_connect(&mut self, domain: &str) -> Result<Self, Error> {
        Ok(Self { domain: domain.to_owned(), ..self.clone() })
    }
}

impl TlsConnect<Socket> for LazyTls {
    type Stream = TlsStream<Socket>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Self::Stream, Error>>;

    fn connect(self, socket: Socket) -> Self::Future {
        Box::pin(async move {
            let connector =
                postgres_native_tls::TlsConnector::new(tls(self.mode, &self.certificates)?, &self.domain);
            Ok(connector.connect(socket).await?)
        })
    }
}

fn tls(mode: PgSslMode, certificates: &Certificates) -> Result<TlsConnector, Error> {
    let mut builder = TlsConnector::builder();
    builder.danger_accept_invalid_certs(!matches!(mode, PgSslMode::VerifyCa | PgSslMode::VerifyFull));
    builder.danger_accept_invalid_hostnames(!matches!(mode, PgSslMode::VerifyFull));
    for authority in &certificates.authorities {
        builder.add_root_certificate(Certificate::from_pem(authority)?);
    }
    if let (Some(client), Some(key)) = (&certificates.client, &certificates.key) {
        builder.identity(Identity::from_pkcs8(client, key)?);
    }
    Ok(crate::capacity::long_work::run(|| builder.build())?)
}
