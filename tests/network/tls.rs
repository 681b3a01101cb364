//! A server whose certificate a private authority signed, and forward proxies.
//!
//! The fixtures are for 127.0.0.1 and last a century. Their key protects nothing.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use chatsnap::{ErrorKind, SnapshotStorage};
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::io::{AsyncWriteExt, BufReader, copy_bidirectional};
use tokio_rustls::TlsAcceptor;

use crate::{
    assert_fails, builder,
    relay::Relay,
    rig, said, say,
    support::{Bucket, Head, env},
};

const AUTHORITY: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/network/fixtures/authority.pem");

fn tls_front(bucket: &Bucket) -> Relay {
    let pem = include_bytes!("fixtures/server.pem");
    let (certificate, key) =
        (CertificateDer::from_pem_slice(pem), PrivateKeyDer::from_pem_slice(pem));
    let config = ServerConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![certificate.unwrap()], key.unwrap()).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    Relay::start(bucket.endpoint(), move |client, mut server| {
        let handshake = acceptor.accept(client);
        async move { copy_bidirectional(&mut handshake.await?, &mut server).await.map(drop) }
    })
}

fn storage(bucket: &Bucket, endpoint: &str, more: &[(&'static str, &str)]) -> SnapshotStorage {
    let mut variables = env(bucket.endpoint());
    variables.extend(more.iter().map(|&(name, value)| (name, value.to_owned())));
    builder(bucket, bucket.endpoint()).environment(variables).endpoint(endpoint).build().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_private_authority_is_trusted_once_a_variable_names_it() {
    let (bucket, _) = rig().await;
    let front = tls_front(&bucket);
    let endpoint = format!("https://{}", front.address);
    let untrusted = say(&storage(&bucket, &endpoint, &[]), "a", "one").await;
    assert_fails(untrusted, ErrorKind::Config, "set AWS_CA_BUNDLE");
    assert_eq!(front.accepted.load(SeqCst), 1, "it was tried again");

    let mistyped = storage(&bucket, &endpoint, &[("AWS_CA_BUNDLE", "/no/such.pem")]);
    assert_fails(say(&mistyped, "a", "one").await, ErrorKind::Config, "/no/such.pem");

    for name in ["AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"] {
        let trusting = storage(&bucket, &endpoint, &[(name, AUTHORITY)]);
        say(&trusting, name, "one").await.unwrap();
        assert_eq!(said(&trusting, name).await, ["one"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn https_goes_through_the_tunnel_of_a_proxy() {
    let (bucket, _) = rig().await;
    let front = tls_front(&bucket);
    let tunnel = Relay::start(&front.endpoint(), async |client, mut server| {
        let mut client = BufReader::new(client);
        let head = Head::read(&mut client).await?;
        assert_eq!((head.word(0), head.word(1)), ("CONNECT", "127.0.0.1:1"));
        assert_eq!(head.get("proxy-authorization"), Some("Basic bWU6cHc="));
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        copy_bidirectional(&mut client, &mut server).await.map(drop)
    });
    let proxy = format!("http://me:pw@{}", tunnel.address);
    let variables = [("HTTPS_PROXY", &*proxy), ("AWS_CA_BUNDLE", AUTHORITY)];
    say(&storage(&bucket, "https://127.0.0.1:1", &variables), "a", "one").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn http_goes_to_a_proxy_unless_the_host_is_exempt() {
    let (bucket, proxy) = rig().await;
    let address = proxy.endpoint().replace("://", "://me:pw@");
    let exempt = [("http_proxy", &*address), ("NO_PROXY", "127.0.0.1")];
    say(&storage(&bucket, bucket.endpoint(), &exempt), "a", "one").await.unwrap();
    assert_eq!(proxy.requests().len(), 0);

    assert_eq!(said(&storage(&bucket, bucket.endpoint(), &exempt[..1]), "a").await, ["one"]);
    let request = &proxy.requests()[0];
    assert!(request.target.starts_with(bucket.endpoint()), "{}", request.target);
    assert_eq!(request.header("proxy-authorization"), Some("Basic bWU6cHc="));
}
