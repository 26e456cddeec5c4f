//! Keeps the host's credential out of an answer, for a server that repeats it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderValue};
use http::{Request, Response};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::rejection::Rejection;

const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The spellings in which a server might repeat a credential. With no credential, it changes nothing.
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(authorization: Option<&HeaderValue>) -> Self {
        let value = String::from_utf8_lossy(authorization.map_or(&[], HeaderValue::as_bytes));
        let token = value.rsplit(' ').next().unwrap_or_default();
        let mut plain = vec![value.to_string(), token.to_owned()];
        if let Ok(Ok(login)) = BASE64_STANDARD.decode(token).map(String::from_utf8)
            && let Some((user, password)) = login.split_once(':')
        {
            plain.extend([login.clone(), if password.is_empty() { user } else { password }.to_owned()]);
        }
        // Masking a short or ordinary word would damage packages that happen to hold it.
        plain.retain(|text| text.len() >= if text.bytes().all(|b| b.is_ascii_alphabetic()) { 12 } else { 8 });
        let spelled = |text: String| {
            [utf8_percent_encode(&text, ESCAPED_IN_URLS).to_string(), text.replace('/', "\\/"), text]
        };
        let mut spellings: Vec<_> = plain.into_iter().flat_map(spelled).collect();
        spellings.sort_by(|one, other| (other.len(), other).cmp(&(one.len(), one)));
        spellings.dedup();
        Self(spellings)
    }

    /// A credential cannot be found in a body that is compressed, or fetched a few bytes at a time.
    pub fn ask_for_plain_answer(&self, request: &mut Request<()>) {
        if !self.0.is_empty() {
            let headers = request.headers_mut();
            headers.remove(header::RANGE);
            headers.remove(header::IF_RANGE);
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
    }

    pub fn hide_in(self, mut answer: Response<Incoming>, path: &str) -> Result<Response<Masked>, Rejection> {
        if !self.0.is_empty() {
            // Some servers label an archive by its own compression.
            let is_archive =
                answer.status().is_success() && [".gz", ".tgz"].iter().any(|end| path.ends_with(end));
            let mut encodings = answer.headers().get_all(header::CONTENT_ENCODING).iter();
            if encodings.any(|encoding| encoding != "identity") && !is_archive {
                let problem = "it compressed its answer unasked, which could hide your credential there";
                return Err(Rejection::Failed(problem.to_owned()));
            }
            answer.headers_mut().remove(header::ACCEPT_RANGES);
            self.drop_echoes(answer.headers_mut());
        }
        Ok(answer.map(|body| Masked { body, secrets: self, held: Vec::new() }))
    }

    fn drop_echoes(&self, headers: &mut HeaderMap) {
        let echoes = |value: &HeaderValue| {
            self.0.iter().any(|secret| memmem::find(value.as_bytes(), secret.as_bytes()).is_some())
        };
        let echoing: Vec<_> =
            headers.iter().filter(|(_, value)| echoes(value)).map(|(name, _)| name.clone()).collect();
        for name in echoing {
            headers.remove(name);
        }
    }

    /// Masks `chunk`, after what was `held` back, and holds back an end that may be the start of a secret.
    fn mask(&self, held: &mut Vec<u8>, chunk: Bytes) -> Bytes {
        let Some(longest) = self.0.first() else { return chunk };
        let mut bytes = std::mem::take(held);
        bytes.extend_from_slice(&chunk);
        for secret in &self.0 {
            for at in memmem::find_iter(&bytes, secret).collect::<Vec<_>>() {
                bytes[at..at + secret.len()].fill(b'*');
            }
        }
        let starts_one =
            |at: &usize| self.0.iter().any(|secret| secret.as_bytes().starts_with(&bytes[*at..]));
        if let Some(at) = (bytes.len().saturating_sub(longest.len())..bytes.len()).find(starts_one) {
            *held = bytes.split_off(at);
        }
        bytes.into()
    }
}

/// A body of the same length, with asterisks in place of each secret, and no trailers.
pub struct Masked {
    body: Incoming,
    secrets: Secrets,
    held: Vec<u8>,
}

impl Body for Masked {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { body, secrets, held } = self.get_mut();
        let bytes = match ready!(Pin::new(body).poll_frame(cx)).transpose()? {
            Some(frame) => secrets.mask(held, frame.into_data().unwrap_or_default()),
            None if held.is_empty() => return Poll::Ready(None),
            None => std::mem::take(held).into(),
        };
        Poll::Ready(Some(Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let left = self.body.size_hint().exact();
        left.map(|left| SizeHint::with_exact(left + self.held.len() as u64)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(authorization: &str, body: &str, chunk_bytes: usize) -> String {
        let (secrets, mut held) = (Secrets::of(Some(&authorization.parse().unwrap())), Vec::new());
        let chunks = body.as_bytes().chunks(chunk_bytes).map(Bytes::copy_from_slice);
        let passed: Vec<u8> = chunks.flat_map(|chunk| secrets.mask(&mut held, chunk)).collect();
        String::from_utf8([passed, held].concat()).unwrap()
    }

    #[test]
    fn each_spelling_is_masked_wherever_the_chunks_end() {
        let token = BASE64_STANDARD.encode("me:s3cret/word");
        let body = format!("<{token}|s3cret/word|s3cret%2Fword|s3cret\\/word> s3cret");
        let expected = format!("<{}|***********|*************|************> s3cret", "*".repeat(token.len()));
        for chunk_bytes in 1..=body.len() {
            assert_eq!(masked(&format!("Basic {token}"), &body, chunk_bytes), expected);
        }
    }

    #[test]
    fn a_password_that_is_an_ordinary_word_is_masked_beside_its_user_alone() {
        let basic = format!("Basic {}", BASE64_STANDARD.encode("me:password"));
        assert_eq!(masked(&basic, "<password> //me:password@", 64), "<password> //***********@");
    }
}
