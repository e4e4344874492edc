//! Keeps web pages away from a server that asks for no credential.

use std::net::IpAddr;

use super::Access;
use crate::model::{Refusal, RefusalCode};
use crate::sandbox::address::{host_of, is_loopback};

impl Access {
    pub fn allows_origin(&self, origin: &str) -> bool {
        self.server
            .cors_origins
            .iter()
            .any(|allowed| allowed == "*" || allowed.trim_end_matches('/').eq_ignore_ascii_case(origin))
    }

    /// A page can post to localhost, or point a name of its own at it. The first shows in `Origin`, the second in `Host`.
    pub fn check_browser(&self, host: Option<&str>, origin: Option<&str>) -> Result<(), Refusal> {
        if self.needs_credential() {
            return Ok(());
        }
        let is_own = |host: &str| {
            let listed = self
                .server
                .allowed_hosts
                .iter()
                .any(|name| name == "*" || host_of(name).eq_ignore_ascii_case(host_of(host)));
            is_loopback(host) || listed || (self.is_exposed && host_of(host).parse::<IpAddr>().is_ok())
        };
        if host.is_some_and(|host| !is_own(host)) {
            return Err(RefusalCode::Forbidden
                .because("Without `auth`, this `Host` must be listed under `server.allowed_hosts`."));
        }
        let is_same_site = |origin: &str| {
            origin
                .split_once("://")
                .zip(host)
                .is_some_and(|((_, from), host)| from.eq_ignore_ascii_case(host))
        };
        if origin.is_some_and(|origin| !is_same_site(origin) && !self.allows_origin(origin)) {
            return Err(RefusalCode::Forbidden
                .because("Without `auth`, this `Origin` must be listed under `server.cors_origins`."));
        }
        Ok(())
    }
}
