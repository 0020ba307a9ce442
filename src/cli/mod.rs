//! The command line.

mod check;
mod demo;
mod sample;
mod serve;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::{Parser, Subcommand};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, filter};

use crate::auth::Scope;
use crate::config::Config;

const VARIABLES: &str = "\
Variables:
  PARQWAY_DATABASE_URL        Server=host,1433;Database=..;User Id=..;Password=.., sqlite:PATH or lake:FOLDER
  PARQWAY_QUERY_DATABASE_URL  A SELECT-only login for callers' own SQL
  PARQWAY_JWT_SECRET          The HS256 secret, at least 32 bytes
  PARQWAY_LISTEN              The address to listen on [default: 127.0.0.1:8080]
  PARQWAY_LOG                 The log level [default: info]
  SSL_CERT_FILE               A PEM file with a private CA to trust
  TMPDIR                      Where uploads and spilled rows wait";

#[derive(Parser)]
#[command(version, about, after_help = VARIABLES)]
struct Cli {
    /// A parqway.toml with more settings than the variables hold
    #[arg(long, global = true, env = "PARQWAY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Serve,
    /// Serve sample data from SQLite, and print a token and curl lines to try
    Demo,
    /// Say what is wrong with the config, keys, logins and grants, and how to mend it
    Check,
    /// Print an HS256 token
    Token {
        /// What the token allows, separated by commas
        #[arg(long, required_unless_present = "role", value_delimiter = ',')]
        scope: Vec<Scope>,
        /// The configured roles that it holds, separated by commas
        #[arg(long, value_delimiter = ',')]
        role: Vec<String>,
        /// How long it lasts, such as 15m, 1h or 30d
        #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
        ttl: Duration,
        /// Whom the logs name for its requests
        #[arg(long, default_value = "parqway-token")]
        subject: String,
    },
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging();
    match run(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("parqway: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    let config = Config::load(cli.config.as_deref())?;
    let app = || serve::assemble(&config, config.auth()?, config.databases()?, ".".as_ref());
    match cli.command {
        Command::Serve => {
            serve::run(&config, app()?, |scheme, address| println!("parqway is listening on {scheme}://{address}"))
        }
        Command::Demo => demo::run(&config),
        Command::Check => check::run(&config, app()?),
        Command::Token { scope, role, ttl, subject } => {
            if let Some(name) = role.iter().find(|name| !config.roles.contains_key(*name)) {
                let known: Vec<_> = config.roles.keys().map(String::as_str).collect();
                bail!(
                    "there is no role `{name}`. --config names the file with the roles, which are [{}]",
                    known.join(", ")
                );
            }
            let own = config.own_tokens()?.context("signing a token needs PARQWAY_JWT_SECRET")?;
            println!("{}", own.sign(&subject, &scope, &role, ttl).map_err(|error| anyhow!(error))?);
            Ok(())
        }
    }
}

fn start_logging() {
    let wanted = EnvFilter::builder()
        .with_default_directive(tracing::Level::INFO.into())
        .with_env_var("PARQWAY_LOG")
        .from_env_lossy();
    // The drivers log SQL, rows and whole packets, passwords included, so no level turns them on.
    let ours = filter::Targets::new().with_target("parqway", tracing::Level::TRACE);
    let output = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let output = match std::io::stderr().is_terminal() {
        true => output.boxed(),
        false => output.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(output).with(wanted).with(ours).init();
    // A panic's message can quote a row's values.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("panicked at {}", panic.location().map(ToString::to_string).unwrap_or_default())
    }));
}
