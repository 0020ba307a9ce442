//! The four variables and `parqway.toml`, as each module's settings. A variable wins over the file.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::table::named::NamedQuery;
use crate::{auth, engine, jobs, store, transfer};

/// The database that the variables describe, and that a request without `db` gets.
pub const DEFAULT_DATABASE: &str = "default";
const EMBEDDED_URL: &str = "sqlite:parqway.db";
const MAX_CONNECTIONS: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    listen: Option<String>,
    auth: Auth,
    databases: BTreeMap<String, Database>,
    stores: BTreeMap<String, Store>,
    pub jobs: jobs::Settings,
    pub public_url: Option<String>,
    pub roles: BTreeMap<String, auth::Role>,
    pub queries: BTreeMap<String, NamedQuery>,
    pub limits: transfer::Limits,
    pub cors: Cors,
    pub tls: Option<Tls>,
    /// Files are found from here.
    #[serde(skip)]
    folder: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Auth {
    secret: Option<Secret>,
    issuer: Option<String>,
    audience: Option<String>,
    issuers: Vec<auth::IssuerSettings>,
    entra: Option<auth::EntraSettings>,
    session_claims: Vec<String>,
    ignored_words: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cors {
    pub origins: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    certificate: PathBuf,
    key: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Store {
    folder: Option<PathBuf>,
    url: Option<String>,
    options: BTreeMap<String, Option<Secret>>,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Database {
    url: Option<Secret>,
    query_url: Option<Secret>,
    /// The query logins of roles that are limited to some tables, by role.
    role_query_urls: BTreeMap<String, Secret>,
    max_connections: Option<NonZeroUsize>,
    /// A lake has this and any `prefix`, or a `url` of `lake:FOLDER`.
    store: Option<String>,
    prefix: Option<String>,
    tables: BTreeMap<String, engine::NamedTable>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = r#"expected a string, { env = "NAME" } or { file = "PATH" }"#)]
enum Secret {
    Inline(String),
    Variable { env: String },
    File { file: PathBuf },
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A text file as Notepad or PowerShell may have saved it.
fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!damaged, "{} is not UTF-8", path.display());
    Ok(text.into_owned())
}

impl Config {
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let text = read_text(path)?;
        match toml::from_str(&text) {
            Ok(config) => Ok(Self { folder: path.parent().unwrap_or(path).to_owned(), ..config }),
            // The error's own display quotes the line, which may hold a password.
            Err(error) => {
                let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
                bail!("{}, line {}: {}", path.display(), before.matches('\n').count() + 1, error.message())
            }
        }
    }

    fn read_secret(&self, secret: &Secret) -> Result<String> {
        match secret {
            Secret::Inline(value) => Ok(value.clone()),
            Secret::Variable { env } => variable(env).with_context(|| format!("the variable {env} is not set")),
            Secret::File { file } => Ok(read_text(&self.folder.join(file))?.trim_end_matches(['\r', '\n']).to_owned()),
        }
    }

    fn secret(&self, secret: &Option<Secret>) -> Result<Option<String>> {
        secret.as_ref().map(|secret| self.read_secret(secret)).transpose()
    }

    pub fn listen(&self) -> String {
        variable("PARQWAY_LISTEN").or_else(|| self.listen.clone()).unwrap_or_else(|| "127.0.0.1:8080".to_owned())
    }

    pub fn tls(&self) -> Result<Option<native_tls::TlsAcceptor>> {
        let Some(Tls { certificate, key }) = &self.tls else { return Ok(None) };
        let (certificate, key) = (read_text(&self.folder.join(certificate))?, read_text(&self.folder.join(key))?);
        let identity = native_tls::Identity::from_pkcs8(certificate.as_bytes(), key.as_bytes()).context(
            "[tls] takes a PEM certificate chain and its PKCS #8 key; `openssl pkey -in KEY` converts another",
        )?;
        let mut builder = native_tls::TlsAcceptor::builder(identity);
        Ok(Some(
            builder
                .min_protocol_version(Some(native_tls::Protocol::Tlsv12))
                .accept_alpn(&["h2", "http/1.1"])
                .build()?,
        ))
    }

    /// `None` where no secret is set.
    pub fn own_tokens(&self) -> Result<Option<auth::Own>> {
        let secret =
            self.secret(&variable("PARQWAY_JWT_SECRET").map(Secret::Inline).or_else(|| self.auth.secret.clone()))?;
        let or_default = |name: &Option<String>| name.clone().unwrap_or_else(|| "parqway".to_owned());
        Ok(secret.map(|secret| auth::Own {
            secret,
            issuer: or_default(&self.auth.issuer),
            audience: or_default(&self.auth.audience),
        }))
    }

    pub fn auth(&self) -> Result<auth::Settings> {
        let mut issuers = self.auth.issuers.clone();
        issuers.iter_mut().flat_map(|issuer| &mut issuer.public_key).for_each(|path| *path = self.folder.join(&path));
        let (entra, session_claims) = (self.auth.entra.clone(), self.auth.session_claims.clone());
        let policy = auth::Policy { roles: self.roles.clone(), ignored_words: self.auth.ignored_words.clone() };
        Ok(auth::Settings { own: self.own_tokens()?, issuers, entra, policy, session_claims })
    }

    pub fn stores(&self) -> Result<BTreeMap<String, store::Store>> {
        self.stores.keys().map(|name| Ok((name.clone(), self.store(name)?))).collect()
    }

    fn store(&self, name: &str) -> Result<store::Store> {
        let open = |Store { folder, url, options }: &Store| {
            let option = |(key, value): (&String, _)| Ok((key.clone(), self.secret(value)?.unwrap_or_default()));
            let settings = match (folder, url) {
                (Some(folder), None) if options.is_empty() => store::Settings::Folder(self.folder.join(folder)),
                (None, Some(url)) => {
                    store::Settings::Url(url.clone(), options.iter().map(option).collect::<Result<_>>()?)
                }
                _ => bail!("it has either `folder`, or `url` and any `options`"),
            };
            store::Store::open(name, &settings)
        };
        open(self.stores.get(name).with_context(|| format!("there is no store `{name}`"))?)
            .with_context(|| format!("store `{name}`"))
    }

    pub fn databases(&self) -> Result<BTreeMap<String, engine::Settings>> {
        let mut databases = self.databases.clone();
        let (url, query_url) = (variable("PARQWAY_DATABASE_URL"), variable("PARQWAY_QUERY_DATABASE_URL"));
        if url.is_some() || query_url.is_some() {
            let default = databases.entry(DEFAULT_DATABASE.to_owned()).or_default();
            default.url = url.map(Secret::Inline).or(default.url.take());
            default.query_url = query_url.map(Secret::Inline).or(default.query_url.take());
        }
        if databases.is_empty() {
            return Ok(self.only(EMBEDDED_URL.to_owned()));
        }
        let settings = |(name, database): (String, Database)| {
            self.database(database).with_context(|| format!("database `{name}`")).map(|settings| (name, settings))
        };
        databases.into_iter().map(settings).collect()
    }

    fn database(
        &self,
        Database { url, query_url, role_query_urls, max_connections, store, prefix, tables }: Database,
    ) -> Result<engine::Settings> {
        let (url, query_url) = (self.secret(&url)?, self.secret(&query_url)?);
        let store = match (url.as_deref().map(|url| url.strip_prefix("lake:").ok_or(url)), store, prefix) {
            (Some(Err(url)), None, None) => {
                ensure!(tables.is_empty(), "`tables` is for a lake");
                let mut settings = engine::SqlSettings { query_url, ..self.sql(url.to_owned(), max_connections) };
                for (role, url) in role_query_urls {
                    ensure!(self.roles.contains_key(&role), "`role_query_urls`: there is no role `{role}`");
                    settings.role_query_urls.insert(role, self.read_secret(&url)?);
                }
                return Ok(engine::Settings::Sql(settings));
            }
            (Some(Ok(folder)), None, None) => {
                ensure!(Path::new(folder).is_dir(), "there is no folder `{folder}`");
                store::Store::open("lake", &store::Settings::Folder(folder.into()))?
            }
            (None, Some(name), prefix) => {
                let store = self.store(&name)?;
                prefix.map(|prefix| store.place(&prefix)).transpose()?.map_or(store, |place| place.as_store())
            }
            (None, None, _) => bail!("it has no `url` (PARQWAY_DATABASE_URL for the default database)"),
            _ => bail!("it has either `url`, or `store` and any `prefix`"),
        };
        ensure!(
            query_url.is_none() && role_query_urls.is_empty() && max_connections.is_none(),
            "a lake takes no query login and no `max_connections`"
        );
        let transfer::Limits { lake_memory_bytes, spool_bytes, page_bytes, .. } = self.limits;
        let (memory_bytes, page_bytes) = (lake_memory_bytes.0 as usize, page_bytes.0 as usize);
        Ok(engine::Settings::Lake(engine::LakeSettings {
            store,
            tables,
            memory_bytes,
            spill_bytes: spool_bytes.0,
            page_bytes,
        }))
    }

    fn sql(&self, url: String, max_connections: Option<NonZeroUsize>) -> engine::SqlSettings {
        engine::SqlSettings {
            url,
            query_url: None,
            role_query_urls: BTreeMap::new(),
            max_connections: max_connections.map_or(MAX_CONNECTIONS, NonZeroUsize::get),
            lock_wait: self.limits.lock_wait,
        }
    }

    /// One default database, and no others.
    pub fn only(&self, url: String) -> BTreeMap<String, engine::Settings> {
        [(DEFAULT_DATABASE.to_owned(), engine::Settings::Sql(self.sql(url, None)))].into()
    }
}
