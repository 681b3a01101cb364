//! Front ends that pass bytes on without reading them as HTTP.

use std::{
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    task::JoinSet,
    time::{Instant, sleep_until},
};

/// Listens on loopback until it is dropped.
pub struct Relay {
    pub address: String,
    /// How many connections it has accepted.
    pub accepted: Arc<AtomicUsize>,
    _task: JoinSet<()>,
}

impl Relay {
    /// `serve` gets each client's socket, and a new one to `server`.
    pub fn start<F>(
        server: &str,
        serve: impl Fn(TcpStream, TcpStream) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let server = server.split_once("://").unwrap().1.to_owned();
        let socket = TcpSocket::new_v4().unwrap();
        // Loopback's large segments and buffers would swallow an upload, as no real link does.
        socket.set_recv_buffer_size(16 << 10).unwrap();
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&socket).set_tcp_mss(1400).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(1024).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let accepted = Arc::new(AtomicUsize::new(0));
        let (count, mut task) = (accepted.clone(), JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                count.fetch_add(1, SeqCst);
                let server = TcpStream::connect(&server).await.unwrap();
                connections.spawn(serve(client, server));
            }
        });
        Self { address, accepted, _task: task }
    }

    /// All its connections share an uplink of `rate` bytes a second.
    pub fn uplink(server: &str, rate: usize) -> Self {
        let free_at = Arc::new(Mutex::new(Instant::now()));
        Self::start(server, move |mut client, mut server| {
            let free_at = free_at.clone();
            async move {
                let ((mut from, mut back), (mut replies, mut to)) =
                    (client.split(), server.split());
                let up = async {
                    let mut piece = [0; 8192];
                    while let len @ 1.. = from.read(&mut piece).await? {
                        let due = {
                            let mut free_at = free_at.lock().unwrap();
                            *free_at = (Instant::now() - Duration::from_millis(10)).max(*free_at)
                                + Duration::from_secs_f64(len as f64 / rate as f64);
                            *free_at
                        };
                        sleep_until(due).await;
                        to.write_all(&piece[..len]).await?;
                    }
                    Ok(())
                };
                tokio::select! {
                    closed = up => closed,
                    closed = tokio::io::copy(&mut replies, &mut back) => closed.map(drop),
                }
            }
        })
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }
}
