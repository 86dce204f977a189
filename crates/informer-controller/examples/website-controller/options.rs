//! The command line.

use std::time::Duration;

use informer_controller::Election;
use informer_http::{Error, ErrorKind, Factory};

const USAGE: &str =
    "usage: website-controller [--lease NAMESPACE/NAME [--lease-seconds N]] [--admin ADDRESS]";

#[derive(Default)]
pub(crate) struct Options {
    lease: Option<String>,
    lease_seconds: Option<u32>,
    pub(crate) admin: Option<String>,
}

impl Options {
    pub(crate) fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self, Error> {
        let (mut options, usage) = (Self::default(), || Error::new(ErrorKind::Invalid, USAGE));
        while let Some(flag) = arguments.next() {
            let value = arguments.next().ok_or_else(usage)?;
            match &*flag {
                "--lease" => options.lease = Some(value),
                "--lease-seconds" => {
                    options.lease_seconds = Some(value.parse().map_err(|_| usage())?)
                }
                "--admin" => options.admin = Some(value),
                _ => return Err(usage()),
            }
        }
        if options.lease_seconds.is_some() && options.lease.is_none() {
            return Err(usage());
        }
        Ok(options)
    }

    pub(crate) fn election(&self, factory: &Factory) -> Result<Option<Election>, Error> {
        let Some(lease) = &self.lease else { return Ok(None) };
        let duration = Duration::from_secs(self.lease_seconds.unwrap_or(15).into());
        let election = Election::builder(factory, &**lease).lease_duration(duration);
        election.renew_deadline(duration * 2 / 3).retry_period(duration * 2 / 15).spawn().map(Some)
    }
}
