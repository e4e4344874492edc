//! The files that a database's URL names for TLS, read as the databases' own clients read them.

use url::Url;

/// Each is PEM. A file that cannot be read is left out, and the driver reports it when it connects.
#[derive(Clone, Default)]
pub struct Certificates {
    /// One by one, since the driver would trust only the first of a bundle.
    pub authorities: Vec<Vec<u8>>,
    pub client: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
}

impl Certificates {
    pub fn for_postgres(url: &Url) -> Self {
        Self::named_by(url, Some(["PGSSLROOTCERT", "PGSSLCERT", "PGSSLKEY"]))
    }

    /// `variables` name the authorities', the client's and the key's files where the URL does not.
    pub(super) fn named_by(url: &Url, variables: Option<[&str; 3]>) -> Self {
        let read = |keys: &[&str], variable: usize| {
            let given = url.query_pairs().filter(|(key, _)| keys.contains(&key.as_ref())).last();
            match given
                .map(|(_, value)| value.into_owned())
                .or_else(|| std::env::var(variables?[variable]).ok())?
            {
                inline if inline.trim_start().starts_with("-----BEGIN") => Some(inline),
                path => std::fs::read_to_string(path).ok(),
            }
        };
        let bundle = read(&["sslrootcert", "ssl-root-cert", "sslca", "ssl-ca"], 0).unwrap_or_default();
        const END: &str = "-----END CERTIFICATE-----";
        Self {
            authorities: bundle
                .split_inclusive(END)
                .filter(|pem| pem.ends_with(END))
                .map(Vec::from)
                .collect(),
            client: read(&["sslcert", "ssl-cert"], 1).map(Vec::from),
            key: read(&["sslkey", "ssl-key"], 2).map(Vec::from).map(as_pkcs8),
        }
    }

    /// The ways to connect that are worth trying: one for each authority.
    pub(super) fn routes<O: Clone>(
        &self,
        options: O,
        with_key: fn(O, Vec<u8>) -> O,
        trusting: fn(O, Vec<u8>) -> O,
    ) -> Vec<O> {
        let options = self.key.iter().cloned().fold(options, with_key);
        if self.authorities.is_empty() {
            return vec![options];
        }
        self.authorities.iter().map(|authority| trusting(options.clone(), authority.clone())).collect()
    }
}

/// The only form of key that the driver takes.
fn as_pkcs8(key: Vec<u8>) -> Vec<u8> {
    // The empty passphrase keeps OpenSSL from asking the terminal for one.
    #[cfg(target_os = "linux")]
    if let Ok(converted) = openssl::pkey::PKey::private_key_from_pem_passphrase(&key, b"")
        .and_then(|key| key.private_key_to_pem_pkcs8())
    {
        return converted;
    }
    key
}
