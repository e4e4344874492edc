//! What a request's query holds beside its route's own parameters.

use std::collections::HashMap;
use std::sync::LazyLock;

use axum::http::{HeaderValue, Method, Request, Uri};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use utoipa::openapi::OpenApi;

use crate::model::Refusal;
use crate::{json, text};

/// Programs may already send unknown parameters to any other route, so there they are only warned of.
const STRICT_ROUTES: [&str; 4] = ["/v1/calls", "/v1/connections", "/v1/once", "/v1/users"];
const MOST_NAMED: usize = 5;

/// The parameters that each route takes, by method and route.
pub struct Parameters(HashMap<String, Vec<String>>);

impl Parameters {
    pub fn of(api: &OpenApi) -> Self {
        let paths = json::into_object(json::to_value(&api.paths));
        let mut known: HashMap<_, _> = ["POST /mcp", "POST /mcp/{toolset}"]
            .map(|route| (route.to_owned(), vec!["thread".to_owned()]))
            .into();
        for (path, operations) in paths.into_iter().filter(|(path, _)| path.starts_with("/v1/")) {
            for (method, operation) in json::into_object(operations) {
                let in_query = json::items(&operation["parameters"])
                    .iter()
                    .filter(|parameter| parameter["in"] == "query");
                let names = in_query.map(|parameter| json::as_text(&parameter["name"]).into_owned());
                known.insert(format!("{} {path}", method.to_uppercase()), names.collect());
            }
        }
        Self(known)
    }
}

/// Parameters that their route does not take, in words.
#[derive(Clone)]
pub struct Strangers {
    complaint: String,
    is_strict: bool,
}

impl Strangers {
    pub fn of(known: &LazyLock<Parameters>, method: &Method, route: &str, uri: &Uri) -> Option<Self> {
        let names = url::form_urlencoded::parse(uri.query()?.as_bytes()).map(|(name, _)| name);
        let known = known.0.get(&format!("{method} {route}"))?;
        let complain = |name: std::borrow::Cow<str>| {
            let meant = text::nearest(&name, known.iter().map(String::as_str))
                .map(|meant| format!(" Did you mean `{meant}`?"));
            format!("Unknown query parameter `{}`.{}", text::excerpt(&name, 60), meant.unwrap_or_default())
        };
        let complaints: Vec<_> = names
            .filter(|name| !known.iter().any(|known| known == name))
            .take(MOST_NAMED)
            .map(complain)
            .collect();
        let is_strict = STRICT_ROUTES.iter().any(|strict| route.starts_with(strict));
        (!complaints.is_empty()).then(|| Self { complaint: complaints.join(" "), is_strict })
    }

    pub fn refuse_if_strict(self) -> Result<(), Refusal> {
        if self.is_strict { Err(Refusal::invalid(self.complaint)) } else { Ok(()) }
    }

    pub fn warning(&self) -> Option<HeaderValue> {
        utf8_percent_encode(&self.complaint, CONTROLS).to_string().parse().ok()
    }
}

/// A browser cannot send `.` or `..` as a segment, however it is escaped. So `/v1/threads/-?id=..` stands for that thread.
pub fn restore_dotted_id<B>(mut request: Request<B>) -> Request<B> {
    let restored = || {
        let rest = request
            .uri()
            .path()
            .strip_prefix("/v1/threads/-")
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        let (ids, others): (Vec<_>, Vec<_>) =
            request.uri().query()?.split('&').partition(|pair| ["id=.", "id=.."].contains(pair));
        let id = ids.first()?.trim_start_matches("id=").replace('.', "%2E");
        format!("/v1/threads/{id}{rest}?{}", others.join("&")).parse().ok()
    };
    if let Some(uri) = restored() {
        *request.uri_mut() = uri;
    }
    request
}
