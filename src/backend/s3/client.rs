use std::sync::{Mutex, PoisonError};

use aws_config::{
    BehaviorVersion, Region, SdkConfig, environment::EnvironmentVariableRegionProvider,
    meta::region::RegionProviderChain, profile::ProfileFileRegionProvider,
};
use aws_sdk_s3::{
    Client,
    config::{
        Builder, Credentials, RequestChecksumCalculation, ResponseChecksumValidation,
        StalledStreamProtectionConfig, retry::RetryConfig,
    },
};
use aws_types::service_config::ServiceConfigKey;

use super::S3;
use crate::{ErrorKind, Result};

/// What overrides the AWS environment.
#[derive(Clone, Default)]
pub(crate) struct S3Options {
    pub client: Option<Client>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub credentials: Option<Credentials>,
    pub kms_key_id: Option<String>,
}

impl S3Options {
    pub(super) fn validate(&self) -> Result<()> {
        let is_token =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        for (name, value) in [("region", &self.region), ("KMS key id", &self.kms_key_id)] {
            if value.as_deref().is_some_and(|value| !is_token(value)) {
                let cause = format!("the {name} is empty or holds other than printable ASCII");
                return Err(ErrorKind::Config.because(cause));
            }
        }
        self.endpoint.as_deref().map_or(Ok(()), check_endpoint)
    }

    async fn connect(&self) -> Result<Client> {
        let mut config = match &self.client {
            Some(client) => client.config().to_builder(),
            None => self.environment().await?,
        };
        if let Some(endpoint) = &self.endpoint {
            config = config.endpoint_url(endpoint).force_path_style(true);
        }
        if let Some(region) = &self.region {
            config = config.region(Region::new(region.clone()));
        }
        if let Some(credentials) = &self.credentials {
            config = config.credentials_provider(credentials.clone());
        }
        // Retries and time limits are ours: the SDK's cover neither a GET's body nor 409 and 429.
        // So are checksums: an upload brings its own, and each frame of a download has one.
        let config = config
            .retry_config(RetryConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        Ok(Client::from_conf(config.build()))
    }

    async fn environment(&self) -> Result<Builder> {
        const FALLBACK_REGION: Region = Region::from_static("us-east-1");
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        let is_set = |name| std::env::var_os(name).is_some();
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        } else if self.endpoint.is_some()
            || is_set("AWS_ENDPOINT_URL")
            || is_set("AWS_ENDPOINT_URL_S3")
        {
            // The usual chain, less the instance metadata service: a server of your own seldom
            // cares for the region, and off EC2 the question takes a second.
            let chain = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new());
            loader = loader
                .region(chain.or_else(ProfileFileRegionProvider::new()).or_else(FALLBACK_REGION));
        }
        let shared = loader.load().await;
        let config = Builder::from(&shared);
        match self.endpoint.clone().or_else(|| configured_endpoint(&shared)) {
            Some(endpoint) => {
                check_endpoint(&endpoint)?;
                let region = shared.region().cloned().unwrap_or(FALLBACK_REGION);
                Ok(config.force_path_style(true).region(region))
            }
            None if shared.region().is_some() => Ok(config),
            None => {
                Err(ErrorKind::Config
                    .because("no AWS region is set; set AWS_REGION to the bucket's"))
            }
        }
    }
}

fn configured_endpoint(shared: &SdkConfig) -> Option<String> {
    let key = ServiceConfigKey::builder()
        .service_id("S3")
        .env("AWS_ENDPOINT_URL")
        .profile("endpoint_url");
    let for_s3 =
        shared.service_config().zip(key.build().ok()).and_then(|(all, key)| all.load_config(key));
    for_s3.or_else(|| shared.endpoint_url().map(str::to_owned))
}

fn check_endpoint(endpoint: &str) -> Result<()> {
    let host = endpoint.strip_prefix("https://").or_else(|| endpoint.strip_prefix("http://"));
    if host.is_some_and(|host| !host.is_empty() && !host.contains(['@', ' ', '?'])) {
        return Ok(());
    }
    Err(ErrorKind::Config.because("the S3 endpoint is not of the form http(s)://HOST[:PORT]"))
}

impl S3 {
    pub(super) async fn client(&self) -> Result<Client> {
        let connect = || async { Box::pin(self.options.connect()).await.map(Mutex::new) };
        Ok(self
            .client
            .get_or_try_init(connect)
            .await?
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone())
    }

    /// A process that was suspended loses all its idle sockets at once, and each would cost a
    /// stalled attempt. A new client starts with an empty pool.
    pub(super) fn drop_connections(&self) {
        if let Some(client) = self.client.get() {
            let mut client = client.lock().unwrap_or_else(PoisonError::into_inner);
            *client = Client::from_conf(client.config().clone());
        }
    }
}
