//! Sends one HTTP request. It tries each route (direct or proxy) in turn, and retries with backoff
//! while the server answers that it is busy.

use super::{
    root_cause::{PROXY_LOGIN_ADVICE, root_cause},
    route::HttpRoute,
};
use crate::{Credentials, FetchPolicy, loggable_url::LoggableUrl};
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder, Response};
use reqwest::{StatusCode, header::RETRY_AFTER};
use std::error::Error;
use std::time::{Duration, SystemTime};
use url::Url;

/// The total wait for a busy server is at most this multiple of the request's time-out.
const BUSY_WAIT_FACTOR: u32 = 4;
/// The longest total wait for a busy server, whatever the request's time-out.
const MAX_BUSY_WAIT: Duration = Duration::from_secs(60);
/// The shortest pause before the first retry at a busy server. Each later retry adds as much again.
const BACKOFF_STEP: Duration = Duration::from_secs(1);

/// The fetch policy and the logins that apply to HTTP requests.
#[derive(Clone, Default)]
pub struct HttpAccess {
    /// Restricts the requests. It is set when someone other than the local user chose the URLs.
    pub fetch_policy: Option<FetchPolicy>,
    /// The logins for servers that need one.
    pub credentials: Credentials,
}

/// An HTTP response, and the route by which it came.
pub(crate) struct RoutedResponse {
    pub(crate) response: Response,
    route: HttpRoute,
}

impl RoutedResponse {
    /// Describes an unexpected status for the user, with advice and the proxy that was used.
    pub(crate) fn status_message(&self) -> String {
        let status = self.response.status();
        let advice = match self.retry_after() {
            Some(pause) => format!(" (it is busy; try again in {} s)", pause.as_secs().max(1)),
            None if status == StatusCode::UNAUTHORIZED => {
                " (it wants a user name and password, as in https://USER:PASSWORD@HOST/)".into()
            }
            None if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                format!(" ({PROXY_LOGIN_ADVICE})")
            }
            None => String::new(),
        };
        self.route.mention_proxy(format!("the server answered {status}{advice}"))
    }

    /// How long to wait before a retry, if the status says that the server is busy.
    fn retry_after(&self) -> Option<Duration> {
        let header = self.response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let pause = header.and_then(|text| parse_retry_after(text.trim(), SystemTime::now()));
        match self.response.status() {
            StatusCode::TOO_MANY_REQUESTS => Some(pause.unwrap_or_default()),
            StatusCode::SERVICE_UNAVAILABLE => pause,
            _ => None,
        }
    }
}

/// Parses a `Retry-After` header, which is a number of seconds or an HTTP date.
fn parse_retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => {
            Some(httpdate::parse_http_date(text).ok()?.duration_since(now).unwrap_or_default())
        }
    }
}

/// Sends the request that `build` makes from a client and the URL with its login. The request fails
/// if the server is silent for `timeout`. Redirects are not followed.
pub(crate) fn send(
    url: &Url,
    timeout: Duration,
    access: &HttpAccess,
    build: impl Fn(&Client, Url) -> Result<RequestBuilder, String>,
) -> Result<RoutedResponse, String> {
    let mut time_left = MAX_BUSY_WAIT.min(timeout * BUSY_WAIT_FACTOR);
    let mut least = BACKOFF_STEP;
    loop {
        let answer = send_once(url, timeout, access, &build)?;
        match answer.retry_after().map(|asked| asked.max(least)) {
            Some(pause) if pause <= time_left => {
                tracing::debug!(url = %LoggableUrl(url), ?pause, "the server is busy, so the request will be retried");
                drop(answer);
                std::thread::sleep(pause);
                time_left -= pause;
                least += BACKOFF_STEP;
            }
            _ => return Ok(answer),
        }
    }
}

/// Tries each route to `url` until one gives a response from the server itself. If none does, it
/// returns a proxy's refusal, or else the failures of all routes.
fn send_once(
    url: &Url,
    timeout: Duration,
    access: &HttpAccess,
    build: &impl Fn(&Client, Url) -> Result<RequestBuilder, String>,
) -> Result<RoutedResponse, String> {
    let logged = LoggableUrl(url);
    let addresses =
        match access.fetch_policy.as_ref().map(|policy| policy.addresses(url)).transpose() {
            Ok(addresses) => addresses,
            Err(reason) => {
                tracing::debug!(url = %logged, %reason, "the fetch policy forbids a request");
                return Err(reason);
            }
        };
    let mut refusal = None;
    let mut failures = Vec::new();
    for route in HttpRoute::candidates_for(url) {
        let mut client = ClientBuilder::from(route.client(url)).timeout(timeout);
        if let Some(addresses) = &addresses {
            client = client.resolve_to_addrs(url.host_str().unwrap_or_default(), addresses);
        }
        let client = client.build().map_err(|why| root_cause(&why))?;
        let request = || build(&client, access.credentials.add_to(url));
        let mut outcome = request()?.send();
        if outcome.as_ref().is_err_and(was_closed_unanswered) {
            outcome = request()?.send();
        }
        match outcome {
            Ok(response) => {
                let status = response.status();
                tracing::debug!(url = %logged, %route, %status, "an HTTP request was answered");
                if !route.may_have_refused(status) {
                    return Ok(RoutedResponse { response, route });
                }
                refusal = Some(RoutedResponse { response, route });
            }
            Err(error) => {
                // When a connection fails during an upload, reqwest may report only a body error.
                let cause = if error.is_body() {
                    "no server took it".into()
                } else {
                    root_cause(&error.without_url())
                };
                tracing::debug!(url = %logged, %route, ?cause, "an HTTP request failed");
                failures.push(route.mention_proxy(cause));
            }
        }
    }
    refusal.ok_or_else(|| failures.join(", and then "))
}

/// A server that is full closes a connection that was slow to send its request.
fn was_closed_unanswered(error: &reqwest::Error) -> bool {
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    causes.filter_map(|cause| cause.downcast_ref()).any(hyper::Error::is_incomplete_message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
        let texts = ["7", "Thu, 01 Jan 1970 00:01:30 GMT", "Thu, 01 Jan 1970 00:00:30 GMT", "-1"];
        let seconds = texts.map(|text| parse_retry_after(text, now).map(|pause| pause.as_secs()));
        assert_eq!(seconds, [Some(7), Some(30), Some(0), None]);
    }
}
