//! The checkpoint of a saved state.

use std::time::SystemTime;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Checkpoint, Header};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Checkpoint")]
struct CheckpointFields {
    time: SystemTime,
    resume: Option<(String, Header)>,
}

impl Serialize for Checkpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let resume = self.resume().map(|(version, header)| (version.to_owned(), header.clone()));
        CheckpointFields { time: self.time(), resume }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Checkpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let CheckpointFields { time, resume } = CheckpointFields::deserialize(deserializer)?;
        let resumed = |it: Self, (version, last_change)| it.with_resume(version, last_change);
        Ok(resume.into_iter().fold(Self::new(time), resumed))
    }
}
