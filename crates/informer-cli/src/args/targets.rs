//! The words of the command line that say which resources and names to watch.

/// A resource or a category as it was typed, and the name that goes with it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub(crate) resource: String,
    pub(crate) name: Option<String>,
    /// True for `RESOURCE/NAME`, where a comma in the name may begin a further resource.
    pub(crate) has_slash: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Targets {
    pub(crate) list: Vec<Target>,
    /// True if several resources were typed, even if they turn out to be the same one.
    pub(crate) has_many_resources: bool,
}

impl Targets {
    /// Reads `TYPE[,TYPE…] [NAME…]` or `TYPE/NAME…`.
    pub(super) fn parse(words: &[String]) -> Result<Self, String> {
        let Some((first, names)) = words.split_first() else { return Ok(Self::default()) };
        if let Some(plain) = words.iter().find(|word| !word.contains('/'))
            && let Some(named) = words.iter().find(|word| word.contains('/'))
        {
            return Err(format!(
                "{named:?} and {plain:?} cannot be mixed: write TYPE NAME NAME or TYPE/NAME TYPE/NAME"
            ));
        }
        let mut targets = Self::default();
        if first.contains('/') {
            for word in words {
                let parts = split_at_commas(word);
                targets.has_many_resources |= parts.len() > 1;
                for part in parts {
                    let pair = part.split_once('/');
                    targets.add(pair.map_or(part, |pair| pair.0), pair.map(|pair| pair.1), true)?;
                }
            }
        } else {
            targets.has_many_resources = first.contains(',');
            let names = names.iter().map(|name| Some(&**name));
            for name in names.chain((words.len() == 1).then_some(None)) {
                first.split(',').try_for_each(|resource| targets.add(resource, name, false))?;
            }
        }
        let first = &targets.list[0].resource;
        targets.has_many_resources |= targets.list.iter().any(|other| other.resource != *first);
        Ok(targets)
    }

    fn add(&mut self, resource: &str, name: Option<&str>, has_slash: bool) -> Result<(), String> {
        if resource.is_empty() || name == Some("") {
            return Err("a resource or a name is empty".to_owned());
        }
        self.list.push(Target {
            resource: resource.to_owned(),
            name: name.map(str::to_owned),
            has_slash,
        });
        Ok(())
    }
}

/// A name may have a comma but no slash. So `clusterrole/a,b` is one target, and `cm/a,svc/b` two.
fn split_at_commas(word: &str) -> Vec<&str> {
    match word.split_once('/') {
        Some((resource, name)) if !resource.contains(',') && !name.contains('/') => vec![word],
        _ => word.split(',').collect(),
    }
}
