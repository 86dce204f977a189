//! Runs the wait of `--until` for one cluster.

use std::sync::Arc;
use std::time::Duration;

use informer_http::{Error, Informer};
use tokio::time::timeout;

use super::{Follower, Message};
use crate::until::{Condition, Unmet, Wait};
use crate::watched::{Held, Watched};

/// How often a condition is checked between events. A cache can become current with no event.
const RECHECK: Duration = Duration::from_millis(100);
/// How many reasons for an unmet condition are listed for each cluster. Any more are counted.
const UNMET_LIMIT: usize = 20;

impl Follower {
    /// Waits for the condition or the timeout. It fails only if a first list is refused for good.
    pub(super) async fn wait(
        &self,
        condition: &Condition,
        informers: Vec<(Arc<Watched>, Informer<Held>)>,
    ) -> Result<(), Error> {
        let mut wait = Wait::new(condition, self.args.show_secrets, informers);
        let holds = async {
            while !wait.holds() {
                _ = timeout(RECHECK, self.changed.notified()).await;
            }
        };
        let outcome = async {
            tokio::select! {
                () = holds => Ok(()),
                Err(error) = self.cluster.factory.synced() => Err(error),
            }
        };
        if let Ok(outcome) = timeout(self.time_left(), outcome).await {
            outcome?;
        } else {
            let context = self.cluster.name.as_ref().map(|name| format!("{name}: "));
            let (context, mut lines, mut count) = (context.unwrap_or_default(), Vec::new(), 0);
            wait.explain(|Unmet { subject, reason }| {
                count += 1;
                lines.extend(
                    (count <= UNMET_LIMIT).then(|| format!("{context}{subject}: {reason}")),
                );
            });
            lines.extend(
                (count > UNMET_LIMIT).then(|| format!("{context}{} more", count - UNMET_LIMIT)),
            );
            self.send(Message::Unmet(lines)).await;
        }
        self.is_decided.send_replace(true);
        Ok(())
    }
}
