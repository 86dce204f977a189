//! Generated scenarios: a setup and a list of steps.

use std::fmt;
use std::time::Duration;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{Error, ErrorKind, Fault, ListMode, Verb};

pub(super) const CLUSTERS: [&str; 2] = ["east", "west"];
pub(super) const NAMESPACES: [&str; 2] = ["a", "b"];
pub(super) const NAMES: [&str; 3] = ["x", "y", "z"];
pub(super) const RETRY_AFTER: Duration = Duration::from_secs(40);

#[derive(Clone)]
pub(super) struct Scenario(pub(super) Setup, pub(super) Vec<Step>);

/// One line for each step, so that a shrunk failure is easy to read.
impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{:?}", self.0)?;
        self.1.iter().try_for_each(|step| write!(f, "\n  {step:?}"))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Setup {
    pub(super) clusters: Clusters,
    /// A source for each namespace of a set that changes, in place of one for all.
    pub(super) namespace_set: bool,
    pub(super) selector: bool,
    /// A custom resource, which can be uninstalled, in place of a built-in one.
    pub(super) custom: bool,
    pub(super) optional: bool,
    /// The informer saves its state, and starts from that after a restart.
    pub(super) saves: bool,
    pub(super) lacks_streaming: bool,
    /// What the servers give as their release, which decides how the informer lists.
    pub(super) minor_version: Option<u32>,
    pub(super) format: Format,
    pub(super) list_mode: ListMode,
    pub(super) page_size: u32,
    pub(super) latency_ms: u64,
    pub(super) cache_resync_s: Option<u64>,
    pub(super) server_resync_s: Option<u64>,
    pub(super) seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Clusters {
    One,
    Logical,
    TwoServers,
    /// Two servers that leave, join and are replaced.
    Changing,
}

/// How a server answers a request for protobuf.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Json,
    Protobuf,
    /// Each object has a field that the schema table lacks.
    NewerProtobuf,
    RefusesProtobuf,
}

/// An object's cluster, namespace and name.
#[derive(Clone, Copy)]
pub(super) struct Place(pub(super) usize, pub(super) usize, pub(super) usize);

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}|{}/{}", CLUSTERS[self.0], NAMESPACES[self.1], NAMES[self.2])
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// Lets every task run, with no time passing.
    Yield,
    WaitMs(u64),
    Settle,
    /// Ends all faults and settles.
    HealAll,
    Put {
        at: Place,
        group: u8,
        labelled: bool,
    },
    PutIllTyped(Place),
    Corrupt(Place),
    Delete(Place),
    On(usize, ServerEvent),
    /// Every request to every server fails for this long.
    Outage(Failure, u64),
    ToggleNamespace(usize),
    ToggleCluster(usize),
    /// The cluster gets a new connection to the same server.
    ReplaceCluster(usize),
    /// The program ends and starts again. After a crash it has made no last save.
    Restart {
        crash: bool,
        meanwhile: Meanwhile,
    },
    ResyncFromCache,
    ResyncFromServer,
    AddIndex,
    Join(Options),
    /// A subscriber that is a stream takes this many events.
    Read(usize, usize),
    Leave(usize),
    Stop,
}

/// What happens to the server of a place while the program is not running.
#[derive(Clone, Copy, Debug)]
pub(super) enum Meanwhile {
    Nothing,
    Put(Place),
    Delete(Place),
    /// It is restored from its backup, and then gets this many writes, which use versions again.
    Restore(Place, u8),
}

/// What can happen to one server.
#[derive(Clone, Copy, Debug)]
pub(super) enum ServerEvent {
    Hold,
    Release,
    DropWatches,
    CloseWatches,
    HangWatches,
    Bookmark,
    Answer(Format),
    Expire,
    Fail {
        how: Failure,
        verb: Option<Verb>,
        namespace: Option<usize>,
        times: Option<(u32, u32)>,
    },
    Heal,
    Backup,
    /// The informer gets to see the restored server before anything else is written.
    RestoreAndHeal,
    /// The informer may miss this one, as later writes can reuse its version.
    Restore,
    ToggleType,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Failure {
    Status(u16),
    Throttle,
    Unreachable,
    VersionTooNew,
    Hang,
    Cut,
    CloseEarly,
    Stall,
}

impl Failure {
    pub(super) fn fault(self) -> Fault {
        match self {
            Self::Status(code) => Fault::status(code),
            Self::Throttle => Fault::throttle(RETRY_AFTER),
            Self::Unreachable => Fault::unreachable(),
            Self::VersionTooNew => Fault::error(Error::new(ErrorKind::VersionTooNew, "too new")),
            Self::Hang => Fault::hang(),
            Self::Cut => Fault::cut(),
            Self::CloseEarly => Fault::close_early(),
            Self::Stall => Fault::stall(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Options {
    pub(super) kind: SubscriberKind,
    /// It sees only objects outside group 0.
    pub(super) filter: bool,
    /// It gets only the modifications that change the group.
    pub(super) projection: bool,
    pub(super) backlog_limit: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SubscriberKind {
    Stream,
    Handler,
    SlowHandler,
    PanickingHandler,
    /// A handler that stops the informer at the first deletion that it hears of.
    StoppingHandler,
}

fn setup() -> impl Strategy<Value = Setup> {
    let rarely = || prop::bool::weighted(0.3);
    let shape = (
        select(&[Clusters::One, Clusters::Logical, Clusters::TwoServers, Clusters::Changing][..]),
        [
            rarely(),
            rarely(),
            prop::bool::weighted(0.5),
            rarely(),
            rarely(),
            prop::bool::weighted(0.5),
        ],
    );
    let modes = &[ListMode::Streaming, ListMode::Paged, ListMode::Auto, ListMode::Cached][..];
    let period = || option::weighted(0.15, 20..200u64);
    let pace = (select(modes), 0..4u32, select(&[0, 100][..]), period(), period(), 0..1000u64);
    let format = select(&[Format::Json, Format::Protobuf, Format::Protobuf][..]);
    let release = select(&[None, Some(30), Some(34)][..]);
    (shape, format, release, pace).prop_map(|((clusters, flags), format, minor_version, pace)| {
        let [namespace_set, selector, custom, optional, lacks_streaming, saves] = flags;
        let (list_mode, page_size, latency_ms, cache_resync_s, server_resync_s, seed) = pace;
        Setup {
            clusters,
            namespace_set,
            selector,
            custom,
            optional,
            saves,
            lacks_streaming,
            minor_version,
            format,
            list_mode,
            page_size,
            latency_ms,
            cache_resync_s,
            server_resync_s,
            seed,
        }
    })
}

fn event() -> impl Strategy<Value = ServerEvent> {
    use {Failure::*, ServerEvent::*};
    const FAILURES: &[Failure] = &[
        Status(500),
        Status(400),
        Status(403),
        Status(404),
        Status(410),
        Throttle,
        Unreachable,
        VersionTooNew,
        Hang,
        Cut,
        CloseEarly,
        Stall,
    ];
    const FORMATS: &[Format] =
        &[Format::Json, Format::Protobuf, Format::NewerProtobuf, Format::RefusesProtobuf];
    const VERBS: &[Verb] = &[Verb::List, Verb::Stream, Verb::Watch, Verb::Probe, Verb::Discover];
    let aim = (option::of(select(VERBS)), option::weighted(0.2, 0..2usize));
    let fail = (select(FAILURES), aim, option::weighted(0.75, (0..3u32, 1..4u32))).prop_map(
        |(how, (verb, namespace), times)| {
            // A server that never checks versions is trusted, so its restore would never settle.
            let refuses_checks = (how, verb) == (Status(400), Some(Verb::Probe));
            Fail { how, verb, namespace, times: times.or(refuses_checks.then_some((0, 3))) }
        },
    );
    prop_oneof![
        5 => select(&[DropWatches, Expire, Hold, Release, CloseWatches][..]),
        3 => select(&[Bookmark, Heal, HangWatches, Backup, ToggleType][..]),
        1 => select(&[RestoreAndHeal, Restore][..]),
        2 => select(FORMATS).prop_map(Answer),
        3 => fail,
    ]
}

fn options() -> impl Strategy<Value = Options> {
    use SubscriberKind::*;
    let kind = prop_oneof![
        15 => select(&[Stream, Stream, Handler, SlowHandler, PanickingHandler][..]),
        1 => Just(StoppingHandler),
    ];
    let rarely = || prop::bool::weighted(0.25);
    (kind, rarely(), rarely(), option::of(0..4usize)).prop_map(
        |(kind, filter, projection, backlog_limit)| Options {
            kind,
            filter,
            projection,
            backlog_limit,
        },
    )
}

/// Boxed, as a union holds the state of each of its branches.
fn step() -> impl Strategy<Value = Step> {
    use {Failure::*, Step::*};
    let place = || (0..2usize, 0..2usize, 0..3usize).prop_map(|(c, ns, name)| Place(c, ns, name));
    let put = (place(), 0..3u8, prop::bool::weighted(0.75));
    let waits = &[50, 100, 150, 500, 1500, 6000, 30_000, 200_000][..];
    let outages = &[Status(500), Status(403), Throttle, Unreachable, CloseEarly][..];
    let meanwhile = (place(), 0..5, 0..12u8).prop_map(|(at, kind, writes)| match kind {
        0 | 1 => Meanwhile::Nothing,
        2 => Meanwhile::Put(at),
        3 => Meanwhile::Delete(at),
        _ => Meanwhile::Restore(at, writes),
    });
    let restart =
        (any::<bool>(), meanwhile).prop_map(|(crash, meanwhile)| Restart { crash, meanwhile });
    prop_oneof![
        14 => restart.boxed(),
        6 => (0..2usize).prop_map(ToggleCluster).boxed(),
        3 => (0..2usize).prop_map(ReplaceCluster).boxed(),
        36 => select(&[Yield, Yield, Settle, Settle, HealAll][..]).boxed(),
        24 => select(waits).prop_map(WaitMs).boxed(),
        60 => put.prop_map(|(at, group, labelled)| Put { at, group, labelled }).boxed(),
        22 => place().prop_map(Delete).boxed(),
        4 => place().prop_map(PutIllTyped).boxed(),
        4 => place().prop_map(Corrupt).boxed(),
        60 => (0..2usize, event()).prop_map(|(server, event)| On(server, event)).boxed(),
        2 => (select(outages), 1..200u64).prop_map(|(how, seconds)| Outage(how, seconds)).boxed(),
        6 => (0..2usize).prop_map(ToggleNamespace).boxed(),
        12 => select(&[ResyncFromCache, ResyncFromServer, AddIndex][..]).boxed(),
        14 => options().prop_map(Join).boxed(),
        8 => (0..4usize, 1..6usize).prop_map(|(who, events)| Read(who, events)).boxed(),
        3 => (0..4usize).prop_map(Leave).boxed(),
        1 => Just(Stop).boxed(),
    ]
}

pub(super) fn scenario() -> impl Strategy<Value = Scenario> {
    (setup(), vec(step(), 0..48)).prop_map(|(setup, steps)| Scenario(setup, steps))
}
