/// `CODE message`, which `lib/error.ts` takes apart: a rejected promise has no other way to carry a
/// code of our own.
pub fn to_js(error: chatsnap::Error) -> napi::Error {
    napi::Error::from_reason(format!("{} {error}", error.kind().code()))
}
