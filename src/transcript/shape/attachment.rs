//! Files, images, audio and cited sources.

use std::borrow::Cow;

use super::{object::Object, part::Content};

pub(crate) struct Attachment<'a> {
    pub kind: &'static str,
    /// Those that it has of a title, a name, a media type and an address.
    pub labels: Vec<Cow<'a, str>>,
    /// The length of its encoded data, if the message holds that.
    pub inline_len: Option<usize>,
}

const LABELS: [&[&str]; 4] = [
    &["title"],
    &["filename", "name", "displayName", "display_name"],
    &["mediaType", "mimeType", "media_type", "mime_type", "contentType", "format"],
    &["file_id", "fileId"],
];
const ADDRESSES: &[&str] = &["url", "image_url", "file_url", "fileUri", "file_uri"];
/// These hold either base64 or an address.
const DATA: &[&str] = &["data", "file_data", "image", "file", "audio"];

impl<'a> Attachment<'a> {
    pub(super) fn read(kind: &'static str, object: &mut Object<'a>) -> Content<'a> {
        if object.enter(&["source", "image_url", "input_audio"]) || object.enter(DATA) {
            object.take_string(&["type", "sourceType"]);
        }
        let mut labels: Vec<_> =
            LABELS.iter().filter_map(|names| object.take_label(names)).collect();
        let inline = object
            .take_if(ADDRESSES, |url| url.starts_with(r#""data:"#))
            .or_else(|| object.take_if(DATA, |data| data.starts_with('"') && !is_address(data)));
        labels.extend(object.take_label(ADDRESSES).or_else(|| object.take_label(DATA)));
        let inline_len = inline.map(|data| data.len() - r#""""#.len());
        Content::Attachment(Self { kind, labels, inline_len })
    }
}

fn is_address(data: &str) -> bool {
    data[..data.floor_char_boundary(16)].contains("://")
}
