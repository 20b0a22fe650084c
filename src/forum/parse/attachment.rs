//! A post's attachments: their URLs, and the file names that their uploader chose.

use std::sync::LazyLock;

use regex::Regex;
use scraper::ElementRef;

use super::{html, sanitize_line};
use crate::config::FORUM_URL;

/// The text that the forum generates around a file name.
static GENERATED_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let size_prefix = r"^(附件|单击此查看原图)\([0-9.,]+ ?[A-Za-z]*\)";
    Regex::new(&format!(r"{size_prefix}|^单击此在新窗口浏览图片$|\(在新窗口打开\)$"))
        .expect("a valid pattern")
});

/// A lowercase image name that a camera or an application generated.
static GENERATED_IMAGE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let prefix = "img|image|dsc[fn]?|pxl|mmexport|screenshot|(微信|qq|屏幕)(图片|截图)";
    Regex::new(&format!(r"^(({prefix})?[-_ .()0-9]*|[-0-9a-f]{{24,}})\.(jpe?g|png|gif)$"))
        .expect("a valid pattern")
});

pub(crate) struct Attachment {
    pub url: String,
    pub file_name: Option<String>,
    /// Whether the file was uploaded with this post. If not, the author typed its URL.
    pub is_uploaded: bool,
    /// Whether the link follows the post's last `--` line.
    pub is_in_trailer: bool,
}

impl Attachment {
    /// Returns `None` unless `address`, the target of `element`, is an attachment's.
    pub(crate) fn parse(element: ElementRef, address: &str) -> Option<Attachment> {
        let url = attachment(address)?;
        let is_uploaded = address.starts_with('/');
        let file_name = is_uploaded.then(|| find_file_name(element)).flatten();
        Some(Attachment { url, file_name, is_uploaded, is_in_trailer: false })
    }
}

/// Whether `element` is the `附件(4MB)` that the forum puts before a file's link.
pub(crate) fn is_size_label(element: ElementRef) -> bool {
    let is_upload_link =
        |link: ElementRef| link.attr("href").is_some_and(|href| href.starts_with("/att/"));
    element.value().name() == "font"
        && element.next_siblings().find_map(ElementRef::wrap).is_some_and(is_upload_link)
        && GENERATED_LABEL.replace(&html::extract_text(element), "").is_empty()
}

/// A file's name is the text of its link, and an image's is its `title` or `alt`.
fn find_file_name(element: ElementRef) -> Option<String> {
    let images = element.descendent_elements().filter(|child| child.value().name() == "img");
    let image_labels = images.flat_map(|image| [image.attr("title"), image.attr("alt")]).flatten();
    let link_label = (element.value().name() == "a").then(|| html::extract_text(element));
    (image_labels.chain(link_label.as_deref()))
        .map(|label| GENERATED_LABEL.replace_all(&sanitize_line(label), "").trim().to_owned())
        .find(|name| !name.is_empty())
        .filter(|name| !GENERATED_IMAGE_NAME.is_match(&name.to_ascii_lowercase()))
}

/// `/att/BOARD/POST/OFFSET`, without a thumbnail's suffix.
fn attachment(address: &str) -> Option<String> {
    let path = address.trim_prefix(FORUM_URL).strip_prefix("/att/")?;
    let is_safe = |part: &&str| {
        !part.starts_with('.')
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.%".contains(&byte))
    };
    let is_size = |part: &&str| matches!(*part, "middle" | "small");
    let parts: Vec<_> = path.split('/').take_while(is_safe).filter(|it| !is_size(it)).collect();
    (parts.len() >= 3).then(|| format!("{FORUM_URL}/att/{}", parts.join("/")))
}
