//! The command line.

use std::time::Duration;

use informer_controller::{Election, ShardGroup};
use informer_http::{Error, ErrorKind, Factory};

const USAGE: &str = "usage: website-controller [--admin ADDRESS] \
    [--lease NAMESPACE/NAME | --shard-group NAMESPACE/NAME] [--lease-seconds N]";

#[derive(Default)]
pub(crate) struct Options {
    lease: Option<String>,
    shard_group: Option<String>,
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
                "--shard-group" => options.shard_group = Some(value),
                "--admin" => options.admin = Some(value),
                _ => return Err(usage()),
            }
        }
        match (&options.lease, &options.shard_group, options.lease_seconds) {
            (Some(_), Some(_), _) | (None, None, Some(_)) => Err(usage()),
            _ => Ok(options),
        }
    }

    /// The lease duration, the renew deadline and the retry period.
    fn times(&self) -> [Duration; 3] {
        [15, 10, 2]
            .map(|part| Duration::from_secs(self.lease_seconds.unwrap_or(15).into()) * part / 15)
    }

    pub(crate) fn election(&self, factory: &Factory) -> Result<Option<Election>, Error> {
        let (Some(lease), [duration, deadline, period]) = (&self.lease, self.times()) else {
            return Ok(None);
        };
        let election = Election::builder(factory, &**lease).lease_duration(duration);
        election.renew_deadline(deadline).retry_period(period).spawn().map(Some)
    }

    pub(crate) fn shard_group(&self, factory: &Factory) -> Result<Option<ShardGroup>, Error> {
        let (Some(name), [duration, deadline, period]) = (&self.shard_group, self.times()) else {
            return Ok(None);
        };
        let group = ShardGroup::builder(factory, &**name).lease_duration(duration);
        group.renew_deadline(deadline).retry_period(period).spawn().map(Some)
    }
}
