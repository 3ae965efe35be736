//! Turns the chain of errors from a failed HTTP request into one message for the user.

use rustls::CertificateError;
use std::error::Error;
use std::io;

/// The text of the innermost error, since the outer ones say only that a request failed. Advice is
/// added if the server's certificate comes from an unknown authority.
pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    let cause = chain.last().unwrap_or(error);
    if is_unknown_issuer(cause) {
        format!(
            "{cause} (add its authority to the system's certificates, or name that in SSL_CERT_FILE)"
        )
    } else {
        cause.to_string()
    }
}

/// Whether `error` is rustls's `UnknownIssuer`, perhaps wrapped in I/O errors. Those are unwrapped
/// here because `io::Error::source` skips the wrapped error.
fn is_unknown_issuer(error: &(dyn Error + 'static)) -> bool {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => is_unknown_issuer(wrapped),
        None => matches!(
            error.downcast_ref(),
            Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer))
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unknown_certificate_authority_gets_advice() {
        let message = |fault| {
            let tls = rustls::Error::InvalidCertificate(fault);
            root_cause(&io::Error::other(io::Error::new(io::ErrorKind::InvalidData, tls)))
        };
        assert!(message(CertificateError::UnknownIssuer).contains("SSL_CERT_FILE"));
        assert!(!message(CertificateError::Expired).contains("SSL_CERT_FILE"));
        assert_eq!(root_cause(&io::Error::other("UnknownIssuer")), "UnknownIssuer");
    }
}
