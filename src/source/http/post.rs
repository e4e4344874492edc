//! A POST to a source's own address, whose response its caller reads as it comes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Response, StatusCode};

use super::{
    Failed, HttpSource, MAX_REDIRECTS, available_headers, header_map, read_capped, redirect_target,
    render_headers, retry_after,
};
use crate::capacity::Place;
use crate::model::{CallError, ErrorCode};
use crate::oauth::with_bearer;
use crate::template::Scope;
use crate::units::Size;

const DESCRIPTION_PATIENCE: Duration = Duration::from_secs(15);

pub struct Post<'a> {
    pub headers: &'a [(String, String)],
    /// A line of JSON.
    pub body: Bytes,
    pub writes: bool,
}

impl HttpSource {
    pub fn headers_for(&self, scope: &Scope) -> Result<Vec<(String, String)>, CallError> {
        render_headers(&self.headers, scope).map_err(CallError::not_applied)
    }

    pub async fn take_place(&self) -> (Place, Place) {
        self.places.take().await
    }

    /// Gives only a response whose status is a success.
    pub async fn post(&self, post: Post<'_>) -> Result<Response, CallError> {
        let writes = post.writes;
        let response = self.post_for_any_status(post).await?;
        let (status, retry_after) = (response.status(), retry_after(response.headers()));
        if status.is_success() {
            return Ok(response);
        }
        // The body is left out, since it may be a framework's page of traceback.
        let is_not_applied = self.not_applied.is_proved_by(status);
        Err(Failed { status, body: "", retry_after, is_not_applied }.into_error(writes))
    }

    pub async fn post_for_any_status(&self, post: Post<'_>) -> Result<Response, CallError> {
        let token = self.own_token(None).await?;
        let response = self.post_with(&post, token.as_deref()).await?;
        if token.is_some() && response.status() == StatusCode::UNAUTHORIZED {
            return self.post_with(&post, self.own_token(token.as_deref()).await?.as_deref()).await;
        }
        Ok(response)
    }

    async fn post_with(
        &self,
        Post { headers, body, writes }: &Post<'_>,
        token: Option<&str>,
    ) -> Result<Response, CallError> {
        let (sent_headers, mut url) =
            (header_map(&with_bearer(headers, token)).map_err(CallError::not_applied)?, self.base.clone());
        for _ in 0..=MAX_REDIRECTS {
            // Under JSON's own type, a framework would parse it first, with its own limits on size and digits.
            let request = self.client.post(url.clone()).header(CONTENT_TYPE, "application/x-ndjson");
            let sent = request.headers(sent_headers.clone()).body(body.clone()).send().await;
            let response = sent.map_err(|error| self.broken(error, *writes, false))?;
            let status = response.status();
            // Frameworks send a request for `/tools` on to `/tools/`.
            let is_moved = matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
            match redirect_target(&response).filter(|next| is_moved && next.origin() == url.origin()) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(ErrorCode::ToolError.error("The service redirected too many times.").not_applied())
    }

    /// The service's answer to a question about itself, or `None` if it has not come yet.
    pub async fn description(
        self: &Arc<Self>,
        question: Vec<u8>,
        patience: Duration,
    ) -> Option<Result<Arc<str>, CallError>> {
        let (lookup, source) = (self.description.clone(), Arc::clone(self));
        let ask = async move {
            let headers = available_headers(&source.headers, &Scope::default());
            let response =
                source.post(Post { headers: &headers, body: question.into(), writes: false }).await?;
            source.text_of(response, Size::mebibytes(64)).await.map(Arc::from)
        };
        let too_slow = |_| Err(ErrorCode::Timeout.error("The service did not answer."));
        lookup
            .within(patience, async move {
                tokio::time::timeout(DESCRIPTION_PATIENCE, ask).await.unwrap_or_else(too_slow)
            })
            .await
    }

    async fn text_of(&self, response: Response, most: Size) -> Result<String, CallError> {
        let received = read_capped(response, most, |error| self.broken(error, false, true)).await?;
        Ok(String::from_utf8_lossy(&received.bytes).into_owned())
    }
}
