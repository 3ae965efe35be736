//! Turns the chain of errors from a failed HTTP request into one message for the user.

use rustls::CertificateError;
use std::error::Error;
use std::io;

pub(super) const PROXY_LOGIN_ADVICE: &str =
    "give the proxy's user name and password, as in HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT";

/// The text of the innermost error, since the outer ones say only that a request failed. Advice is
/// added for a bad certificate, and for a proxy that wants a login.
pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    let cause = chain.last().unwrap_or(error);
    let advice = match certificate_error(cause) {
        Some(CertificateError::UnknownIssuer) => {
            "add its authority to the system's certificates, or name that in SSL_CERT_FILE"
        }
        Some(CertificateError::Expired | CertificateError::ExpiredContext { .. }) => {
            "check this computer's clock, or have the server's administrator renew it"
        }
        Some(_) => "check the server's name, or tell its administrator",
        // hyper-util keeps this error's type private.
        None if cause.to_string().contains("proxy authorization required") => PROXY_LOGIN_ADVICE,
        None => return cause.to_string(),
    };
    format!("{cause} ({advice})")
}

/// rustls's complaint about a certificate, perhaps wrapped in I/O errors. Those are unwrapped here
/// because `io::Error::source` skips the wrapped error.
fn certificate_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a CertificateError> {
    match (error.downcast_ref::<io::Error>().and_then(io::Error::get_ref), error.downcast_ref()) {
        (Some(wrapped), _) => certificate_error(wrapped),
        (None, Some(rustls::Error::InvalidCertificate(fault))) => Some(fault),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fault_of_a_certificate_gets_its_own_advice() {
        let message = |fault| {
            let tls = rustls::Error::InvalidCertificate(fault);
            root_cause(&io::Error::other(io::Error::new(io::ErrorKind::InvalidData, tls)))
        };
        assert!(message(CertificateError::UnknownIssuer).contains("SSL_CERT_FILE"));
        assert!(message(CertificateError::Expired).ends_with("renew it)"));
        assert_eq!(root_cause(&io::Error::other("UnknownIssuer")), "UnknownIssuer");
    }
}
