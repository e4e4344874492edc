//! A source's `oauth`, as a config writes it.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use url::Url;

use crate::template::Template;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuthSettings {
    /// An MCP source may leave out its URLs and its client, which are then discovered and registered.
    pub(super) token_url: Option<Address>,
    /// With this or `user`, each user has a login of their own. Otherwise the service has one, by client credentials.
    pub(super) authorize_url: Option<Address>,
    /// Told when a connection is deleted.
    pub(super) revocation_url: Option<Address>,
    pub(super) client_id: Option<String>,
    pub(super) client_secret: Option<String>,
    /// How the secret is sent; `basic` unless given or discovered.
    pub(super) client_auth: Option<ClientAuth>,
    #[serde(default)]
    pub(super) scopes: Vec<String>,
    /// Added to the request for consent, or to that for the service's own token: `audience`, `access_type` and the like.
    #[serde(default)]
    pub(super) params: IndexMap<String, String>,
    /// Whose login a call uses. With a JWT it is the subject, and without this key it is `Toolyard-User`.
    pub(super) user: Option<Template>,
    /// A page of your application, which confirms who consented. `none` waives that.
    pub(super) return_url: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClientAuth {
    #[default]
    Basic,
    Body,
}

#[derive(JsonSchema)]
#[schemars(with = "String", inline)]
pub struct Address(pub Url);

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::urls::parse_http(&String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}

impl OAuthSettings {
    pub(super) fn is_per_user(&self) -> bool {
        self.user.is_some() || self.authorize_url.is_some()
    }

    /// A key that is needed and missing, and why it is needed.
    pub(super) fn missing(&self, can_discover: bool) -> Option<&'static str> {
        let (is_per_user, discovers) = (self.is_per_user(), can_discover && self.token_url.is_none());
        [
            (self.token_url.is_none() && (!discovers || self.authorize_url.is_some()), "`token_url`"),
            (self.authorize_url.is_none() && is_per_user && !discovers, "`authorize_url`"),
            (self.client_id.is_none() && !(discovers && is_per_user), "`client_id`"),
            (
                self.client_secret.is_none() && !is_per_user,
                "`client_secret`, for the service's own login, or `user`, for each user's",
            ),
            (
                self.return_url.is_none() && is_per_user,
                "`return_url`: a page of your application that confirms who consented, or `none`",
            ),
        ]
        .into_iter()
        .find_map(|(is_missing, key)| is_missing.then_some(key))
    }
}
