//! A front for the real API server that misbehaves on demand, as load balancers and caches do.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::broadcast;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::site::Site;

pub struct Front {
    pub faults: Arc<Mutex<Faults>>,
    /// Ends every watch, after these bytes.
    endings: broadcast::Sender<Bytes>,
    _listener: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct Faults {
    /// How many of the next requests for objects get a 503.
    pub unavailable: u32,
    /// Watches stay open and lose their events.
    pub mute_watches: bool,
    /// Hides aggregated discovery, as on Kubernetes before 1.30.
    pub old_discovery: bool,
}

impl Front {
    /// Puts the site's server behind a new front.
    pub async fn before(site: &mut Site) -> Self {
        let certified = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let key = PrivateKeyDer::try_from(certified.signing_key.serialize_der()).unwrap();
        let tls = rustls::ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = tokio_rustls::TlsAcceptor::from(Arc::new(
            tls.with_single_cert(vec![certified.cert.into()], key).unwrap(),
        ));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut kubeconfig = site.kube.kubeconfig_json();
        let server = format!("https://{}", listener.local_addr().unwrap());
        kubeconfig["clusters"][0]["cluster"] =
            json!({"server": server, "insecure-skip-tls-verify": true});

        let (faults, endings) = (Arc::<Mutex<Faults>>::default(), broadcast::Sender::new(1));
        let shared = (site.kube.client.clone(), faults.clone(), endings.clone());
        let accept = async move {
            let mut connections = JoinSet::new();
            while let Ok((tcp, _)) = listener.accept().await {
                let (tls, (client, faults, endings)) = (tls.clone(), shared.clone());
                connections.spawn(async move {
                    let forward = hyper::service::service_fn(|request| {
                        forward(request, &client, faults.clone(), &endings)
                    });
                    let stream = TokioIo::new(tls.accept(tcp).await.ok()?);
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(stream, forward)
                        .await
                        .ok()
                });
            }
        };
        let front =
            Self { faults, endings, _listener: AbortOnDropHandle::new(tokio::spawn(accept)) };
        site.serve_with(&kubeconfig, &[]).await;
        front
    }

    pub fn watches(&self) -> usize {
        self.endings.receiver_count()
    }

    pub fn end_watches(&self, last_event: Option<Value>) {
        self.endings
            .send(last_event.map(|event| format!("{event}\n")).unwrap_or_default().into())
            .unwrap();
    }
}

async fn forward(
    request: Request<Incoming>,
    client: &kube::Client,
    faults: Arc<Mutex<Faults>>,
    endings: &broadcast::Sender<Bytes>,
) -> kube::Result<Response<UnsyncBoxBody<Bytes, kube::Error>>> {
    let (uri, mut upstream) = (request.uri().to_string(), Request::get(request.uri()));
    {
        let mut faults = faults.lock();
        if uri.contains('?') && faults.unavailable > 0 {
            faults.unavailable -= 1;
            let body = Full::from("no healthy upstream").map_err(|never| match never {});
            return Ok(Response::builder().status(503).body(body.boxed_unsync()).unwrap());
        }
        if let Some(accept) = request.headers().get("accept").filter(|_| !faults.old_discovery) {
            upstream = upstream.header("accept", accept);
        }
    }
    let response = client.send(upstream.body(Vec::new().into()).unwrap()).await?;
    if !uri.contains("watch=true") {
        return Ok(response.map(BodyExt::boxed_unsync));
    }
    let mut ending = endings.subscribe();
    Ok(response.map(|body| {
        let ended =
            futures::FutureExt::shared(async move { ending.recv().await.unwrap_or_default() });
        let events = body
            .into_data_stream()
            .filter(move |_| std::future::ready(!faults.lock().mute_watches));
        let events = events.take_until(ended.clone()).chain(stream::once(ended).map(Ok));
        StreamBody::new(events.map(|data| data.map(Frame::data))).boxed_unsync()
    }))
}
