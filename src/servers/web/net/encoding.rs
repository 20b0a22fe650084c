//! Decodes a response body in the order of the HTML Standard.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use url::Url;

use crate::servers::web::html;

/// A byte order mark wins, then the `charset` of `Content-Type`, then a `meta` element. Only an
/// undeclared encoding is detected. `media_type` is empty if the response has none.
pub fn decode(bytes: &[u8], media_type: &str, charset: Option<&str>, url: &Url) -> String {
    let may_be_html = media_type.contains("html") || media_type.is_empty();
    let encoding = charset
        .and_then(|label| Encoding::for_label(label.as_bytes()))
        .or_else(|| may_be_html.then(|| html::find_meta_encoding(bytes))?)
        .unwrap_or_else(|| detect_encoding(bytes, url));
    encoding.decode(bytes).0.into_owned()
}

fn detect_encoding(bytes: &[u8], url: &Url) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // Not marked as the last buffer, because the size limit may have split a character.
    detector.feed(bytes, false);
    let top_level = url.domain().and_then(|name| name.rsplit('.').next()).map(str::as_bytes);
    detector.guess(top_level, Utf8Detection::Allow)
}
