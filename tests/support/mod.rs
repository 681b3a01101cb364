//! What the integration tests and benchmarks share: real S3 servers, and a proxy that counts
//! requests and injects faults. Declare it at the crate root, as `mod support`.

// Each binary uses only a part of this module.
#![allow(dead_code, unused_imports, unused_macros)]

mod bucket;
mod bulk;
mod fault;
mod http;
pub mod proxy;
pub mod server;

pub use bucket::Bucket;
pub use bulk::{next_second, results};
pub use fault::{Action, Gate};
pub use http::Head;
pub use proxy::{Proxy, Request};
pub(crate) use server::on_servers;
pub use server::{ACCESS_KEY, KMS_KEY, REGION, SECRET_KEY, Server, client, config, env, isolate};
