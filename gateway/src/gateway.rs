use std::{net::Ipv4Addr, pin::pin, sync::Arc, time::Duration};

use futures::future::{BoxFuture, FutureExt, OptionFuture};
use ipnet::IpNet;
use porpoise_engine::{Bucket, DEFAULT_AUDIT_LIFE, Engine, Keyring, Retention, SessionEnd};
use porpoise_schema::Role;
use porpoise_store::Store;
use tokio::{runtime::Handle, task::JoinSet};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::auth::{ANY_GROUP, FixedToken, new_secret};
use crate::oidc::{Oidc, Provider};
use crate::telemetry::{ExportThread, Otlp, Telemetry};
use crate::{
    clock::Clock, config::Config, error::Error, grpc, http, listen::Listener, loops, memory::Budget,
    node::Node,
};

/// How long requests under way get to finish at a stop.
const STOP_GRACE: Duration = Duration::from_secs(10);
/// The owner of an in-process worker's session. No stored token can have this name.
const HOSTED: &str = "/hosted";

/// A [`Node`] on the network, with its telemetry and its background loops.
pub struct Gateway {
    engine: Engine,
    listeners: Vec<Listener>,
    hooks: Option<Listener>,
    tokens: Vec<FixedToken>,
    clock: Clock,
    retention: Retention,
    audit_life: Duration,
    proxies: Arc<[IpNet]>,
    fires_schedules: bool,
    otlp: Otlp,
    public_url: String,
    provider: Option<Arc<Provider>>,
}

/// Where a worker in this process finds its gateway.
pub struct LocalWorker {
    pub url: String,
    pub token: String,
}

impl Gateway {
    /// Reads the `OTEL_*` variables, opens the port and checks the store's format. Nothing is answered until [`Self::serve`].
    pub async fn bind(store: Store, config: Config) -> Result<Self, Error> {
        config.check()?;
        let otlp = Otlp::from_env().map_err(Error::Telemetry)?;
        let listener = Listener::bind(config.listen, config.tls.as_ref()).await?;
        let public_url = config.public_url.unwrap_or_else(|| listener.url().into());
        let engine = Engine::open(store, &public_url).await?;
        let hooks = config.hooks_listen.map(|it| Listener::bind(it, config.tls.as_ref()));
        Ok(Self {
            engine,
            listeners: vec![listener],
            hooks: OptionFuture::from(hooks).await.transpose()?,
            tokens: config.tokens,
            clock: Clock::system(),
            retention: Retention::default(),
            audit_life: DEFAULT_AUDIT_LIFE,
            proxies: Arc::default(),
            fires_schedules: true,
            otlp,
            public_url,
            provider: None,
        })
    }

    /// Without this, it deletes no run and no version.
    pub fn retaining(self, retention: Retention) -> Self {
        Self { retention, ..self }
    }

    /// How long the audit log's entries stay, in place of [`DEFAULT_AUDIT_LIFE`].
    pub fn retaining_audit(self, audit_life: Duration) -> Self {
        Self { audit_life, ..self }
    }

    /// It believes the `X-Forwarded-For` of peers in these networks.
    pub fn trusting_proxies(self, proxies: Vec<IpNet>) -> Self {
        Self { proxies: proxies.into(), ..self }
    }

    /// It then starts only the runs that it is asked for.
    pub fn without_schedules(self) -> Self {
        Self { fires_schedules: false, ..self }
    }

    /// For one that only the starter of its runs can reach. They may mock even a restricted approval, or leave it out.
    pub fn private(self) -> Self {
        Self { engine: self.engine.private(), ..self }
    }

    /// Without this, it can neither store nor read a secret.
    pub fn with_keyring(self, keyring: Keyring) -> Self {
        Self { engine: self.engine.with_keyring(keyring), ..self }
    }

    /// Where large files go. Every gateway of a store needs the same one.
    pub fn with_bucket(self, bucket: Option<Bucket>) -> Self {
        Self { engine: self.engine.with_bucket(bucket), ..self }
    }

    /// Lets people sign in. The provider need not be up.
    pub fn with_provider(self, settings: Option<Oidc>) -> Result<Self, Error> {
        let provider = settings.map(|settings| Provider::new(settings, &self.public_url)).transpose();
        Ok(Self { provider: provider.map_err(Error::Oidc)?.map(Arc::new), ..self })
    }

    /// The address to register with its provider, if it has one.
    pub fn redirect_uri(&self) -> Option<String> {
        self.provider.as_ref().map(|provider| provider.describe().redirect_uri)
    }

    /// How a client on this machine reaches it.
    pub fn url(&self) -> String {
        self.listeners[0].url().to_owned()
    }

    /// The same for its port for webhooks, if it has one.
    pub fn hooks_url(&self) -> Option<&str> {
        self.hooks.as_ref().map(Listener::url)
    }

    /// Some of the stored secrets whose key it lacks, if there are any.
    pub async fn locked_secrets(&self) -> Result<Vec<String>, Error> {
        Ok(self.engine.secrets.locked().await?)
    }

    /// Releases the tasks of earlier in-process workers now instead of after a lease. Only for a store
    /// that no other process can have open, which proves that they are dead.
    pub async fn release_hosted(&self) -> Result<(), Error> {
        let sessions = self.engine.sessions.all().await?;
        for (session, _) in sessions.into_iter().filter(|(_, worker)| worker.owner == HOSTED) {
            self.engine.sessions.end(session, SessionEnd::Dead, self.clock.now()).await?;
        }
        Ok(())
    }

    /// Makes a loopback port and a token for a worker in this process.
    pub async fn host_worker(&mut self) -> Result<LocalWorker, Error> {
        let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), None).await?;
        let local = LocalWorker { url: listener.url().to_owned(), token: new_secret() };
        let (secret, groups) = (local.token.clone(), vec![ANY_GROUP.into()]);
        self.tokens.push(FixedToken { secret, name: HOSTED.into(), role: Role::Worker, groups });
        self.listeners.push(listener);
        Ok(local)
    }

    /// Serves until `stop`, or until its store can never be written again. It then answers the requests under way and returns.
    pub async fn serve(self, stop: CancellationToken) -> Result<(), Error> {
        let (store, stop) = (self.engine.store().clone(), stop.child_token());
        let mut serving = pin!(self.serve_until(stop.clone()));
        tokio::select! {
            served = &mut serving => served,
            failure = store.failed() => {
                stop.cancel();
                let _ = serving.await;
                Err(porpoise_engine::Error::from(failure).into())
            }
        }
    }

    async fn serve_until(self, stop: CancellationToken) -> Result<(), Error> {
        let url = self.url();
        let telemetry = Telemetry::new(&self.engine, &self.clock, self.otlp);
        let engine = self.engine.with_observer(telemetry.clone());
        let issuer = self.provider.as_ref().map(|provider| provider.settings.issuer.clone());
        let (node, inbox) =
            Node::with_issuer(engine, &self.tokens, issuer, self.clock, rand::random(), stop.clone());
        let (cx, spans_dropped) = (node.cx.clone(), telemetry.metrics.spans_dropped.clone());
        let exporting = telemetry.start_export().map_err(|error| Error::Loops(error.to_string()))?;
        // On the embedded store their reads never yield. With a thread each, they hold up neither each other nor requests.
        let (mut threads, halt) = (JoinSet::new(), CancellationToken::new());
        let mut spawn = |work: BoxFuture<'static, ()>| {
            let (runtime, work) = (Handle::current(), halt.clone().run_until_cancelled_owned(work));
            threads.spawn_blocking(move || runtime.block_on(work));
        };
        spawn(loops::dispatch(cx.clone(), inbox).boxed());
        spawn(loops::keep_time(cx.clone()).boxed());
        let provider = self.provider.clone();
        spawn(Box::pin(async move {
            tokio::join!(
                node.run_retention(self.retention),
                node.run_alerts(),
                loops::delete_old_entries(&node.cx, self.audit_life),
                loops::count_refusals(&node.cx),
                loops::drop_old_spans(&node.cx, spans_dropped),
                OptionFuture::from(self.fires_schedules.then(|| node.run_schedules())),
                OptionFuture::from(provider.as_deref().map(Provider::check)),
            );
        }));
        let halt = halt.drop_guard();
        let hooks_router = http::webhooks_router(&cx);
        let router = http::router(&cx, telemetry.clone(), self.provider).merge(grpc::router(&cx));
        let (budget, connections) = (Arc::new(Budget::default()), TaskTracker::new());
        let ports = self.listeners.into_iter().map(|it| (it, &router));
        let ports = ports.chain(self.hooks.map(|it| (it, &hooks_router)));
        let accepting = Vec::from_iter(
            ports.map(|(it, router)| it.serve(router, &self.proxies, &budget, &connections, &stop)),
        );
        let served = async {
            futures::future::join_all(accepting).await;
            connections.close();
            let _ = tokio::time::timeout(STOP_GRACE, connections.wait()).await;
        };
        tokio::select! {
            () = loops::registered(&cx, url, served) => {}
            never = budget.sweep() => match never {},
            error = loops::until_outdated(&cx) => return Err(error.into()),
            // A gateway without its loops would accept runs and never move them.
            Some(ended) = threads.join_next() => return Err(Error::Loops(ended.err().map(|panic| panic.to_string()).unwrap_or_default())),
        }
        drop(halt);
        while threads.join_next().await.is_some() {}
        tokio::join!(OptionFuture::from(exporting.map(ExportThread::finish)), telemetry.metrics.stop());
        Ok(())
    }
}
