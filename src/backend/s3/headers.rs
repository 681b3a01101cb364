//! The headers of a read that are left out of its signature, since a proxy may change them.

use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        interceptors::{Intercept, context::BeforeTransmitInterceptorContextMut},
        runtime_components::RuntimeComponents,
    },
};
use aws_smithy_types::config_bag::{ConfigBag, Storable, StoreReplace};

/// Forbids caches to answer. Where `Range` or `If-None-Match` is dropped, the whole object comes.
#[derive(Debug)]
pub(super) struct ReadHeaders;

#[derive(Debug)]
struct Unsigned(Vec<(&'static str, String)>);

impl Storable for Unsigned {
    type Storer = StoreReplace<Self>;
}

impl Intercept for ReadHeaders {
    fn name(&self) -> &'static str {
        "chatsnap read headers"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request_mut();
        if matches!(request.method(), "GET" | "HEAD") {
            let mut unsigned = vec![("cache-control", "no-cache, no-store".to_owned())];
            for name in ["range", "if-none-match"] {
                unsigned.extend(request.headers_mut().remove(name).map(|value| (name, value)));
            }
            config.interceptor_state().store_put(Unsigned(unsigned));
        }
        Ok(())
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        for (name, value) in config.load::<Unsigned>().into_iter().flat_map(|all| &all.0) {
            context.request_mut().headers_mut().try_insert(*name, value.clone())?;
        }
        Ok(())
    }
}
