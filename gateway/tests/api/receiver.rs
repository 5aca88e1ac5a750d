//! A server that takes every alert.

use tokio::net::TcpListener;

pub struct Receiver {
    pub url: String,
}

impl Receiver {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(async |_: String| ())).into_future());
        Self { url }
    }
}
