//! ADO.NET connection strings, as the Azure portal and SSMS write them.

use std::str::FromStr;
use std::time::Duration;

use crate::table::name::take_enclosed;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Encrypt {
    /// Only the login is encrypted, unless the server insists on more.
    No,
    Yes,
    /// TDS 8: TLS first, and the certificate is always verified.
    Strict,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Authentication {
    Password,
    ServicePrincipal,
    ManagedIdentity,
    WorkloadIdentity,
    /// Whichever of the last three the `AZURE_*` variables describe.
    Default,
}

/// Not `Debug`, because it holds the password.
#[derive(Clone, PartialEq)]
pub struct ConnectionString {
    pub host: String,
    pub port: Option<u16>,
    /// Set only where there is no port, which takes precedence.
    pub instance: Option<String>,
    pub database: String,
    pub user: String,
    pub password: String,
    pub authentication: Authentication,
    pub tenant: Option<String>,
    pub encrypt: Encrypt,
    pub trust_server_certificate: bool,
    pub host_name_in_certificate: Option<String>,
    pub read_only: bool,
    pub multi_subnet_failover: bool,
    pub application_name: String,
    pub connect_timeout: Duration,
    pub packet_size: Option<u16>,
}

impl FromStr for ConnectionString {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut this = Self {
            host: String::new(),
            port: None,
            instance: None,
            database: String::new(),
            user: String::new(),
            password: String::new(),
            authentication: Authentication::Password,
            tenant: None,
            encrypt: Encrypt::Yes,
            trust_server_certificate: false,
            host_name_in_certificate: None,
            read_only: false,
            multi_subnet_failover: false,
            application_name: "parqway".to_owned(),
            connect_timeout: Duration::from_secs(15),
            packet_size: None,
        };
        let mut after_bare_password = false;
        let mut rest = text;
        loop {
            rest = rest.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
            if rest.is_empty() {
                break;
            }
            let (key, value, quoted, after) = take_pair(rest).ok_or(FORM)?;
            let folded = key.to_ascii_lowercase().replace(' ', "");
            match this.set(&folded, value) {
                Ok(()) => {}
                // What follows an unquoted password may be the rest of it, so it is not repeated.
                Err(Refusal::UnknownKey) if after_bare_password => {
                    return Err(
                        "the key after Password is unknown. If the password holds a `;`, put it in double quotes"
                            .to_owned(),
                    );
                }
                Err(Refusal::UnknownKey) if !folded.chars().all(char::is_alphanumeric) => return Err(FORM.to_owned()),
                Err(Refusal::UnknownKey) => {
                    return Err(format!("`{key}` is not a connection string key that parqway knows"));
                }
                Err(Refusal::Value(expected)) => return Err(format!("`{key}` must be {expected}")),
            }
            after_bare_password = !quoted && matches!(folded.as_str(), "password" | "pwd");
            rest = after;
        }
        match (this.host.is_empty(), this.user.is_empty() && this.authentication == Authentication::Password) {
            (true, _) => Err("the connection string has no Server".to_owned()),
            (_, true) => Err("the connection string has no User Id".to_owned()),
            _ => Ok(this),
        }
    }
}

const FORM: &str = "a database is `sqlite:PATH` or `Server=host,1433;Database=..;User Id=..;Password=..`, \
                    with any value that holds a `;` in double quotes";

/// The key, the value, whether it was quoted, and what follows.
fn take_pair(text: &str) -> Option<(&str, String, bool, &str)> {
    let (key, rest) = text.split_once('=').filter(|(key, _)| !key.contains(';'))?;
    let rest = rest.trim_start();
    match rest.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let (value, after) = take_enclosed(rest, quote, quote)?;
            let after = after.trim_start();
            (after.is_empty() || after.starts_with(';')).then_some((key.trim(), value, true, after))
        }
        _ => {
            let (value, after) = rest.split_once(';').unwrap_or((rest, ""));
            Some((key.trim(), value.trim_end().to_owned(), false, after))
        }
    }
}

enum Refusal {
    UnknownKey,
    Value(&'static str),
}

impl ConnectionString {
    pub fn verifies_certificate(&self) -> bool {
        self.encrypt == Encrypt::Strict || (self.encrypt == Encrypt::Yes && !self.trust_server_certificate)
    }

    fn set(&mut self, key: &str, value: String) -> Result<(), Refusal> {
        let word = value.to_ascii_lowercase().replace(' ', "");
        let flag = || match word.as_str() {
            "true" | "yes" => Ok(true),
            "false" | "no" => Ok(false),
            _ => Err(Refusal::Value("true or false")),
        };
        let only = |allowed: &[&str], expected| allowed.contains(&word.as_str()).ok_or(Refusal::Value(expected));
        match key {
            "server" | "datasource" | "address" | "addr" | "networkaddress" => self.set_server(&value)?,
            "database" | "initialcatalog" => self.database = value,
            "userid" | "uid" | "user" => self.user = value,
            "password" | "pwd" => self.password = value,
            "encrypt" => {
                self.encrypt = match word.as_str() {
                    "true" | "yes" | "mandatory" => Encrypt::Yes,
                    "false" | "no" | "optional" => Encrypt::No,
                    "strict" => Encrypt::Strict,
                    _ => return Err(Refusal::Value("true, false or strict")),
                }
            }
            "trustservercertificate" => self.trust_server_certificate = flag()?,
            "hostnameincertificate" => self.host_name_in_certificate = Some(value).filter(|name| !name.is_empty()),
            "applicationintent" => {
                only(&["readonly", "readwrite"], "ReadOnly or ReadWrite")?;
                self.read_only = word == "readonly";
            }
            "multisubnetfailover" => self.multi_subnet_failover = flag()?,
            "applicationname" | "app" => self.application_name = value,
            "connecttimeout" | "connectiontimeout" | "timeout" => {
                // Zero means no limit.
                let seconds = word.parse::<u16>().map_err(|_| Refusal::Value("a number of seconds"))?;
                self.connect_timeout = Duration::from_secs(if seconds == 0 { u16::MAX } else { seconds }.into());
            }
            "packetsize" => {
                let size = word.parse().ok().filter(|size| (512..=32_768).contains(size));
                self.packet_size = Some(size.ok_or(Refusal::Value("from 512 to 32768"))?);
            }
            "integratedsecurity" | "trusted_connection" => {
                only(&["false", "no"], "false: sign in with User Id and Password")?
            }
            "authentication" => {
                self.authentication = match word.trim_start_matches("activedirectory") {
                    "sqlpassword" => Authentication::Password,
                    "serviceprincipal" => Authentication::ServicePrincipal,
                    "managedidentity" | "msi" => Authentication::ManagedIdentity,
                    "workloadidentity" => Authentication::WorkloadIdentity,
                    "default" => Authentication::Default,
                    _ => {
                        return Err(Refusal::Value(
                            "Sql Password, or Active Directory and then Service Principal, Managed Identity, Workload Identity or Default",
                        ));
                    }
                }
            }
            "tenantid" => self.tenant = Some(value),
            "columnencryptionsetting" => only(&["disabled"], "Disabled")?,
            // These tune .NET's own client, and mean nothing here.
            "persistsecurityinfo"
            | "multipleactiveresultsets"
            | "pooling"
            | "maxpoolsize"
            | "minpoolsize"
            | "commandtimeout"
            | "connectretrycount"
            | "connectretryinterval"
            | "connectionlifetime"
            | "loadbalancetimeout"
            | "enlist"
            | "workstationid" => {}
            _ => return Err(Refusal::UnknownKey),
        }
        Ok(())
    }

    fn set_server(&mut self, value: &str) -> Result<(), Refusal> {
        const EXPECTED: Refusal = Refusal::Value(r"host, host,port or host\instance, over TCP");
        let value = value.get(..4).filter(|prefix| prefix.eq_ignore_ascii_case("tcp:")).map_or(value, |_| &value[4..]);
        let (name, port) = value.split_once(',').map_or((value, None), |(name, port)| (name, Some(port)));
        let (host, instance) = name.split_once('\\').map_or((name, None), |(host, instance)| (host, Some(instance)));
        self.port = port.map(|port| port.trim().parse()).transpose().map_err(|_| EXPECTED)?;
        self.instance =
            instance.filter(|name| port.is_none() && !name.eq_ignore_ascii_case("MSSQLSERVER")).map(str::to_owned);
        self.host = match host.trim() {
            "." | "(local)" => "localhost",
            // One colon is `host:port` or a protocol; more are an IPv6 address.
            host if host.matches(':').count() == 1 || host.starts_with('(') => return Err(EXPECTED),
            host => host.trim_matches(['[', ']']),
        }
        .to_owned();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> ConnectionString {
        text.parse().unwrap()
    }

    fn refusal(text: &str) -> String {
        text.parse::<ConnectionString>().err().unwrap()
    }

    #[test]
    fn the_azure_portals_string_reads_as_pasted() {
        let read = read(
            "Server=tcp:x.database.windows.net,1433;Initial Catalog=shop;Persist Security Info=False;User ID=app;Password={p=1};\
             MultipleActiveResultSets=False;Encrypt=True;TrustServerCertificate=False;Connection Timeout=30;",
        );
        assert_eq!(
            (&*read.host, read.port, &*read.database, &*read.password),
            ("x.database.windows.net", Some(1433), "shop", "{p=1}")
        );
    }

    #[test]
    fn the_string_from_ssms_reads_as_pasted() {
        let read = read(
            r#"Data Source=.\SQLEXPRESS;User ID=sa;Password="é;""x";Pooling=False;Encrypt=Strict;Trust Server Certificate=True;Application Name="SQL Server Management Studio";Application Intent=ReadOnly;Command Timeout=0"#,
        );
        assert_eq!(
            (&*read.host, read.instance.as_deref(), &*read.password),
            ("localhost", Some("SQLEXPRESS"), "é;\"x")
        );
        assert_eq!((read.encrypt, read.read_only), (Encrypt::Strict, true));
    }

    #[test]
    fn encryption_and_verification_are_on_unless_turned_off() {
        let read = read("Server=h;User Id=u");
        assert_eq!((read.encrypt, read.trust_server_certificate), (Encrypt::Yes, false));
    }

    #[test]
    fn a_refusal_names_the_key_but_no_part_of_a_password() {
        assert!(refusal("Server=h;Encript=true").contains("`Encript`"));
        assert!(refusal("Server=h:1433;User Id=u").contains("host,port"));
        assert!(refusal("Server=h;Integrated Security=SSPI").contains("User Id and Password"));
        for text in
            ["Server=h;Password=a;hunter2=b", "Server=h;Password=a;hunter2", "mssql://sa:hunter2@h/db?encrypt=true"]
        {
            assert!(!refusal(text).contains("hunter2"), "{text}");
        }
    }
}
